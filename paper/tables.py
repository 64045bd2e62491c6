"""The page table.md, and the formatting that the docs' tables share with it."""

from collections.abc import Container, Iterable, Sequence
from typing import Any

from paper import published
from paper.records import PATH_KEYS, Record
from paper.results import PAPER_SCHEME, Result, Settings
from stages.figures import LABELS

COLUMNS = LABELS | {PAPER_SCHEME: "Robust, `scheme=paper`", "median": "Median image"}
DISTANCES = ("fid", "fd_resnet18", "fd_dinov2")
SECTIONS = {
    "Fréchet distance": (
        "Lower is better. Only `fid` is FID; distances on different features are not comparable. "
        "A `_std` is the deviation over one run's draws. A data set with too few test images or "
        "samples for its features has no distance.",
        [*DISTANCES, *(f"{name}_std" for name in DISTANCES)],
    ),
    "Precision and recall of the samples": (
        "Higher is better.",
        ["sample_precision", "sample_recall"],
    ),
    "Denoising and reconstruction": (
        "Errors per pixel on held-out images; lower is better. `projection_mae` is the paper's way "
        "to denoise.",
        ["denoise_mae", "projection_mae", "reconstruction_mse"],
    ),
    "Outliers": (
        "`recall` is the share of outliers flagged, `false_flags` that of clean images.",
        ["auc", "recall", "false_flags", "f1"],
    ),
    "Disentanglement": (
        "On the grid of clean images, which overlaps the training images. Higher is better, "
        "except for informativeness, which is an error.",
        published.DCI_KEYS,
    ),
}
INTRODUCTION = (
    "Written by `make paper`. Each figure is the mean ± the standard deviation over the seeds. "
    "One in brackets is that of Pandey, Schreurs and Suykens (2020), given only where the data "
    "set, its contamination, the networks and the measure are the paper's."
)
STAND_INS = {
    "mnist_5k": "`mnist_5k` is a subset of 5,000 MNIST digits.",
    "cifar10_jpeg": "`cifar10_jpeg` is a part of CIFAR-10 that was recoded as JPEG.",
    "sprites": "`sprites` is drawn by this project and is not dSprites.",
    "rooms": "`rooms` is drawn by this project and is not 3DShapes.",
}


def as_markdown(
    results: list[Result], settings: dict[str, Settings], records: list[Record], figures: list[str]
) -> str:
    """Return the page. `records` are the latest runs, of which the failed ones are listed."""
    notes = [note for name, note in STAND_INS.items() if name in settings]
    blocks = ["# The paper's experiments", " ".join([INTRODUCTION, *notes])]
    failed = [(f"`{record.run.label}`", record.error) for record in records if record.error]
    if failed:
        table = markdown_table(["Run", "Cause"], failed)
        blocks += ["## Failed runs", "The means below lack these.", table]
    for title, (note, metrics) in SECTIONS.items():
        shown = [result for result in results if result.metric in metrics]
        if shown:
            blocks += [f"## {title}", note, _measured(shown, metrics, settings)]
    blocks += _not_comparable(settings)
    if figures:
        blocks += ["## Figures", *figures]
    blocks += ["## Settings", _parameters(settings), _provenance(settings)]
    return "\n\n".join(blocks) + "\n"


def _measured(results: list[Result], metrics: list[str], settings: dict[str, Settings]) -> str:
    found = {(result.dataset, result.metric, result.method): result for result in results}
    methods = [method for method in COLUMNS if any(each.method == method for each in results)]
    rows = []
    for dataset in settings:
        for metric in metrics:
            row = [found.get((dataset, metric, method)) for method in methods]
            if any(row):
                entries = [entry(result, len(settings[dataset].seeds)) for result in row]
                rows.append([dataset, f"`{metric}`", *entries])
    return markdown_table(["Data set", "Metric", *map(COLUMNS.get, methods)], rows)


def distance_in(keys: Container[str], prefix: str = "") -> str:
    """Return the one of DISTANCES that a run measured."""
    return next(name for name in DISTANCES if prefix + name in keys)


def entry(result: Result | None, seeds: int) -> str:
    """Return one cell of a table. `seeds` is how many were planned; some may have failed."""
    if not result:
        return ""
    digits = 3
    if result.metric.startswith(DISTANCES):
        digits = 2
    elif result.metric.endswith(("_mae", "_mse")):
        digits = 4
    text = f"{result.mean:.{digits}f}"
    if result.std is not None:
        text += f" ± {result.std:.{digits}f}"
    if result.seeds < seeds:
        text += f", {result.seeds} of {seeds} seeds"
    return text if result.published is None else f"{text} ({result.published:g})"


def _not_comparable(settings: dict[str, Settings]) -> list[str]:
    rows = []
    for dataset in settings:
        original = published.MODELLED_ON.get(dataset, dataset)
        for metric, theirs in published.values(original).items():
            reason = published.why_not_comparable(metric, settings[dataset].params)
            if reason:
                entries = [theirs.get(method, "") for method in LABELS]
                rows.append([original, f"`{metric}`", *entries, reason])
    if not rows:
        return []
    header = ["The paper's data set", "Metric", *LABELS.values(), "Why not comparable"]
    note = "These are the paper's own figures. Do not set them against the numbers above."
    return ["## Published values that are not comparable", note, markdown_table(header, rows)]


def _parameters(settings: dict[str, Settings]) -> str:
    """Return a column for each data set. A parameter that none of them sets is left out."""
    columns = list(settings.values())
    rows = [["seeds", *(", ".join(map(str, each.seeds)) for each in columns)]]
    keys = dict.fromkeys(key for each in columns for key in each.params)
    for key in keys:
        row = [_shown(key, each.params.get(key, "")) for each in columns]
        if key not in ("dataset", "seed") and any(row):
            rows.append([f"`{key}`", *row])
    return markdown_table(["", *settings], rows)


def _shown(key: str, value: Any) -> str:
    is_unset = value == {} or (value is None and key in PATH_KEYS)
    return "" if is_unset else published.as_written(value)


def _provenance(settings: dict[str, Settings]) -> str:
    rows = [(name, each.hardware, each.code) for name, each in settings.items()]
    return markdown_table(["Data set", "Hardware", "Code"], rows)


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    def line(entries: Sequence[object]) -> str:
        texts = (" ".join(str(entry).replace("|", "\\|").split()) for entry in entries)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])
