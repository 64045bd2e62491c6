"""Nothing of the user's is lost, and nothing left by a killed run is in the way."""

import errno
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from rkm import RobustGenRKM
from rkm.cli import main, outputs
from rkm.training.loop import Trainer
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError, can_set, parameter, setting
from tests.cli.test_commands import assert_one_line, contents, table
from tests.io.encodings import deep, png
from tests.leftovers import left_by_a_kill
from tests.released import COMMANDS

ROOT = Path(__file__).parents[2]


def test_an_output_replaces_only_its_own_kind_unless_forced(digit_run, rkm, tmp_path):
    commands = {
        "model": ("fit", digit_run.folder, "--epochs", 1),
        "table": ("outliers", digit_run.model, digit_run.folder),
        "report": ("report", digit_run.model, digit_run.folder),
    }
    for name, command in commands.items():
        (tmp_path / name).touch()
        rkm(*command, "-o", tmp_path / name)
    (tmp_path / "labels.csv").write_text("path,label\na.png,cat\n")
    (tmp_path / "notes.csv").write_text("path,score,flagged,reason,my note\n")
    (tmp_path / "page.html").write_text("<!doctype html><title>Mine</title>")
    before = contents(tmp_path)
    for name, command in commands.items():
        for other in before.keys() - {name}:
            assert_one_line(rkm(*command, "-o", tmp_path / other, succeeds=False), "--force")
    assert contents(tmp_path) == before
    for name, command in commands.items():
        rkm(*command, "-o", tmp_path / name)
    rkm(*commands["table"], "-o", tmp_path / "labels.csv", "--force")
    assert (tmp_path / "labels.csv").read_bytes() == before["table"]
    forced = rkm(*commands["table"], "-o", digit_run.model, "--force", succeeds=False)
    assert_one_line(forced, "is an input")


def test_a_link_is_written_through_and_permissions_stay(digit_run, rkm, tmp_path):
    (tmp_path / "store").mkdir()
    real = tmp_path / "store/real.csv"
    real.touch(0o600)
    (tmp_path / "link.csv").symlink_to("store/real.csv")
    rkm("outliers", digit_run.model, digit_run.folder, "-o", tmp_path / "link.csv")
    assert (tmp_path / "link.csv").is_symlink()
    assert (len(table(real)), stat.S_IMODE(real.stat().st_mode)) == (201, 0o600)


def test_links_are_not_followed_upwards(digit_run, rkm, tmp_path):
    for name in ("all/photos", "all/sibling", "elsewhere/more", "elsewhere/private"):
        (tmp_path / name).mkdir(parents=True)
        shutil.copy(digit_run.folder / "=1+1.png", tmp_path / name / "a.png")
    for link, target in {
        "all/photos/up": "..",
        "all/photos/more": tmp_path / "elsewhere/more",
        "elsewhere/more/up": "..",
        "elsewhere/more/back": tmp_path / "all",
    }.items():
        (tmp_path / link).symlink_to(target)
    result = rkm("outliers", digit_run.model, tmp_path / "all/photos", "-o", tmp_path / "out.csv")
    assert {row["path"] for row in table(tmp_path / "out.csv")} == {"a.png", "more/a.png"}
    assert "Did not follow 3 links to a folder further up" in result.stderr


@pytest.mark.parametrize("command", ["generate", "denoise"])
def test_an_interrupted_run_finishes_its_job_and_no_other(digit_run, rkm, tmp_path, command):
    arguments = (
        command,
        digit_run.model,
        *[digit_run.folder] * (command == "denoise"),
        "-o",
        tmp_path,
    )
    rkm(*arguments)
    whole = contents(tmp_path)
    for name in sorted(whole)[10:]:
        (tmp_path / name).unlink()
    left_by_a_kill(tmp_path / "half.png")
    assert "earlier run had written 10" in rkm(*arguments).stdout
    assert contents(tmp_path) == whole
    if command == "generate":
        assert_one_line(rkm(*arguments, "--seed", 1, succeeds=False), "exists already")
        assert contents(tmp_path) == whole


