import numpy as np
import pandas as pd
from click.testing import CliRunner

from benchmarks import detail


def test_every_arm_gets_a_row_and_only_the_unweighted_one_learns_noise(
    digits, tmp_path, monkeypatch
):
    images = digits.numpy()
    monkeypatch.setattr(detail, "read", lambda folder: (images[:400], images[400:]))
    monkeypatch.setattr(detail, "COMPARED", 200)
    monkeypatch.setattr(detail, "FeatureNetwork", lambda *_: lambda x: x.reshape(len(x), -1) / 255)
    monkeypatch.setattr("rkm.genrkm.fitting.default_epochs", lambda count: 12)
    arguments = [str(tmp_path), "--steps", "30", "-o", str(tmp_path / "table.csv")]
    CliRunner().invoke(detail.main, arguments, catch_exceptions=False)
    table = pd.read_csv(tmp_path / "table.csv", index_col="arm")
    assert list(table.index) == ["real", "ours", "no_code", "no_weights", "no_detail"]
    assert table.fd["real"] < table.fd["ours"] < table.fd["no_weights"]
    assert len(np.unique(table.nearest)) == 5
    assert (tmp_path / "table.png").exists()
