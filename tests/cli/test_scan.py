import csv
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rkm import RobustGenRKM, Scanner
from tests.photos import crops

ROOT = Path(__file__).parents[2]
HEADER = (
    "path,score,flagged,reason,findings,damaged,low_quality,off_topic,duplicate,wrong_label,"
    "odd_size,width,height,hash,label,suggested_label,duplicate_of,similar_group,quality,heat_map"
)


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def flagged(path):
    return {row["path"] for row in table(path) if row["flagged"] == "True"}


@pytest.fixture
def scan(rkm, tiny_backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *given, **more: rkm("scan", *given, "--backbone", tiny_backbone, **more)


def test_the_table_and_the_embeddings_are_the_scanners_worst_first(scan, album, tiny_backbone):
    folder = shutil.copytree(album[0], Path("my photos"))
    (folder / "00.png").rename(folder / "=1+1.png")
    (folder / "empty.jpg").touch()
    (folder / "notes.txt").write_text("no image")
    before = sorted(folder.iterdir())
    result = scan(folder, "--embeddings", "vectors.npy")
    broken, *rows = everything = table(Path("scan.csv"))
    assert ",".join(broken) == HEADER
    assert [*broken.values()][:5] == [
        "empty.jpg",
        "",
        "True",
        "unreadable: the file is empty",
        "unreadable",
    ]
    assert "./=1+1.png" in flagged(Path("scan.csv"))
    scanner = Scanner(backbone=tiny_backbone).fit(folder)
    order = [scanner.table_["path"].index(row["path"].removeprefix("./")) for row in everything]
    np.testing.assert_array_equal(np.load("vectors.npy"), scanner.embeddings_[order])
    scanner.write_table("python.csv")
    scanner.write_embeddings("python.npy")
    assert Path("python.csv").read_bytes() == Path("scan.csv").read_bytes()
    assert Path("python.npy").read_bytes() == Path("vectors.npy").read_bytes()
    assert result.stdout.startswith(scanner.summary())
    scores = [float(row["score"]) for row in rows]
    assert scores == pytest.approx(sorted(scanner.outlier_scores_)[-2::-1], abs=1e-3)
    for row in rows:
        past = [name for name in ("damaged", "off_topic", "duplicate") if float(row[name]) > 1]
        assert row["findings"].split() == past
        assert (row["flagged"] == "True") == bool(past) == bool(row["reason"])
        assert row["hash"] == hashlib.sha256((folder / row["path"]).read_bytes()).hexdigest()
        assert (row["width"], row["height"]) == ("64", "64")
    assert f"Flagged {scanner.outlier_mask_.sum()} of 61 images" in result.stdout
    assert "the file is empty (1)" in result.stdout
    assert "rkm fit 'my photos'" in result.stdout
    assert "1 non-image file" in result.stderr
    assert sorted(folder.iterdir()) == before


def test_options_choose_the_checks_and_the_threshold(scan, album):
    scan(album[0], "--checks", "off_topic", "--contamination", 0.25)
    assert "damaged" not in table(Path("scan.csv"))[0]
    assert len(flagged(Path("scan.csv"))) == 15
    scan(album[0], "--cut", 99)
    assert not flagged(Path("scan.csv"))


def test_a_few_images_are_skipped_alone_and_scored_against_a_set(scan, album):
    np.save("few.npy", np.array([Image.open(album[0] / name) for name in ("30.png", "00.png")]))
    result = scan("few.npy")
    assert "damaged     skipped: it needs 20" in result.stdout
    assert "--learn-from DIR" in result.stdout
    assert not result.stderr
    assert not flagged(Path("scan.csv"))
    scan("few.npy", "--learn-from", album[0])
    findings = {row["path"]: row["findings"].split() for row in table(Path("scan.csv"))}
    assert findings["0"] == ["duplicate", "leak"]
    assert "damaged" in findings["1"]


def test_subfolders_are_classes_unless_told_otherwise(scan):
    for name, images in (("a", crops(60) // 2), ("b", 255 - crops(6) // 4)):
        Path("set", name).mkdir(parents=True)
        for row, image in enumerate(images):
            Image.fromarray(image).save(f"set/{name}/{row}.png")
    for option, count in (("--classes", 0), ("--no-classes", 6)):
        scan("set", "--checks", "off_topic", option)
        assert sum(path.startswith("b/") for path in flagged(Path("scan.csv"))) == count


def test_the_summary_says_what_a_check_left_undone(scan):
    Path("set").mkdir()
    for number, image in enumerate(crops(1).repeat(12, 0)):
        image[30, 4 * number] //= 2
        Image.fromarray(image).save(f"set/{number}.png")
    first, second = map(Image.fromarray, [image, image[::-1]])
    first.save("set/moving.png", save_all=True, append_images=[second])
    result = scan("set", "--checks", "duplicate")
    assert "only exact copies were sought" in result.stdout
    assert "Read only the first frame of 1 file." in result.stderr


def test_bad_requests_get_one_line_and_lose_nothing(scan, album):
    np.save("images.npy", crops(3))
    before = Path("images.npy").read_bytes()
    for options, text in [
        (("--checks", "damaged,blurry"), "Choose from damaged, low_quality, off_topic"),
        (("--cut", 1, "--contamination", 0.1), "Give one of them"),
        (("--cut", "nan"), "not a number"),
        (("--embeddings", "images.npy"), "holds other data"),
        (("--embeddings", "scan.csv"), "does not end in .npy"),
        (("-o", album[0] / "00.png"), "image file"),
        (("--learn-from", "absent"), "does not exist"),
    ]:
        assert text in scan(album[0], *options, succeeds=False).stderr.splitlines()[-1]
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_the_cache_is_shown_and_cleared(scan, rkm, album, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    scan(album[0], "--checks", "off_topic")
    assert str(tmp_path / "cache/rkm/features") in rkm("cache").stdout
    assert any((tmp_path / "cache/rkm").iterdir())
    rkm("cache", "--clear")
    assert not any((tmp_path / "cache/rkm").iterdir())


def test_fit_outliers_and_report_agree_with_the_scan(scan, rkm, album, tiny_backbone):
    options = "--size", 16, "--epochs", 2, "--n-components", 4, "--backbone", tiny_backbone
    result = rkm("fit", album[0], *options)
    assert "Evidence: the scan alone" in result.stdout
    assert "cannot represent these images: 4 components" in result.stderr
    model = RobustGenRKM.load("model.safetensors")
    scan(album[0])
    rkm("outliers", "model.safetensors", album[0])
    by_fit = {f"{row:02}.png" for row in np.flatnonzero(model.outlier_mask_)}
    assert album[1].keys() <= flagged(Path("scan.csv")) <= flagged(Path("outliers.csv")) == by_fit
    assert f"Flagged {len(by_fit)} of" in rkm("report", "model.safetensors", album[0]).stdout
    reason = table(Path("scan.csv"))[0]["reason"]
    assert reason in {row["reason"] for row in table(Path("outliers.csv"))}
    assert reason in Path("report.html").read_text(encoding="utf-8")
    assert "without the scan" in rkm("fit", album[0], *options, "--evidence", "model").stdout


def test_small_grey_images_are_left_to_the_model(digit_run):
    assert "Evidence: the model alone, as the images are small and grey" in digit_run.fit.stdout
    assert "cannot represent" not in digit_run.fit.stderr


def test_offline_scan_says_how_to_get_the_network_and_fit_stops(album, tmp_path):
    offline = {"HF_HOME": str(tmp_path / "none"), "HF_HUB_OFFLINE": "1", "PYTHONPATH": str(ROOT)}

    def run(*arguments):
        command = [sys.executable, "-m", "rkm", *arguments, album[0]]
        environment = {k: v for k, v in os.environ.items() if k != "HF_HUB_CACHE"} | offline
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    scanned = run("scan")
    assert scanned.returncode == 1
    announcement, line = scanned.stderr.splitlines()
    assert announcement.startswith("Downloading")
    assert "hf download facebook/dinov2-small --revision" in line
    fitted = run("fit", "--size", "8", "--epochs", "1")
    assert fitted.returncode == 1
    assert "--evidence model" in fitted.stderr
    assert "hf download" in fitted.stderr
    assert not list(tmp_path.glob("*.safetensors"))


INTERRUPTED = """
import os, signal, sys, torch
from rkm.cli import main
from rkm.scan.backbone import Backbone

def interrupted(*given, **more):
    Backbone.__call__ = call
    os.kill(os.getpid(), signal.SIGINT)
    for _ in range(1000):  # so that the thread is in and out of torch while the command ends
        torch.ones(400, 400) @ torch.ones(400, 400)
    return call(*given, **more)

signal.signal(signal.SIGINT, signal.default_int_handler)
call, Backbone.__call__ = Backbone.__call__, interrupted
main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill cannot interrupt there")
def test_ctrl_c_while_the_network_runs_ends_cleanly(album, tiny_backbone, tmp_path):
    command = [sys.executable, "-c", INTERRUPTED, "scan", album[0], "--backbone", tiny_backbone]
    own = {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    ended = subprocess.run(
        command, cwd=tmp_path, env=os.environ | own, capture_output=True, text=True
    )
    assert (ended.returncode, ended.stderr.split()[-1]) == (1, "Aborted!")
    assert not (tmp_path / "scan.csv").exists()
