"""Naming the settings of new runs, so that they join a table and replace only their own rows."""

from dataclasses import replace
from typing import Any

from paper.plan import MAIN
from paper.published import as_written
from paper.records import Record, differing_keys
from paper.results import Key, Table, public_params

DEFAULT_SCHEME = {"reweight.scheme": "profile", "reweight.scheme_params": {}}


def named(records: list[Record], earlier: Table) -> list[Record]:
    """Return the records, with a name for each setting that the user has not named."""
    names: dict[str, str] = {}
    for record in records:
        run = record.run
        if run.setting is None and run.variant == MAIN and run.dataset not in names:
            names[run.dataset] = _name_for(run.dataset, public_params(run.params), earlier)
    return [
        replace(record, run=replace(record.run, setting=names.get(record.run.dataset, "")))
        if record.run.setting is None
        else record
        for record in records
    ]


def joined(earlier: Table, new: Table) -> Table:
    """Add one table to another. A new setting replaces any with its name or its parameters."""
    settings = {}
    for key, old in earlier.settings.items():
        same = (
            other
            for other, each in new.settings.items()
            if other.dataset == key.dataset and not differing_keys(each.params, old.params)
        )
        settings[key if key in new.settings else next(same, key)] = old
    results = [r for r in earlier.results if r.key in settings and r.key not in new.settings]
    settings |= new.settings
    datasets = [key.dataset for key in settings]
    order = sorted(settings, key=lambda key: datasets.index(key.dataset))
    return Table(results + new.results, {key: settings[key] for key in order})


def _name_for(dataset: str, params: dict[str, Any], earlier: Table) -> str:
    """Reuse the name of an equal setting, or else say how this differs from the data set's first.

    A data set's first setting needs no name, unless it has another scheme than the default.
    """
    others = {
        k.setting: each.params for k, each in earlier.settings.items() if k.dataset == dataset
    }
    for name, other in others.items():
        if not differing_keys(params, other):
            return name
    first = next(iter(others.values()), params | DEFAULT_SCHEME)
    name = ", ".join(_spelt(key, params[key]) for key in differing_keys(params, first))
    while Key(dataset, name) in earlier.settings:
        name += ", again"
    return name


def _spelt(key: str, value: Any) -> str:
    if isinstance(value, dict) and value:
        return ", ".join(f"{key}.{name}={each}" for name, each in sorted(value.items()))
    return f"{key}={as_written(value)}"
