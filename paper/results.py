"""Means and deviations over the seeds, and the two files in which a table's folder keeps them.

Those files are kept in Git, so that later runs can add data sets and settings to the table.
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
from paper.plan import MAIN, PATH_KEYS, SCHEME, Run, public_path
from paper.records import Record, upgraded
from rkm.io.tables import as_text, from_text
from rkm.utils.errors import RKMError

RESULTS, SETTINGS = "table.csv", "settings.json"
PAPER_SCHEME = "robust_paper_scheme"  # The robust method has this name in the runs of SCHEME.


class Key(NamedTuple):
    """A data set in one setting. The setting's name is empty if it has none."""

    dataset: str
    setting: str

    @classmethod
    def of(cls, run: Run) -> "Key":
        return cls(run.dataset, run.setting or "")

    def __str__(self) -> str:
        return f"{self.dataset}: {self.setting}" if self.setting else self.dataset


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
    setting: str

    @property
    def key(self) -> Key:
        return Key(self.dataset, self.setting)


@dataclass(frozen=True)
class Settings:
    """How one data set was run in one setting."""

    params: dict[str, Any]
    seeds: list[int]
    hardware: str
    code: str


class Table(NamedTuple):
    results: list[Result]
    settings: dict[Key, Settings]  # Those of one data set follow each other.


def gather(records: list[Record]) -> list[Result]:
    """Return a result for each data set, setting, method and metric of the finished runs."""
    values: dict[tuple[Key, str, str], list[float]] = defaultdict(list)
    params = {}
    for record in sorted(records, key=lambda record: record.run.seed):
        run = record.run
        if record.error or run.variant not in (MAIN, SCHEME):
            continue
        params[Key.of(run)] = run.params
        for key, value in record.summary.items():
            method, metric = key.split(".")
            # The keys `distance.*` only repeat the settings.
            if value is None or method == "distance":
                continue
            if run.variant == MAIN:
                values[Key.of(run), method, metric].append(value)
            elif method == "robust":
                values[Key.of(run), PAPER_SCHEME, metric].append(value)
    results = [_summarised(*names, found, params[names[0]]) for names, found in values.items()]
    order = [Key.of(record.run) for record in records]
    return sorted(results, key=lambda result: order.index(result.key))


def _summarised(
    key: Key, method: str, metric: str, values: list[float], params: dict[str, Any]
) -> Result:
    theirs = published.values(key.dataset).get(metric, {})
    if theirs and published.why_not_comparable(metric, params):
        theirs = {}
    return Result(
        key.dataset,
        method,
        metric,
        mean=fmean(values),
        std=stdev(values) if len(values) > 1 else None,
        seeds=len(values),
        published=theirs.get("robust" if method == PAPER_SCHEME else method),
        by_seed=" ".join(f"{value:.5g}" for value in values),
        setting=key.setting,
    )


def settings_of(records: list[Record]) -> dict[Key, Settings]:
    """Return how each data set was run in each setting that has a main run."""
    found = {}
    mains = [record.run for record in records if record.run.variant == MAIN]
    for key in dict.fromkeys(map(Key.of, mains)):
        runs = [run for run in mains if Key.of(run) == key]
        own = [record for record in records if Key.of(record.run) == key]
        hardware = "; ".join(dict.fromkeys(record.hardware for record in own if record.hardware))
        code = "; ".join(dict.fromkeys(record.code for record in own))
        seeds = sorted(run.seed for run in runs)
        found[key] = Settings(public_params(runs[0].params), seeds, hardware or "none", code)
    return found


def table_of(records: list[Record]) -> Table:
    return Table(gather(records), settings_of(records))


def public_params(params: dict[str, Any]) -> dict[str, Any]:
    """Return a run's parameters as the table keeps them: without its seed and its paths."""
    paths = {key: public_path(params[key]) for key in PATH_KEYS if params[key]}
    return {key: value for key, value in params.items() if key != "seed"} | paths


def as_json(settings: dict[Key, Settings]) -> str:
    return json.dumps({str(key): asdict(each) for key, each in settings.items()}, indent=1) + "\n"


def as_csv(results: list[Result]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(Result._fields)
    for result in results:
        # A list of values may start with a minus, and so look like a formula too.
        cells = result._replace(setting=as_text(result.setting), by_seed=as_text(result.by_seed))
        writer.writerow(f"{value:.5g}" if isinstance(value, float) else value for value in cells)
    return text.getvalue()


def load_table(folder: Path) -> Table:
    try:
        settings = {}
        for name, stored in json.loads((folder / SETTINGS).read_bytes()).items():
            dataset, _, setting = name.partition(": ")
            settings[Key(dataset, setting)] = Settings(
                **stored | {"params": upgraded(stored["params"])}
            )
        with (folder / RESULTS).open(encoding="utf-8", newline="") as file:
            return Table([_parsed(row) for row in csv.DictReader(file)], settings)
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
        by_seed=from_text(row["by_seed"]),
        setting=from_text(row.get("setting", "")),
    )
