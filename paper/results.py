"""Means and deviations over the seeds, and the two files in which a table's folder keeps them.

Those files are kept in Git, so that later runs can add data sets to the table.
"""

import csv
import io
import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from paper import published
from paper.plan import MAIN, SCHEME
from paper.records import PATH_KEYS, Record, upgraded
from rkm.utils.errors import RKMError

RESULTS, SETTINGS = "table.csv", "settings.json"
PAPER_SCHEME = "robust_paper_scheme"  # The robust method has this name in the runs of SCHEME.


class Result(NamedTuple):
    """A row of table.csv."""

    dataset: str
    method: str
    metric: str
    mean: float
    std: float | None
    seeds: int
    published: float | None  # the paper's value, if that is comparable
    by_seed: str  # the values, separated by spaces


@dataclass(frozen=True)
class Settings:
    """How one data set was run."""

    params: dict[str, Any]
    seeds: list[int]
    hardware: str
    code: str


def gather(records: list[Record]) -> list[Result]:
    """Return a result for each data set, method and metric of the finished runs."""
    values: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    params = {}
    for record in sorted(records, key=lambda record: record.run.seed):
        run = record.run
        if record.error or run.variant not in (MAIN, SCHEME):
            continue
        params[run.dataset] = run.params
        for key, value in record.summary.items():
            method, metric = key.split(".")
            # The keys `distance.*` only repeat the settings.
            if value is None or method == "distance":
                continue
            if run.variant == MAIN:
                values[run.dataset, method, metric].append(value)
            elif method == "robust":
                values[run.dataset, PAPER_SCHEME, metric].append(value)
    results = [_summarised(*names, found, params[names[0]]) for names, found in values.items()]
    order = [record.run.dataset for record in records]
    return sorted(results, key=lambda result: order.index(result.dataset))


def _summarised(
    dataset: str, method: str, metric: str, values: list[float], params: dict[str, Any]
) -> Result:
    theirs = published.values(dataset).get(metric, {})
    if theirs and published.why_not_comparable(metric, params):
        theirs = {}
    return Result(
        dataset,
        method,
        metric,
        mean=fmean(values),
        std=stdev(values) if len(values) > 1 else None,
        seeds=len(values),
        published=theirs.get("robust" if method == PAPER_SCHEME else method),
        by_seed=" ".join(f"{value:.5g}" for value in values),
    )


def settings_of(records: list[Record]) -> dict[str, Settings]:
    """Return the settings of each data set that has a main run."""
    found = {}
    mains = [record.run for record in records if record.run.variant == MAIN]
    for name in dict.fromkeys(run.dataset for run in mains):
        runs = [run for run in mains if run.dataset == name]
        params = {key: value for key, value in runs[0].params.items() if key != "seed"}
        for key in PATH_KEYS:
            if params[key]:  # The file goes into Git, so it does not say where a folder lay.
                params[key] = f"…/{Path(params[key]).name}"
        own = [record for record in records if record.run.dataset == name]
        hardware = "; ".join(dict.fromkeys(record.hardware for record in own if record.hardware))
        code = "; ".join(dict.fromkeys(record.code for record in own))
        found[name] = Settings(params, sorted(run.seed for run in runs), hardware or "none", code)
    return found


def as_json(settings: dict[str, Settings]) -> str:
    return json.dumps({name: asdict(each) for name, each in settings.items()}, indent=1) + "\n"


def as_csv(results: list[Result]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(Result._fields)
    for result in results:
        writer.writerow(f"{value:.5g}" if isinstance(value, float) else value for value in result)
    return text.getvalue()


def load_table(folder: Path) -> tuple[list[Result], dict[str, Settings]]:
    try:
        settings = {}
        for name, stored in json.loads((folder / SETTINGS).read_bytes()).items():
            settings[name] = Settings(**stored | {"params": upgraded(stored["params"])})
        with (folder / RESULTS).open(encoding="utf-8", newline="") as file:
            return [_parsed(row) for row in csv.DictReader(file)], settings
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RKMError(
            f"{folder} holds no table to add to ({error}). Write one without --keep first; "
            "--redraw does so from its runs."
        ) from error


def _parsed(row: dict[str, str]) -> Result:
    return Result(
        row["dataset"],
        row["method"],
        row["metric"],
        mean=float(row["mean"]),
        std=float(row["std"]) if row["std"] else None,
        seeds=int(row["seeds"]),
        published=float(row["published"]) if row["published"] else None,
        by_seed=row["by_seed"],
    )
