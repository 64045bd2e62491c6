import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

from benchmarks import gate
from rkm.scan import backbone


@pytest.fixture
def run(tmp_path, tiny_backbone, monkeypatch):
    """Run on 12 images, of which two pairs are equal files and one pair is equal in its pixels."""
    monkeypatch.setattr(backbone, "DEFAULT", str(tiny_backbone))
    pixels = np.random.default_rng(3).integers(0, 256, (9, 16, 16, 3), np.uint8)
    names = [*(f"{row}.png" for row in range(11)), "11.bmp"]
    (tmp_path / "images").mkdir()
    for row, name in enumerate(names):
        Image.fromarray(pixels[row % 9]).save(tmp_path / "images" / name)
    pd.DataFrame({"path": names}).to_csv(tmp_path / "truth.csv", index=False)
    pairs = pd.DataFrame({"a": names[:3], "b": names[9:], "kind": "copy"})
    pairs.to_csv(tmp_path / "pairs.csv", index=False)

    def figures(task, *options):
        words = [task, tmp_path, *options, "-o", tmp_path / "out.csv"]
        result = CliRunner().invoke(gate.main, list(map(str, words)))
        assert result.exit_code == 0, result.exception or result.output
        return pd.read_csv(tmp_path / "out.csv")

    return figures


def test_each_method_is_counted_on_the_batchs_side_of_the_pairs(run):
    table = run("copies").query("part == 'all'").set_index(["method", "kind"])
    assert table.found["the gate's `duplicate`"].to_dict() == {"copy": 3, "other": 0}
    assert table.found["one scan of both"].to_dict() == {"copy": 3, "other": 0}
    assert table.found["equal hashes"].to_dict() == {"copy": 2, "other": 0}
    assert set(table.n) == {3}


@pytest.mark.filterwarnings("ignore::rkm.scan.scanner.CheckWarning")
def test_the_cost_has_a_row_for_each_reference(run):
    table = run("cost", "--batch", 2, "--reference", 2, "--reference", 6)
    assert table[["reference", "batch"]].to_numpy().tolist() == [[2, 2], [6, 2]]
