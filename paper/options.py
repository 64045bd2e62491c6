"""The command line."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from paper import published
from paper.plan import PAPER_SCHEDULE
from stages.support.schema import Params

DATASETS = get_args(Params.model_fields["dataset"].annotation)
EVALUATION = ("features", "samples", "draws")


def parse_options(arguments: Sequence[str] | None) -> Namespace:
    """The options, with all that changes parameters gathered in `overrides`."""
    parser = ArgumentParser(
        "python -m paper",
        description="Run data sets × seeds as DVC experiments; write the tables and five figures.",
    )
    add = parser.add_argument
    add("--datasets", nargs="+", default=list(published.FID), help="default: the paper's six")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], help="default: 0 1 2")
    for name in EVALUATION:
        add(f"--{name}", help=f"evaluate.{name}; default: each data set's preset")
    add("--paper-schedule", action="store_true", help=" ".join(PAPER_SCHEDULE))
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="any parameter; repeatable")
    add("--no-scheme", action="store_true", help="leave out the runs with reweight.scheme=paper")
    add("--no-figures", action="store_true", help="leave out the figures, and Figure 1's run")
    add("--jobs", type=int, default=1, help="runs at a time; default: 1")
    add("--output", type=Path, default=Path("metrics/paper"), help="default: metrics/paper")
    add("--label", default="folder", help="the name under which the data set `folder` is shown")
    add("--keep", action="store_true", help="keep the table's other data sets, and their figures")
    add("--redraw", action="store_true", help="run nothing; draw again from OUTPUT/runs")
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        parser.error(f"--jobs {options.jobs} would run nothing. Give 1 or more.")
    if not options.label.isidentifier():
        parser.error(f"--label {options.label!r} must be made of letters, digits and _.")
    if options.label != "folder" and options.label in DATASETS:
        parser.error(f"--label {options.label} is another data set's name. Choose a new one.")
    options.overrides = [
        *(PAPER_SCHEDULE if options.paper_schedule else ()),
        *(f"evaluate.{name}={value}" for name in EVALUATION if (value := getattr(options, name))),
        *options.set,
    ]
    return options
