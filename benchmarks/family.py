"""The kernel machines beside scikit-learn: python -m benchmarks.family

Prints Markdown tables, and exits with status 1 if a pass mark is missed.
"""

import argparse
import os
import sys
from pathlib import Path

from benchmarks.machines import costs
from benchmarks.machines.datasets import FASHION_FILES
from benchmarks.machines.quality import choose_settings, meets_mark
from benchmarks.machines.tasks import all_tasks

MAX_TIME_RATIO = 1.2
MAX_PEAK_GB, MIN_FULL_ACCURACY = 2.0, 0.86


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def header(title: str, *cells: str) -> None:
    print(f"\n## {title}\n")
    row(*cells)
    row(*["---"] * len(cells))


def verdict(passed: bool) -> str:
    return "met" if passed else "MISSED"


def memory(folder: Path | None) -> bool:
    if folder is None:
        return True
    header("All of Fashion-MNIST, 2,000 landmarks", "Accuracy", "Fit, s", "Peak, GB", "Marks")
    fit = costs.full_fit(folder)
    passed = fit.accuracy >= MIN_FULL_ACCURACY and fit.peak_gb < MAX_PEAK_GB
    row(f"{fit.accuracy:.4f}", f"{fit.seconds:.0f}", f"{fit.peak_gb:.2f}", verdict(passed))
    return passed


def reference(folder: Path | None) -> bool:
    header("At the reference settings", "Task", "Metric", "Model", "Score", "Mark")
    results = []
    for task in all_tasks(folder):
        train, test = task.data()
        for entry in task.entries:
            score = task.score(entry.build(**entry.reference), train, test)
            results.append(meets_mark(task, entry, score))
            mark = f"{entry.mark:.4g} {verdict(results[-1])}" if entry.mark else ""
            row(task.name, task.metric, entry.name, f"{score:.4g}", mark)
    return all(results)


def tuned(folder: Path | None) -> bool:
    header("At cross-validated settings", "Task", "Metric", "Model", "Score", "Settings")
    for task in all_tasks(folder):
        train, test = task.data()
        for entry in task.entries:
            settings = choose_settings(task, entry, train)
            score = task.score(entry.build(**settings), train, test)
            chosen = ", ".join(f"{name}={value:.3g}" for name, value in settings.items())
            row(task.name, task.metric, entry.name, f"{score:.4g}", chosen)
    return True


def speed(folder: Path | None) -> bool:
    title = f"Fitting {costs.ROWS:,} rows, best of {costs.REPEATS}"
    header(title, "Data", "Model", "s", "Fastest peer", "s", "Ratio")
    results = []
    for data, ours, peer, seconds, peer_seconds in costs.races(folder):
        results.append((ratio := seconds / peer_seconds) <= MAX_TIME_RATIO)
        outcome = f"{ratio:.2f} {verdict(results[-1])}"
        row(data, ours, f"{seconds:.2f}", peer, f"{peer_seconds:.2f}", outcome)
    return all(results)


# Memory comes first because it reads the peak of the process.
SECTIONS = {section.__name__: section for section in (memory, reference, tuned, speed)}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.family", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument(
        "--fashion",
        type=Path,
        default=os.environ.get("RKM_DATA") or None,
        metavar="FOLDER",
        help="the folder of Fashion-MNIST's four .gz files, or its parent (default: $RKM_DATA)",
    )
    options = parser.parse_args(arguments)
    folder = options.fashion
    if folder is None:
        if options.only == ["memory"]:
            parser.error("the memory section needs Fashion-MNIST: pass --fashion or set RKM_DATA")
        print("Skipping everything on Fashion-MNIST: pass --fashion FOLDER or set RKM_DATA.")
    else:
        if (folder / "fashion-mnist").is_dir():
            folder /= "fashion-mnist"
        if missing := [name for name in FASHION_FILES if not (folder / name).is_file()]:
            parser.error(f"{folder} lacks {missing[0]}: name the folder of Fashion-MNIST's files")
    results = [section(folder) for name, section in SECTIONS.items() if name in options.only]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
