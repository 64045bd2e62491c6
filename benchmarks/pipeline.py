"""Time a tiny DVC experiment here and in another version of the project, and print the ratio.

OTHER is a Git revision or the folder of another checkout. Each run starts in a fresh copy with an
empty cache. The experiment trains on 300 digits for 2 + 4 epochs, and is evaluated on 300 test
images and 300 samples, so it shows what the pipeline costs beside its arithmetic.

\b
python -m benchmarks.pipeline 55cf3d2
python -m benchmarks.pipeline 55cf3d2 --set data.test_size=2000 --set evaluate.samples=2000
"""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

ROOT = Path(__file__).parents[1]
TINY = (
    *("data.train_size=300", "data.test_size=300", "evaluate.samples=300"),
    *("train.epochs=2", "reweight.epochs=4"),
)
# A version has those of these that its pipeline needs.
PARTS = (
    *("rkm", "stages", "plugins", "metrics", "dvc.yaml", "dvc.lock", "params.yaml"),
    *(".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"),
)
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    stages: int
    warnings: list[str]


@click.command(help=__doc__)
@click.argument("other")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="A further parameter.")
@click.option("--rounds", default=1, show_default=True, help="The versions take turns this often.")
def main(other: str, overrides: tuple[str, ...], rounds: int) -> None:
    import torch

    from rkm.experiments.metrics.features import FeatureNetwork

    FeatureNetwork("resnet18", torch.device("cpu"))  # No download should be timed.
    with TemporaryDirectory() as scratch:
        other_root = Path(other) if Path(other).is_dir() else checked_out(other, Path(scratch))
        for _ in range(rounds):
            theirs = run_experiment(other_root, (*TINY, *overrides))
            report(other, theirs)
            ours = run_experiment(ROOT, (*TINY, *overrides))
            report("this checkout", ours)
            for warning in ours.warnings:
                print(f"  {warning}")
            print(
                f"ratio: {ours.wall_seconds / theirs.wall_seconds:.2f} of the wall time, "
                f"{ours.cpu_seconds / theirs.cpu_seconds:.2f} of the CPU time"
            )


def checked_out(revision: str, folder: Path) -> Path:
    run(folder, "git", "clone", "--quiet", "--no-checkout", str(ROOT), ".")
    commit = run(ROOT, "git", "rev-parse", "--verify", f"{revision}^{{commit}}").strip()
    run(folder, "git", "checkout", "--quiet", commit)
    return folder


def run_experiment(source: Path, overrides: tuple[str, ...]) -> Cost:
    with TemporaryDirectory() as scratch:
        project = Path(scratch)
        copy_project(source, project)
        before, started = os.times(), time.perf_counter()
        output = run(project, "dvc", "exp", "run", *(f"--set-param={each}" for each in overrides))
        wall_seconds = time.perf_counter() - started
        after = os.times()
    user_seconds = after.children_user - before.children_user
    system_seconds = after.children_system - before.children_system
    stages = output.count("Running stage '")
    warnings = re.findall(r"^.*warning:.*", output, re.IGNORECASE | re.MULTILINE)
    return Cost(wall_seconds, user_seconds + system_seconds, stages, warnings)


def copy_project(source: Path, project: Path) -> None:
    """Make a Git repository of the pipeline's files, compiled as after a first run."""
    (project / ".dvc").mkdir()
    for name in PARTS:
        if (source / name).is_dir():
            shutil.copytree(source / name, project / name)
        elif (source / name).is_file():
            shutil.copy(source / name, project / name)
    run(project, "python", "-m", "compileall", "-q", "rkm", "stages")
    run(project, "git", "init")
    run(project, "git", "config", "user.name", "benchmark")
    run(project, "git", "config", "user.email", "benchmark@example.invalid")
    run(project, "git", "add", "--all")
    run(project, "git", "commit", "--message", "Copy the project")


def run(folder: Path, *command: str) -> str:
    """Return all that the command prints, or stop with that if it fails."""
    done = subprocess.run(
        command,
        cwd=folder,
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    if done.returncode:
        raise click.ClickException(f"`{' '.join(command)}` failed:\n{done.stdout}")
    return done.stdout


def report(name: str, cost: Cost) -> None:
    print(
        f"{name}: {cost.wall_seconds:.1f} s, {cost.cpu_seconds:.1f} CPU-seconds, "
        f"{cost.stages} stages, {len(cost.warnings)} warnings",
        flush=True,
    )


if __name__ == "__main__":
    main()
