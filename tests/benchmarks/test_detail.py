import numpy as np
import pandas as pd
from click.testing import CliRunner

from benchmarks import detail


def test_every_arm_gets_a_row_and_only_the_unweighted_one_learns_noise(
    digits, tmp_path, monkeypatch
):
    images = digits.numpy()
    (tmp_path / "train").mkdir()
    monkeypatch.setattr(detail, "read", lambda folder: (images[:400], images[400:]))
    monkeypatch.setattr(detail, "COMPARED", 200)
    monkeypatch.setattr(detail, "FeatureNetwork", lambda *_: lambda x: x.reshape(len(x), -1) / 255)
    monkeypatch.setattr("rkm.genrkm.fitting.default_epochs", lambda count: 12)
    arguments = [tmp_path, "--steps", 30, "--arm", "no_code", "--arm", "no_weights"]
    arguments += ["--keep", tmp_path / "kept", "-o", tmp_path / "table.csv"]
    CliRunner().invoke(detail.main, list(map(str, arguments)), catch_exceptions=False)
    table = pd.read_csv(tmp_path / "table.csv", index_col="arm")
    assert list(table.index) == ["real", "no_detail", "ours", "no_weights", "no_code"]
    assert table.fd["real"] < table.fd["ours"] < table.fd["no_weights"]
    assert len(np.unique(table.nearest)) == 5
    assert (tmp_path / "table.png").exists()


def test_a_third_of_any_other_folder_is_held_out(album):
    task = detail.task_of(album[0], 1000, 16, 0)
    assert (len(task.images), len(task.originals), len(task.held_out)) == (40, 40, 20)
    assert not {x.tobytes() for x in task.images} & {x.tobytes() for x in task.held_out}