def test_a_live_writers_scratch_folder_is_left_alone(tmp_path):
    with atomic_path(tmp_path / "a") as scratch:
        scratch.write_text("new")
        outputs.check_folder(tmp_path)
    assert contents(tmp_path) == {"a": b"new"}


@pytest.mark.filterwarnings("default")
def test_a_damaged_resume_file_costs_only_time(digit_run, rkm, tmp_path, monkeypatch, digits):
    command = "fit", digit_run.folder, "-o", tmp_path / "model", "--epochs", 12
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "finalize", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        rkm(*command, succeeds=False)
    (resume,) = tmp_path.iterdir()
    resume.write_bytes(resume.read_bytes()[:999])
    assert "starts afresh" in rkm(*command).stderr
    assert contents(tmp_path) == {"model": digit_run.model.read_bytes()}

    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    with pytest.warns(UserWarning, match="It is kept as"):
        RobustGenRKM(epochs=1).fit(digits[:50], resume_file=notes)
    assert b"mine" in contents(tmp_path).values()
    with pytest.raises(RKMError, match="is a saved model"):
        RobustGenRKM(epochs=1).fit(digits[:50], resume_file=tmp_path / "model")


def test_the_longest_names_are_denoised(digit_run, rkm, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a" * 254, "a" * 253 + "b", "é" * 127, "c" * 251 + ".png"):
        shutil.copy(digit_run.folder / "=1+1.png", tmp_path / "in" / name)
    rkm("denoise", digit_run.model, tmp_path / "in", "-o", tmp_path / "out")
    assert [Image.open(path).format for path in tmp_path.glob("out/*.png")] == ["PNG"] * 4


def test_a_moved_threshold_is_kept_and_the_commands_move_it_too(digit_run, rkm, tmp_path, digits):
    def flags(model, *options):
        rkm("outliers", model, digit_run.folder, "-o", tmp_path / "out.csv", *options)
        return [row["flagged"] == "True" for row in table(tmp_path / "out.csv")[1:]]

    moved = RobustGenRKM.load(digit_run.model)
    moved.offset_ = -0.5
    path = tmp_path / os.fsdecode(b"caf\xe9")
    moved.save(path)
    assert np.array_equal(RobustGenRKM.load(path).predict(digits), moved.predict(digits))
    count = (moved.outlier_scores_ > 0.5).sum() - 1  # One file is unreadable.
    assert (
        sum(flags(path))
        == sum(flags(digit_run.model, "--cut", 0.5))
        == count
        > sum(flags(digit_run.model))
    )
    assert sum(flags(digit_run.model, "--contamination", 0.05)) == 10
    result = rkm("report", digit_run.model, digit_run.folder, "--cut", 0.5, "-o", tmp_path / "page")
    assert f"Flagged {count} of" in result.stdout


def test_a_model_keeps_its_sets_bit_depth(digit_run, rkm, tmp_path, dirty_digits):
    for name, rows in (("all", dirty_digits[0][:200]), ("dim", dirty_digits[0][:5] // 8)):
        for bits in (8, 12):
            folder = tmp_path / f"{name}{bits}"
            folder.mkdir()
            for index, image in enumerate(rows.numpy()[..., 0]):
                (folder / f"{index}.png").write_bytes(png(image if bits == 8 else deep(image, 12)))
    fit = rkm("fit", tmp_path / "all12", "-o", tmp_path / "model", "--epochs", 12)
    assert "read as 12-bit data" in fit.stderr

    def scores(model, name, *options):
        rkm("outliers", model, tmp_path / name, "-o", tmp_path / "out.csv", "--force", *options)
        return [(row["path"], row["score"]) for row in table(tmp_path / "out.csv")]

    expected = scores(digit_run.model, "dim8")
    assert scores(tmp_path / "model", "dim12") == expected != scores(digit_run.model, "dim12")
    assert scores(digit_run.model, "dim12", "--bit-depth", 12) == expected
    assert {row["bit_depth"] for row in table(tmp_path / "out.csv")} == {"12"}


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (("fit", "--device", "tpu"), "--device tpu is not available on this machine. Set --device"),
        (("fit", "--n-components", 60, "--batch-size", 9), "--batch-size"),
        (("scan", "--checks", "blurry"), "--checks blurry is not valid"),
    ],
)
def test_errors_name_flags(digit_run, rkm, tmp_path, arguments, text):
    assert_one_line(rkm(*arguments, digit_run.folder, "-o", tmp_path / "x", succeeds=False), text)


@pytest.mark.parametrize(
    "name", ["a smaller size", "my n_components", "x device=a", "CUDA out of memory"]
)
def test_a_path_is_shown_as_it_is_whatever_it_says(rkm, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert_one_line(rkm("fit", name, succeeds=False), f"Error: {name} does not exist")
    refusal = PermissionError(errno.EACCES, "Permission denied", name)
    monkeypatch.setattr("rkm.training.job.open_images", lambda *_: (_ for _ in ()).throw(refusal))
    assert_one_line(rkm("fit", name, succeeds=False), f"denied: {name}. Check its permissions")


def test_a_parameter_is_named_as_its_caller_knows_it(rkm, digit_run, tmp_path, monkeypatch):
    def names(*_):
        words = setting("batch_size", 8), parameter("random_state"), can_set("learning_rate")
        raise RKMError(repr(words))

    monkeypatch.setattr(Trainer, "run_until", names)
    result = rkm("fit", digit_run.folder, "-o", tmp_path / "model", succeeds=False)
    assert_one_line(result, "('--batch-size 8', '--seed', False)")
    with pytest.raises(RKMError, match=r"\('batch_size=8', 'random_state', True\)"):
        names()


def test_output_in_a_windows_code_page_does_not_crash(digit_run, tmp_path):
    def run(*arguments):
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.check_output(command, cwd=ROOT, env=environment).decode("cp1252")

    assert "\\u82b1" in run(
        "-m", "rkm", "generate", digit_run.model, "-n", 1, "-o", tmp_path / "花"
    )
    assert run("-c", "from rkm.utils.progress import say; say('é \\u2212')") == "é \\u2212\n"


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_fits_a_windows_code_page(command):
    result = CliRunner(charset="cp1252").invoke(main, [*command, "--help"])
    assert (result.exit_code, "\\u" in result.output) == (0, False)


def test_denoise_does_not_write_into_a_source_that_holds_its_own_name(digit_run, rkm, tmp_path):
    (tmp_path / "photos/photos").mkdir(parents=True)
    shutil.copy(digit_run.folder / "=1+1.png", tmp_path / "photos/photos/a.png")
    result = rkm("denoise", digit_run.model, tmp_path / "photos", "-o", tmp_path, succeeds=False)
    assert_one_line(result, "within the input")
    assert contents(tmp_path).keys() == {"photos/photos/a.png"}


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (RuntimeError("CUDA error: an illegal memory access was encountered\nhint"), "GPU failed"),
        (RuntimeError("CUDA out of memory. Tried to allocate 2 GiB"), "GPU is out of memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried"), "Out of memory"),
        (ImportError("libtorch.so: failed to map segment from shared object"), "ulimit"),
        (MemoryError(), "Out of memory"),
    ],
)
def test_a_failure_is_called_what_it_is(digit_run, rkm, tmp_path, monkeypatch, error, text):
    monkeypatch.setattr(Trainer, "run_until", lambda *_: (_ for _ in ()).throw(error))
    assert_one_line(rkm("fit", digit_run.folder, "-o", tmp_path / "m", succeeds=False), text)


def test_a_log_gets_a_few_plain_lines(digit_run):
    assert not {"\r", "\x1b", "█"} & set(digit_run.fit.stderr)
    assert "train: 100% (2/2 epoch" in digit_run.fit.stderr
    assert len(digit_run.fit.stderr.splitlines()) < 10
