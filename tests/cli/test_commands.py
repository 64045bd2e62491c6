import csv
import errno
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rkm import RobustGenRKM
from rkm.genrkm.models.building import VARIANTS
from rkm.training.loop import Trainer


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def assert_one_line(result, text):
    (line,) = [line for line in result.stderr.splitlines() if line.startswith("Error")]
    assert text in line
    assert result.stderr.endswith(line + "\n")


def test_fit_says_what_it_did_and_its_next_steps_work(digit_run, rkm, tmp_path, monkeypatch):
    flagged = RobustGenRKM.load(digit_run.model).outlier_mask_.sum()
    assert "200 images as 8×8 grey (none resized)" in digit_run.fit.stdout
    assert f"Flagged {flagged - 1} of 200 images" in digit_run.fit.stdout
    assert "1 unreadable file" in digit_run.fit.stderr
    before = contents(digit_run.folder)
    monkeypatch.chdir(tmp_path)
    for line in digit_run.fit.stdout.splitlines()[-4:]:
        rkm(*shlex.split(line)[1:])
    assert {p.name for p in tmp_path.iterdir()} == {
        "report.html",
        "outliers.csv",
        "samples.png",
        "denoised",
    }
    assert Image.open(tmp_path / "samples.png").size == (71, 71)
    assert contents(tmp_path / "denoised").keys() == before.keys() - {"<b>broken.jpg"}
    assert sum(row["flagged"] == "True" for row in table(tmp_path / "outliers.csv")) == flagged
    assert contents(digit_run.folder) == before


def test_the_table_is_worst_first_and_names_stay_text(digit_run, rkm, tmp_path):
    rkm("outliers", digit_run.model, digit_run.folder, "-o", tmp_path / "out.csv")
    broken, *rows = table(tmp_path / "out.csv")
    assert list(broken) == ["path", "score", "flagged", "reason", "hash"]
    assert [*broken.values()][:4] == [
        "./<b>broken.jpg",
        "",
        "True",
        "unreadable: the file is empty",
    ]
    for row in rows:
        assert (
            row["hash"] == hashlib.sha256((digit_run.folder / row["path"]).read_bytes()).hexdigest()
        )
    scores = [float(row["score"]) for row in rows]
    assert scores == sorted(scores, reverse=True)
    assert {
        row["path"].removeprefix("./") for row in rows[: len(digit_run.noisy)]
    } == digit_run.noisy
    assert all(bool(row["reason"]) == (row["flagged"] == "True") for row in rows)
    assert all(
        (digit_run.folder / row["path"]).exists() and row["path"][0] not in "=+-@" for row in rows
    )


def test_renamed_files_and_arrays_give_the_same_model(digit_run, rkm, tmp_path, dirty_digits):
    np.save(tmp_path / "images.npy", dirty_digits[0][:200])
    rkm("fit", tmp_path / "images.npy", "-o", tmp_path / "model", "--epochs", 12)
    first, second = (RobustGenRKM.load(path) for path in (digit_run.model, tmp_path / "model"))
    readable = np.sort(first.outlier_scores_)[:-1]
    assert readable == pytest.approx(np.sort(second.outlier_scores_), abs=1e-3)


