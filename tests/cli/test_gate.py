import csv
import json
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from rkm import Scanner
from rkm.scan.scanner import CheckWarning
from rkm.utils.errors import RKMError
from tests.photos import crops
from tests.processes import start_job

ROOT = Path(__file__).parents[2]
PIXELS = np.random.default_rng(2).integers(0, 256, (9, 16, 16, 3), np.uint8)
QUICK = "--checks", "duplicate,odd_size"


@pytest.fixture
def gate(rkm, tiny_backbone, tmp_path, monkeypatch):
    """Scan `week`, which has a copy of an image of `train`, and check the command's status."""
    monkeypatch.chdir(tmp_path)
    for folder, rows in (("train", range(6)), ("week", (5, 6, 7))):
        Path(folder).mkdir()
        for row in rows:
            Image.fromarray(PIXELS[row]).save(f"{folder}/{row}.png")

    def run(*options, status):
        result = rkm("scan", "week", *options, "--backbone", tiny_backbone, succeeds=not status)
        assert result.exit_code == status, result.output
        return result

    return run


def summary():
    return json.loads(Path("s.json").read_bytes())


def test_a_finding_fails_the_run_after_the_table_and_the_summary_are_written(gate, tiny_backbone):
    Path("week/empty.png").touch()
    options = "--learn-from", "train", *QUICK, "--json", "s.json"
    result = gate(*options, "--fail-on", "Odd-Size, duplicates", status=3)
    assert result.stderr == "Failed on duplicate (1).\n"
    with Path("scan.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert rows[1]["reason"] == "exact copy of train/5.png in the reference set"
    counts = Counter(name for row in rows for name in row["findings"].split())
    written = summary()
    assert written["findings"] == {"odd_size": 0, "conflict": 0, **counts}
    expected = {"version": 1, "images": 4, "reference_images": 6, "threshold": 1, "failed": True}
    assert written.items() >= (expected | {"failing": {"duplicate": 1}, "unchecked": {}}).items()

    scanner = Scanner("duplicate,odd_size", backbone=tiny_backbone).fit("week", learn_from="train")
    scanner.write_json("python.json", ["duplicate", "odd_size"])
    assert Path("python.json").read_bytes() == Path("s.json").read_bytes()
    assert scanner.gate()["failing"] == counts

    assert "Passed" in gate(*options, "--fail-on", "odd_size", status=0).stdout
    assert not summary()["failed"]
    gate(*options, "--fail-on", "any", status=3)
    assert "Passed" not in gate(*options, status=0).stdout
    assert (summary()["fail_on"], summary()["failed"]) == ([], False)


def test_a_finding_that_was_not_sought_never_passes(gate):
    for named, text in (("leak", "Add duplicate to --checks"), ("blur", "or any"), ("", "or any")):
        assert text in gate("--checks", "odd_size", "--fail-on", named, status=1).stderr
    assert not Path("scan.csv").exists()

    result = gate("--fail-on", "damaged,duplicate", "--json", "s.json", status=1)
    assert "damaged was not sought: it needs 20 different images" in result.stderr
    assert Path("scan.csv").exists()
    assert (summary()["failed"], list(summary()["unchecked"])) == (True, ["damaged"])
    both = gate("--learn-from", "train", "--fail-on", "damaged,duplicate", status=3)
    assert "Failed on duplicate (1); damaged was not sought" in both.stderr

    result = gate("--fail-on", "any", "--json", "s.json", status=0)
    assert "damaged     skipped" in result.stdout
    assert "damaged" in summary()["skipped"].keys() - summary()["findings"].keys()
    gate("--checks", "damaged", "--fail-on", "any", status=1)


def test_labels_cannot_pass_in_a_batch_that_has_none(tiny_backbone):
    images = np.concatenate([crops(12, 32) // 4, 255 - crops(12, 32) // 4])
    rows = [(image, row // 12) for row, image in enumerate(images)]
    dataset = type("Labelled", (), {"__len__": rows.__len__, "__getitem__": rows.__getitem__})()
    scanner = Scanner("wrong_label", backbone=tiny_backbone)
    assert not scanner.fit(images[:2], [0, 0], learn_from=dataset).gate("wrong_label")["failed"]
    unchecked = scanner.fit(images[:2], learn_from=dataset).gate("wrong_label")["unchecked"]
    assert unchecked == {"wrong_label": "no image has a class"}
    with pytest.raises(RKMError, match=r"fail_on='damaged' names damaged.*Add damaged to checks"):
        scanner.gate("damaged")


def test_a_skipped_low_quality_is_a_warning_only_if_it_was_named(gate, tiny_backbone, recwarn):
    result = gate(status=0)
    assert "low_quality skipped" in result.stdout
    assert not result.stderr
    assert "low_quality was not sought" in gate("--fail-on", "low-quality", status=1).stderr
    Scanner(backbone=tiny_backbone).fit("week")
    assert not [each for each in recwarn if "low_quality" in str(each.message)]
    with pytest.warns(CheckWarning, match="low_quality"):
        Scanner("low_quality", backbone=tiny_backbone).fit("week")


def test_the_summary_replaces_only_its_own_sets_summary(gate, rkm):
    options = "--checks", "odd_size", "--json"
    Path("coco.json").write_text('{"images": []}')
    for name, text in (
        ("coco.json", "holds other data"),
        ("./scan.csv", "both name"),
        ("train/0.png", "image file"),
        ("train", "not a plain file"),
    ):
        assert text in gate(*options, name, status=1).stderr
    assert Path("coco.json").read_text() == '{"images": []}'
    assert not Path("scan.csv").exists()

    gate(*options, "s.json", status=0)
    shutil.copy("s.json", "unrecorded.json")
    for name in ("s.json", "unrecorded.json"):
        other = rkm("scan", "train", "-o", "train.csv", *options, name, succeeds=False)
        assert "of other images" in other.stderr
        gate(*options, name, status=0)
    Path("s.json").write_text(json.dumps(summary() | {"note": "mine"}))
    assert "has been changed" in gate(*options, "s.json", status=1).stderr
    gate(*options, "s.json", "--force", status=0)


def test_two_processes_write_the_table_of_one_though_only_one_has_the_cache(gate, tiny_backbone):
    photo = Image.fromarray(crops(1, 120)[0])
    photo.save("train/photo.png")
    ImageOps.crop(photo, 5).save("week/cropped.png")
    options = ["--learn-from", "train", *QUICK]
    gate(*options, "-o", "one.csv", status=0)
    command = ["-m", "rkm", "scan", "week", *options, "--backbone", tiny_backbone]
    for worker in start_job([command] * 2, [{}, {"XDG_CACHE_HOME": str(Path("cache").absolute())}]):
        worker.finish()
    assert Path("one.csv").read_bytes() == Path("scan.csv").read_bytes()
    assert "reference://photo.png" in Path("scan.csv").read_text()


def test_the_commands_in_the_docs_fail_a_batch_with_a_copy(gate):
    lines = re.findall(
        r"(?:\$|run:) rkm scan week/ (.*)", (ROOT / "docs/gate.md").read_text("utf-8")
    )
    assert len(lines) == 2
    for line in lines:
        assert "Failed on duplicate (1)" in gate(*shlex.split(line), status=3).stderr
