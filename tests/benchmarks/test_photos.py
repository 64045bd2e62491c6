import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from benchmarks.photos import __main__ as photos
from benchmarks.photos import cases, copies, planted
from rkm.corruptions import CORRUPTIONS
from rkm.scan import backbone


def test_a_case_spoils_just_the_files_that_it_names(album):
    paths = cases.photos_in(album[0])[4:]
    clean = cases.clean_case(paths).files
    for case in cases.damage_cases(paths * 2, np.random.default_rng(0)):
        changed = [ours != original for ours, original in zip(case.files, clean * 2, strict=True)]
        assert changed == [bool(kind) for kind in case.kinds]
        assert len(set(case.kinds)) == 11
    assert np.mean(changed) == pytest.approx(0.35, abs=0.01)


def test_no_held_out_kind_is_taught():
    assert (
        not planted.HELD_OUT.keys()
        & (CORRUPTIONS.photos | planted.COMMON | planted.DEVELOPMENT).keys()
    )


def test_the_benchmark_runs_on_a_folder(album, tiny_backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(backbone, "DEFAULT", str(tiny_backbone))
    options = "--others", album[0], "--seed", 1, "--no-peers", "-o", tmp_path / "means.csv"
    result = CliRunner().invoke(photos.main, list(map(str, ["topic", album[0], *options])))
    assert result.exit_code == 0, result.output
    table = pd.read_csv(tmp_path / "means.csv").set_index("case")
    assert table.auc.isna().to_dict() == {"nothing planted": True, "2% off topic": False}


def test_the_planted_copies_are_counted_by_their_groups(album, tiny_backbone, monkeypatch):
    monkeypatch.setattr(backbone, "DEFAULT", str(tiny_backbone))
    rows = copies.figures(cases.photos_in(album[0])[4:], False, np.random.default_rng(0))
    recalls = pd.DataFrame(rows).set_index("kind").recall
    assert recalls["exact"] == 1
    assert recalls["all"] == pytest.approx(recalls[list(copies.KINDS)].mean())


def test_just_the_moved_files_are_in_another_folder(tmp_path):
    paths = [tmp_path / "abc"[row % 3] / f"{row}.jpg" for row in range(100)]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    for case, count in zip(
        cases.label_cases(paths, np.random.default_rng(0)), (2, 15), strict=True
    ):
        moved = [new != path.parent.name for new, path in zip(case.folders, paths, strict=True)]
        assert moved == [bool(kind) for kind in case.kinds]
        assert sum(moved) == count