@pytest.mark.filterwarnings("ignore:Left out 1 unreadable file")
def test_python_with_its_defaults_writes_what_the_commands_do(digit_run, rkm, tmp_path):
    model = RobustGenRKM(epochs=12).fit(digit_run.folder)
    model.save(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == digit_run.model.read_bytes()
    for name in ("outliers", "report"):
        rkm(name, digit_run.model, digit_run.folder, "--cut", 3, "-o", tmp_path / name)
        getattr(model, name)(digit_run.folder, cut=3).save(tmp_path / "from Python")
        assert (tmp_path / "from Python").read_bytes() == (tmp_path / name).read_bytes()
    rkm("generate", digit_run.model, "-n", 2, "-o", tmp_path / "samples")
    written = [np.asarray(Image.open(path)) for path in sorted(tmp_path.glob("samples/*"))]
    samples = model.sample(2, np.random.RandomState(0))
    assert np.array_equal(written, np.rint(255 * samples[..., 0]))


def test_denoised_files_are_the_estimators_in_the_named_format(digit_run, rkm, tmp_path, digits):
    folder = tmp_path / "in"
    folder.mkdir()
    image = Image.fromarray(digits[0, :, :, 0].numpy())
    for name in ("a.png", "a.jpg", "a", os.fsdecode(b"caf\xe9.png")):
        image.save(folder / name, "PNG")
    rkm("denoise", digit_run.model, folder, "-o", tmp_path / "out")
    expected = RobustGenRKM.load(digit_run.model).denoise(digits[:1])[0, :, :, 0] * 255
    assert np.abs(np.asarray(Image.open(tmp_path / "out/a.png")) - expected).max() < 1
    assert Image.open(tmp_path / "out/a.jpg").format == "JPEG"
    assert len(contents(tmp_path / "out")) == 4
    for command in ("outliers", "report"):  # One name is not UTF-8.
        rkm(command, digit_run.model, folder, "-o", tmp_path / command)
        assert "caf" in (tmp_path / command).read_text(encoding="utf-8")


def test_inputs_are_never_overwritten(digit_run, rkm, tmp_path):
    model, folder = digit_run.model, digit_run.folder
    shutil.copytree(folder, tmp_path / "backup")
    (tmp_path / "alias").symlink_to(folder)
    before = contents(folder.parent), contents(tmp_path / "backup")
    for arguments, text in [
        (("denoise", model, folder, "-o", folder), "within the input"),
        (("denoise", model, folder, "-o", tmp_path / "alias/clean"), "within the input"),
        (("denoise", model, folder, "-o", tmp_path / "backup"), "exists already"),
        (("outliers", model, folder, "-o", model), "is an input"),
        (("report", model, folder, "-o", folder / "=1+1.png"), "image file"),
        (("fit", folder, "-o", folder), "not a plain file"),
        (("fit", folder, "-o", model / "below a file"), "Cannot write"),
    ]:
        assert_one_line(rkm(*arguments, succeeds=False), text)
    assert (contents(folder.parent), contents(tmp_path / "backup")) == before


@pytest.mark.parametrize(
    ("images", "text"),
    [
        (np.arange(640, dtype=np.uint8).reshape(10, 8, 8), "at least 22"),
        (np.full((99, 8, 8), 0.5), "only 1 distinct"),
        (np.full((99, 8, 8), np.nan), "NaN"),
    ],
)
def test_hopeless_sets_get_one_line(rkm, tmp_path, images, text):
    np.save(tmp_path / "a.npy", images)
    assert_one_line(rkm("fit", tmp_path / "a.npy", "-o", tmp_path / "m", succeeds=False), text)
    assert not (tmp_path / "m").exists()


def test_a_damaged_or_missing_model_gets_one_line(digit_run, rkm, tmp_path):
    assert_one_line(
        rkm("generate", tmp_path / "m", "-o", tmp_path, succeeds=False), "no model file"
    )
    (tmp_path / "m").write_bytes(digit_run.model.read_bytes()[:-9] + b"overwrite")
    assert_one_line(rkm("generate", tmp_path / "m", "-o", tmp_path, succeeds=False), "damaged")


def test_a_full_disk_gets_one_line_and_spares_the_old_file(digit_run, rkm, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    old = tmp_path / "old"
    old.write_text("old")
    for arguments in [
        ("fit", digit_run.folder, "--epochs", 1, "-o", old, "--force"),
        ("outliers", digit_run.model, digit_run.folder, "-o", old, "--force"),
        ("report", digit_run.model, digit_run.folder, "-o", old, "--force"),
        ("generate", digit_run.model, "-o", tmp_path),
    ]:
        assert_one_line(rkm(*arguments, succeeds=False), "No space left on device. Free some")
    assert contents(tmp_path) == {"old": b"old"}


@pytest.mark.parametrize("name", ["fit", "outliers", "report", "generate", "denoise"])
def test_help_loads_no_heavy_package(name):
    command = [sys.executable, "-X", "importtime", "-m", "rkm", name, "--help"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert "--device" in result.stdout
    assert "click" in result.stderr
    assert not any(name in result.stderr for name in ("torch", "numpy", "sklearn"))


@pytest.mark.parametrize("stop", [1, 2, 3, 7])  # The warm-up is two of the twelve epochs.
def test_an_interrupted_fit_goes_on_to_the_same_model(digit_run, rkm, tmp_path, monkeypatch, stop):
    command, run_epoch = ("fit", digit_run.folder, "-o", tmp_path / "model"), Trainer._run_epoch

    def interrupted(trainer, seed):
        if trainer.epochs_done == stop:
            raise KeyboardInterrupt
        return run_epoch(trainer, seed)

    with monkeypatch.context() as patch:
        patch.setattr("rkm.training.loop.STORE_SPACING", 0)
        patch.setattr(Trainer, "_run_epoch", interrupted)
        rkm(*command, "--epochs", 12, succeeds=False)
    assert "Resuming" not in rkm(*command, "--epochs", 1, "--model", "stiefel").output
    assert RobustGenRKM.load(tmp_path / "model").model == "stiefel"
    assert f"Resuming after epoch {stop}" in rkm(*command, "--epochs", 12).output
    assert contents(tmp_path) == {"model": digit_run.model.read_bytes()}


def test_the_model_choices_are_the_librarys(rkm):
    assert f"[{'|'.join(VARIANTS)}]" in rkm("fit", "--help").output
