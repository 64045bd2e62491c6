import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from benchmarks import photos
from benchmarks.photos_parts import cases, planted
from rkm.images.damage import DAMAGES
from rkm.networks import backbone


def test_a_case_spoils_just_the_files_that_it_names(album):
    paths = cases.photos_in(album[0])[4:]
    clean = cases.clean_case(paths).files
    for case in cases.damage_cases(paths * 2, np.random.default_rng(0)):
        changed = [ours != sound for ours, sound in zip(case.files, clean * 2, strict=True)]
        assert changed == [bool(kind) for kind in case.kinds]
        assert len(set(case.kinds)) == 11
    assert np.mean(changed) == pytest.approx(0.35, abs=0.01)


def test_no_held_out_kind_is_taught():
    assert not planted.HELD_OUT.keys() & (DAMAGES | planted.COMMON | planted.DEVELOPMENT).keys()


def test_the_benchmark_runs_on_a_folder(album, tiny_backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(backbone, "DEFAULT", str(tiny_backbone))
    options = "--others", album[0], "--seed", 1, "--no-peers", "-o", tmp_path / "means.csv"
    result = CliRunner().invoke(photos.main, list(map(str, ["topic", album[0], *options])))
    assert result.exit_code == 0, result.output
    table = pd.read_csv(tmp_path / "means.csv").set_index("case")
    assert table.auc.isna().to_dict() == {"nothing planted": True, "2% strangers": False}
