"""Means and deviations over the seeds, each with the published value where that is comparable."""

from collections import defaultdict
from statistics import fmean, stdev
from typing import NamedTuple

from paper import published
from paper.plan import MAIN, SCHEME
from paper.records import Record

PAPER_SCHEME = "robust_paper_scheme"


class Result(NamedTuple):
    dataset: str
    method: str
    metric: str
    mean: float
    std: float | None
    seeds: int
    published: float | None
    by_seed: str  # the values, parted by spaces


def gather(records: list[Record]) -> list[Result]:
    values: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    params = {}
    for record in sorted(records, key=lambda record: record.cell.seed):
        cell = record.cell
        if record.error or cell.variant not in (MAIN, SCHEME):
            continue
        params[cell.dataset] = cell.params
        for key, value in record.summary.items():
            method, metric = key.split(".")
            if method == "distance":  # how it was measured, which the settings say
                continue
            if value is not None and (cell.variant == MAIN or method == "robust"):
                column = method if cell.variant == MAIN else PAPER_SCHEME
                values[cell.dataset, column, metric].append(value)
    results = []
    for (dataset, method, metric), found in values.items():
        theirs = published.values(dataset).get(metric, {})
        comparable = theirs and not published.obstacle(metric, params[dataset])
        beside = theirs.get("robust" if method == PAPER_SCHEME else method) if comparable else None
        spread = stdev(found) if len(found) > 1 else None
        each = " ".join(f"{value:.5g}" for value in found)
        row = fmean(found), spread, len(found), beside, each
        results.append(Result(dataset, method, metric, *row))
    order = [record.cell.dataset for record in records]
    return sorted(results, key=lambda result: order.index(result.dataset))
