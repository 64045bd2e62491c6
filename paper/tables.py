"""The results as Markdown."""

from collections.abc import Container, Iterable, Sequence
from typing import Any

from paper import published
from paper.archive import Settings
from paper.published import as_written
from paper.records import Record
from paper.results import PAPER_SCHEME, Result
from stages.support.excerpt import LABELS
from stages.support.schema import UNSET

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
    """`records` are the latest runs, of which the failed ones are listed."""
    params = {name: each.params for name, each in settings.items()}
    seeds = {name: each.seeds for name, each in settings.items()}
    notes = [note for name, note in STAND_INS.items() if name in params]
    blocks = ["# The paper's experiments", " ".join([INTRODUCTION, *notes])]
    if failed := [(f"`{r.cell.label}`", r.error) for r in records if r.error]:
        blocks += [
            "## Failed runs",
            "The means below lack these.",
            markdown_table(["Run", "Cause"], failed),
        ]
    for title, (note, metrics) in SECTIONS.items():
        if table := _measured([r for r in results if r.metric in metrics], metrics, seeds):
            blocks += [f"## {title}", note, table]
    blocks += _not_comparable(params)
    blocks += ["## Figures", *figures] if figures else []
    blocks += ["## Settings", _settings(params, seeds), _provenance(settings)]
    return "\n\n".join(blocks) + "\n"


def _measured(results: list[Result], metrics: list[str], seeds: dict[str, list[int]]) -> str:
    found = {(r.dataset, r.metric, r.method): r for r in results}
    methods = [method for method in COLUMNS if any(r.method == method for r in results)]
    rows = []
    for dataset in seeds:
        for metric in metrics:
            row = [found.get((dataset, metric, method)) for method in methods]
            if any(row):
                entries = (entry(r, len(seeds[dataset])) for r in row)
                rows.append([dataset, f"`{metric}`", *entries])
    return markdown_table(["Data set", "Metric", *map(COLUMNS.get, methods)], rows) if rows else ""


def distance_in(keys: Container[str], prefix: str = "") -> str:
    """The one of DISTANCES that a run measured."""
    return next(name for name in DISTANCES if prefix + name in keys)


def entry(result: Result | None, seeds: int) -> str:
    if not result:
        return ""
    digits = 2 if result.metric.startswith(("fid", "fd_")) else 4 if "_m" in result.metric else 3
    text = f"{result.mean:.{digits}f}"
    if result.std is not None:
        text += f" ± {result.std:.{digits}f}"
    if result.seeds < seeds:
        text += f", {result.seeds} of {seeds} seeds"
    return text if result.published is None else f"{text} ({result.published:g})"


def _not_comparable(params: dict[str, dict[str, Any]]) -> list[str]:
    rows = []
    for dataset, settings in params.items():
        original = published.MODELLED_ON.get(dataset, dataset)
        for metric, theirs in published.values(original).items():
            if reason := published.obstacle(metric, settings):
                entries = (theirs.get(method, "") for method in LABELS)
                rows.append([original, f"`{metric}`", *entries, reason])
    header = ["The paper's data set", "Metric", *LABELS.values(), "Why not comparable"]
    note = "These are the paper's own figures. Do not set them against the numbers above."
    return (
        ["## Published values that are not comparable", note, markdown_table(header, rows)]
        if rows
        else []
    )


def _settings(params: dict[str, dict[str, Any]], seeds: dict[str, list[int]]) -> str:
    rows = [["seeds", *(", ".join(map(str, found)) for found in seeds.values())]]
    for key in next(iter(params.values()), {}):
        row = [as_written(each.get(key, "")) for each in params.values()]
        if key not in ("dataset", "seed") and set(row) != {str(UNSET)}:
            rows.append([f"`{key}`", *row])
    return markdown_table(["", *params], rows)


def _provenance(settings: dict[str, Settings]) -> str:
    rows = [(name, each.hardware, each.code) for name, each in settings.items()]
    return markdown_table(["Data set", "Hardware", "Code"], rows)


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    def line(entries: Sequence[object]) -> str:
        texts = (" ".join(str(entry).replace("|", "\\|").split()) for entry in entries)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])
