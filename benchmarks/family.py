"""The kernel machines and the neural models beside their peers: python -m benchmarks.family

Prints Markdown tables, and exits with status 1 if a pass mark is missed.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np

from benchmarks.machines import costs
from benchmarks.machines.datasets import FASHION_FILES, fashion
from benchmarks.machines.quality import choose_settings, meets_mark
from benchmarks.machines.tasks import all_tasks
from benchmarks.neural import digits, scaling, transformer

MAX_TIME_RATIO = 1.2
MAX_PEAK_GB, MIN_FULL_ACCURACY = 2.0, 0.86
SEEDS = (0, 1, 2)  # the neural models' settings were chosen on seed 100
MIN_LABEL_ACCURACY, MIN_RECOGNISED, MIN_SWAP_AUC = 0.93, 0.9, 0.95
MAX_DRIFT, MAX_EXPONENT = 1e-5, 1.15
MIN_PATCH_ACCURACY, MAX_ACCURACY_GAP, MAX_J = 0.8, 0.02, 1.0


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def header(title: str, *cells: str) -> None:
    print(f"\n## {title}\n")
    row(*cells)
    row(*["---"] * len(cells))


def met_or_missed(passed: bool) -> str:
    return "met" if passed else "MISSED"


def memory(folder: Path | None) -> bool:
    if folder is None:
        return True
    header("All of Fashion-MNIST, 2,000 landmarks", "Accuracy", "Fit, s", "Peak, GB", "Marks")
    fit = costs.full_fit(folder)
    passed = fit.accuracy >= MIN_FULL_ACCURACY and fit.peak_gb < MAX_PEAK_GB
    row(f"{fit.accuracy:.4f}", f"{fit.seconds:.0f}", f"{fit.peak_gb:.2f}", met_or_missed(passed))
    return passed


def reference(folder: Path | None) -> bool:
    header("At the reference settings", "Task", "Metric", "Model", "Score", "Mark")
    results = []
    for task in all_tasks(folder):
        train, test = task.data()
        for entry in task.entries:
            score = task.score(entry.build(**entry.reference), train, test)
            results.append(meets_mark(task, entry, score))
            mark = f"{entry.mark:.4g} {met_or_missed(results[-1])}" if entry.mark else ""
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
        ratio = seconds / peer_seconds
        results.append(ratio <= MAX_TIME_RATIO)
        outcome = f"{ratio:.2f} {met_or_missed(results[-1])}"
        row(data, ours, f"{seconds:.2f}", peer, f"{peer_seconds:.2f}", outcome)
    return all(results)


def multiview(folder: Path | None) -> bool:
    columns = "Label accuracy", "SVC's accuracy", "Draws recognised", "Variety", "Flagged"
    header("Multi-view Gen-RKM on MNIST with its labels", "Seed", *columns, "Marks")
    results = []
    for seed in SEEDS:
        found = digits.with_clean_labels(*digits.mnist(seed), seed)
        results.append(found.accuracy >= MIN_LABEL_ACCURACY and found.recognised >= MIN_RECOGNISED)
        row(str(seed), *(f"{value:.3f}" for value in found), met_or_missed(results[-1]))
    return all(results)


def swapped(folder: Path | None) -> bool:
    columns = "AUC", "Precision", "Recall", "Accuracy, weighted", "Accuracy, unweighted"
    header("Multi-view Gen-RKM with a tenth of the labels swapped", "Seed", *columns, "Marks")
    results = []
    for seed in SEEDS:
        found = digits.with_swapped_labels(*digits.mnist(seed), seed)
        results.append(found.auc >= MIN_SWAP_AUC and found.weighted_accuracy > found.plain_accuracy)
        row(str(seed), *(f"{value:.3f}" for value in found), met_or_missed(results[-1]))
    return all(results)


def lengths(folder: Path | None) -> bool:
    columns = [f"{form}, {unit}" for unit in ("ms", "MB") for form in transformer.FORMS]
    header("Attention, forward and backward", "Tokens", *columns)
    table = []
    for length in scaling.LENGTHS:
        seconds, peaks = zip(*scaling.costs(transformer.FORMS, length), strict=True)
        table.append([*(1e3 * s for s in seconds), *(peak / 1e6 for peak in peaks)])
        row(str(length), *(f"{value:.1f}" for value in table[-1]))
    cells, results = [], []
    for name, values in zip(columns, zip(*table, strict=True), strict=True):
        exponent, ours = scaling.exponent(list(values)), "softmax" not in name
        results.append(exponent <= MAX_EXPONENT or not ours)
        cells.append(f"{exponent:.2f} {met_or_missed(results[-1]) if ours else ''}".strip())
    row("Exponent", *cells)
    return all(results)


def patches(folder: Path | None) -> bool:
    if folder is None:
        return True
    columns = "Parameters", "Accuracy by seed", "Mean", "Largest J at first", "Largest J at last"
    header("A transformer on Fashion-MNIST patches", "Attention", "η", *columns)
    split = fashion(folder, 60_000, 10_000)

    def measure(form: str, eta: float) -> tuple[float, float]:
        runs = [transformer.train_and_test(*split, form, eta, seed) for seed in SEEDS]
        accuracies, first, last, parameters = zip(*runs, strict=True)
        each, mean = ", ".join(f"{a:.3f}" for a in accuracies), float(np.mean(accuracies))
        figures = f"{mean:.3f}", f"{max(first):.3g}", f"{max(last):.3g}"
        row(form, f"{eta:g}", str(parameters[0]), each, *figures)
        return mean, max(last)

    peer, _ = measure("softmax", 0)
    accuracy, last_j = measure("data-dependent", transformer.ETA)
    measure("data-dependent", 0)
    measure("data-independent", transformer.ETA)
    passed = accuracy >= max(MIN_PATCH_ACCURACY, peer - MAX_ACCURACY_GAP) and last_j < MAX_J
    print(f"\nMarks of the data-dependent form: {met_or_missed(passed)}")
    return passed


def stiefel(folder: Path | None) -> bool:
    from benchmarks.neural.stiefel import compare  # its imports would add to `memory`'s peak

    columns = "Recall", "FD", "Lasso D / C, forest D / C", "UᵀU − I"
    header("The Stiefel RKM beside Gen-RKM", "Data set", "Model", *columns)
    results = []
    for dataset in ("mnist_5k", "sprites"):
        for variant, recall, distance, scores, drift in compare(dataset, SEEDS[1]):
            results.append(drift is None or drift <= MAX_DRIFT)
            figures = f"{recall:.3f}", f"{distance:.2f}", " / ".join(f"{s:.2f}" for s in scores)
            mark = "" if drift is None else f"{drift:.1e} {met_or_missed(results[-1])}"
            row(dataset, variant, *figures, mark)
    return all(results)


# Memory comes first because it reads the peak of the process.
SECTIONS = {
    section.__name__: section
    for section in (memory, reference, tuned, speed, multiview, swapped, stiefel, lengths, patches)
}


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
        if set(options.only) <= {"memory", "patches"}:
            parser.error(f"{options.only[0]} needs Fashion-MNIST: pass --fashion or set RKM_DATA")
        print("Skipping everything on Fashion-MNIST: pass --fashion FOLDER or set RKM_DATA.")
    else:
        if (folder / "fashion-mnist").is_dir():
            folder /= "fashion-mnist"
        missing = [name for name in FASHION_FILES if not (folder / name).is_file()]
        if missing:
            parser.error(f"{folder} lacks {missing[0]}: name the folder of Fashion-MNIST's files")
    results = [section(folder) for name, section in SECTIONS.items() if name in options.only]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
