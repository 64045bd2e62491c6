import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from benchmarks import choosing
from rkm.scan import features
from tests.embedded_sets import embedded_set, unrelated


@pytest.fixture
def measure(tmp_path, monkeypatch):
    """Run a benchmark on 200 images, of which 60 are copies that the table knows of."""
    names = [f"{'ab'[number % 2]}/{number:03}.png" for number in range(200)]
    opinions = np.arange(200) / 2
    columns = {"flagged": [1] * 60 + [0] * 140, "findings": ["duplicate"] * 60 + [""] * 140}
    columns |= {"duplicate_of": names[60:120] + [""] * 140, "score": opinions / 100}
    embedded_set(tmp_path, monkeypatch, unrelated(200), names, quality=opinions, **columns)
    monkeypatch.setattr(choosing, "cached_embeddings", features.cached_embeddings)
    truth = {"path": names, "bad": opinions < 50, "kind": "good", "score": opinions}
    pd.DataFrame(truth).to_csv(tmp_path / "truth.csv", index=False)

    def run(command, *options):
        arguments = command, tmp_path, tmp_path / "scan.csv", *options, "-o", tmp_path / "out.csv"
        result = CliRunner().invoke(choosing.main, list(map(str, arguments)))
        assert result.exit_code == 0, result.exception or result.output
        return pd.read_csv(tmp_path / "out.csv", index_col=["case", "tool"])

    return names, run


def test_a_pair_is_parted_by_chance_and_through_a_copy_that_is_left_out(tmp_path, measure):
    names, run = measure
    pd.DataFrame({"a": names[:60], "b": names[60:120]}).to_csv(tmp_path / "pairs.csv")
    parted = run("split", "--seeds", 3).parted
    assert parted["exclude none", "rkm"] == parted["default", "random"] == 0
    assert parted["exclude none", "random"] == pytest.approx(2 * 0.8 * 0.2, abs=0.1)
    pd.DataFrame({"a": names[:60], "b": names[140:]}).to_csv(tmp_path / "pairs.csv")
    assert run("split", "--seeds", 3).parted["default", "rkm"] == pytest.approx(0.32, abs=0.1)


def test_the_opinions_are_those_of_each_pick(measure, monkeypatch):
    monkeypatch.setattr(choosing, "N_DRAWS", 20)
    monkeypatch.setattr(choosing, "_judged", lambda _, names: pd.DataFrame(np.eye(200), names))
    figures = measure[1]("best", "--count", 20).loc["whole set"]
    assert figures.opinion["lowest scores"] == np.arange(60, 80).mean() / 2
    assert figures.opinion["random"] == pytest.approx(50, abs=4)
    assert figures.opinion["random, clean"] == pytest.approx(65, abs=4)
    assert figures.bad["rkm"] == figures.resnet18["rkm"] == 0
