"""`python -m paper` with real Git and DVC, on a pipeline of three instant stages."""

import csv
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

from paper.__main__ import main
from paper.clones import Project
from paper.running import cause, environment, processors
from rkm.utils.errors import RKMError

ROOT = Path(__file__).parents[2]


def git(*arguments):
    return subprocess.check_output(["git", *arguments], text=True)


def new_calls(outside):
    calls = Counter((outside / "calls").read_text().splitlines())
    (outside / "calls").write_text("")
    return calls


def means():
    with Path("metrics/paper/table.csv").open() as file:
        return {row["method"]: (float(row["mean"]), row["seeds"]) for row in csv.DictReader(file)}


@pytest.mark.pipeline
def test_parallel_runs_share_stages_pass_a_failure_and_resume(outside):
    command = ["--datasets", "rooms", "--seeds", "0", "1", "--jobs", "4", "--no-figures"]
    (outside / "fail evaluate 1 profile").touch()
    with pytest.raises(SystemExit, match=r"1 of 4 runs failed.*\n  rooms-1: evaluate: Training"):
        main(command)
    assert new_calls(outside) == Counter(
        ["reference rooms 0 any", "train rooms 0 any", "train rooms 1 any"]
        + [f"evaluate rooms {seed} {scheme}" for seed in (0, 1) for scheme in ("profile", "paper")]
    )
    assert means() == {"vae": (35, "1"), "robust": (5, "1"), "robust_paper_scheme": (8.4, "2")}
    page = Path("metrics/paper/table.md").read_text(encoding="utf-8")
    assert "| `rooms-1` | evaluate: Training diverged. Lower train.lr. |" in page
    assert "35.00, 1 of 2 seeds" in page
    assert "| rooms | Abacus" in page
    assert "Training diverged" in Path("metrics/paper/runs/rooms-1/log.txt").read_text()

    (outside / "fail evaluate 1 profile").unlink()
    main([*command, "--no-scheme", "--jobs", "1"])
    assert new_calls(outside) == {"evaluate rooms 1 profile": 1}
    assert means() == {"vae": (42, "2"), "robust": (6, "2")}
    refs = git("for-each-ref", "--format=%(refname)", "refs/exps").split()
    (ref,) = [ref for ref in refs if "paper-rooms-1-scheme-" in ref]
    assert len(refs) == 4
    assert '"robust.fd_resnet18": 9.8' in git("show", f"{ref}:metrics/summary.json")
    status = git("status", "--porcelain", "--untracked-files=all").split()
    names = "comparison.csv comparison.md comparison.tex settings.json table.csv table.md"
    assert status[1::2] == [f"metrics/paper/{name}" for name in names.split()]
    assert not any(Path(".dvc/tmp/paper").iterdir())


@pytest.mark.pipeline
def test_a_stopped_run_resumes_and_edited_code_runs_again(outside):
    command = ["--datasets", "rooms", "--seeds", "0", "--no-scheme", "--no-figures"]
    (outside / "hang evaluate 0 profile").touch()
    hanging, variables = outside / "hanging", os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, "-m", "paper", *command], env=variables) as process:
        while process.poll() is None and not (hanging.exists() and hanging.read_text()):
            time.sleep(0.05)
        stage = psutil.Process(int(hanging.read_text()))
        process.terminate()
    assert process.returncode == 1
    assert not stage.is_running() or stage.status() == psutil.STATUS_ZOMBIE
    assert "| `rooms-0` | Interrupted. |" in Path("metrics/paper/table.md").read_text("utf-8")

    (outside / "hang evaluate 0 profile").unlink()
    new_calls(outside)
    main(command)
    assert new_calls(outside) == {"evaluate rooms 0 profile": 1}

    code = Path("mock_stage.py")
    code.write_text(code.read_text().replace("* 7", "* 14"))
    main(command)
    assert means()["vae"] == (70, "1")
    assert "with uncommitted changes" in Path("metrics/paper/table.md").read_text("utf-8")
    assert len(git("for-each-ref", "refs/exps").splitlines()) == 1


@pytest.mark.pipeline
def test_compared_schemes_share_their_training_and_one_table(outside):
    compare = "--datasets rooms --seeds 0 --jobs 2 --compare reweight.scheme=profile,paper"
    main([*compare.split(), "--no-figures"])
    assert new_calls(outside)["train rooms 0 any"] == 1
    assert Path("metrics/paper/comparison.md").read_text("utf-8").splitlines()[-3:] == [
        "| rooms | VAE | all | 35.00 |",
        "| rooms | Robust | reweight.scheme=profile | 5.00 |",
        "| rooms | Robust | reweight.scheme=paper | 7.00 |",
    ]


def test_what_a_killed_run_finished_is_kept(outside):
    cache = Path(".dvc/tmp/paper/left/.dvc/cache")
    for name, text in (
        ("files/md5/ab/whole", "x"),
        ("files/md5/ab/empty", ""),
        ("runs/a.tmp", "x"),
    ):
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_text(text)
    with Project(Path.cwd()).claimed():
        assert [path.name for path in Path(".dvc/cache").rglob("*") if path.is_file()] == ["whole"]
        assert not cache.exists()
        with pytest.raises(RKMError, match="Another"), Project(Path.cwd()).claimed():
            pass


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--datasets rooms mnst", "dataset='mnst' is not valid. Valid values: mnist_5k"),
        ("--features vgg", "resnet18, inception, dinov2"),
        ("--set train.lrr=1", "lrr"),
        ("--set train.lr", "train.lr"),
        ("--set train.lr=0.1,0.2", "train.lr"),
        ("--set seed=3", "Use --seeds"),
        ("--compare seed=3,4", "Use --seeds"),
        ("--compare train.lr=0.1,-1", "train.lr=-1 is not valid"),
        ("--compare train.lr=0.1,0.1", "Give each value once"),
        ("--compare train.lr", "train.lr"),
        ("--seeds 0 -1", "0 or more"),
        ("--redraw", "holds no runs"),
    ],
)
def test_a_bad_option_stops_before_anything_runs(outside, arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(arguments.split())
    assert not Path("metrics").exists()


def test_a_project_without_a_commit_says_so(outside):
    git("update-ref", "-d", "HEAD")
    with pytest.raises(SystemExit, match="git commit"):
        main(["--datasets", "rooms", "--seeds", "0"])


def test_jobs_share_the_processors_and_find_relative_paths(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RKM_DATA", "files")
    monkeypatch.setenv("OMP_NUM_THREADS", "1000")
    monkeypatch.setenv("MKL_NUM_THREADS", "1")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    values = environment(tmp_path, 5)
    assert (processors(), values["OMP_NUM_THREADS"], values["MKL_NUM_THREADS"]) == (16, "3", "1")
    assert environment(tmp_path, 40)["OMP_NUM_THREADS"] == "1"
    assert values["RKM_DATA"] == str(tmp_path / "files")


@pytest.mark.parametrize(
    ("said", "code", "expected"),
    [
        ("Traceback:\ntorch.OutOfMemoryError: CUDA\nhint\n", 1, "1. torch.OutOfMemoryError: CUDA"),
        ("", -9, "train exited with -9."),
    ],
)
def test_the_cause_of_a_crash(said, code, expected):
    log = (
        f"Running stage 'train':\n> python -m stages.train\n{said}ERROR: failed to "
        f"reproduce 'train': failed to run: python -m stages.train, exited with {code}\n"
    )
    assert cause(log).endswith(expected)
    assert cause("Reproducing\nERROR: unexpected error - disk full\n\nAsk for help").endswith(
        "full"
    )
