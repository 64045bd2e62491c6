import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks import real, stability
from benchmarks.photos import contenders
from benchmarks.real_sets import read_truth
from rkm import Scanner
from rkm.scan import backbone
from tests.photos import corrupted, crops


@pytest.fixture
def labelled_set(tmp_path, tiny_backbone, few_corruptions, monkeypatch):
    """Two classes of 24, with two blurred images, three wrong labels and six exact copies."""
    monkeypatch.setattr(backbone, "DEFAULT", str(tiny_backbone))
    images = np.concatenate([crops(24), crops(24, name="flower.jpg")])
    images[1:12:2] = images[:12:2]
    images[[12, 13]] = [corrupted(image, "defocus") for image in images[[12, 13]]]
    truth = pd.DataFrame({"true_label": ["house"] * 24 + ["flower"] * 24, "score": 80})
    truth["kind"] = ["copy"] * 12 + ["poor"] * 2 + ["moved"] * 3 + ["ok"] * 31
    truth["bad"] = (truth.kind != "ok").astype(int)
    truth["group"] = [str(row // 2 if row < 12 else row) for row in truth.index]
    truth.loc[truth.kind == "poor", "score"] = 10
    folders = truth.true_label.mask(truth.kind == "moved", "flower")
    truth["path"] = [f"{folder}/{row}.png" for row, folder in enumerate(folders)]
    for name, image in zip(truth.path, images, strict=True):
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "images" / name)
    truth.to_csv(tmp_path / "truth.csv", index=False)
    pairs = {"a": truth.path[:12:2].tolist(), "b": truth.path[1:12:2].tolist(), "kind": "copy"}
    pd.DataFrame(pairs).to_csv(tmp_path / "pairs.csv", index=False)
    truth.assign(label=truth.true_label).to_csv(tmp_path / "labels_fixed.csv", index=False)
    return tmp_path


def written(command, *arguments, output):
    result = CliRunner().invoke(command, list(map(str, [*arguments, "-o", output])))
    assert result.exit_code == 0, result.exception or result.output
    return pd.read_csv(output)


@pytest.mark.filterwarnings("ignore::rkm.scan.scanner.CheckWarning")
def test_the_figures_are_those_of_the_scan_on_one_part(labelled_set):
    options = "--no-peers", "--part", "development", "--bad-share", 0.1
    table = written(real.main, labelled_set, *options, output=labelled_set / "out.csv")
    figures = table.set_index(["case", "tool", "measure"])
    truth = read_truth(labelled_set).query("not held_out")
    found = pd.DataFrame(Scanner().fit(labelled_set / "images").table_).set_index("path")
    for kind, paths in truth.groupby("kind").path:
        expected = [found.flagged[paths].mean(), len(paths)]
        actual = figures.loc["whole set", "rkm, any check", kind].tolist()
        assert actual == pytest.approx(expected, abs=1e-4)
    counts = truth.kind.value_counts()
    assert figures.loc["copies", "rkm", "copy"].tolist() == [1, counts["copy"] / 2]
    assert figures.n["folders", "rkm", "recall"] == counts["moved"]
    assert figures.n["whole set", "rkm", "recall"] == counts["poor"]
    assert figures.n["10% bad", "rkm", "false_flags"] == 9 * counts["poor"]
    for case in ("labels_fixed", "true labels"):
        assert table[table.case == case].measure.tolist() == ["false_flags"]


@given(st.integers(1, 50), st.integers(1, 50), st.floats(0.05, 0.95))
def test_a_drawn_folder_has_the_share_and_is_as_large_as_can_be(n_bad, n_others, share):
    is_bad = pd.Series([True] * n_bad + [False] * n_others)
    drawn = is_bad[real.draw(is_bad, share)]
    assert abs(drawn.sum() - share * len(drawn)) <= 0.5
    assert drawn.sum() == n_bad or (~drawn).sum() == n_others


def test_the_baselines_find_plain_cases(labelled_set):
    paths = [labelled_set / "images" / name for name in read_truth(labelled_set).path[:24]]
    assert set(np.argsort(-contenders.laplacian(paths).scores)[:2]) == {12, 13}
    assert {(row, row + 1) for row in range(0, 12, 2)} <= set(contenders.correlated_pairs(paths))
    Image.new("RGB", (64, 64), "magenta").save(paths[20])
    assert contenders.distance_from_mean(paths).flags[20]


def test_stability_counts_the_other_images_flags(labelled_set):
    # Each file has one exact copy, so replacing the one that is kept clears the other's flag.
    folder, others = labelled_set / "twins", labelled_set / "images/flower"
    folder.mkdir()
    for row, image in enumerate(np.repeat(crops(2), 2, axis=0)):
        Image.fromarray(image).save(folder / f"{row}.png")
    options = "--others", others, "--checks", "duplicate", "--tries", 6
    table = written(stability.main, folder, *options, output=labelled_set / "out.csv")
    assert table.check.tolist() == ["any", "duplicate"]
    assert table.worst.tolist() == pytest.approx([1 / 3] * 2, abs=1e-4)
    assert 0 < table["mean"][0] < 1 / 3
