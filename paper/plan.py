"""The options of `make paper`, and the runs of the pipeline that they ask for."""

import hashlib
import json
import re
import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dvc.exceptions import DvcException
from dvc.utils.hydra import apply_overrides, get_hydra_sweeps
from hydra.errors import HydraException

from paper import published
from rkm.utils.errors import RKMError
from stages.support.params import InvalidParams, load_params
from stages.support.schema import DATASETS, Params

# Each data set and seed has a main run, and one with the paper's own scheme. One more run has two
# latent axes, for Figure 1.
MAIN, SCHEME, PLANE = "main", "scheme", "s2"
VARIANTS = {
    MAIN: [],
    SCHEME: ["reweight.scheme=paper", "~reweight.scheme_params"],
    PLANE: ["model.n_components=2"],
}
# The paper states no number of epochs. A public Gen-RKM demo has 100.
PAPER_SCHEDULE = [
    *("train.lr=1e-4", "train.batch_size=200", "train.ssim=0"),
    *("model.bias_spread=0", "gen_rkm.restore_mean=false", "gen_rkm.nested_dropout=0"),
    *("gen_rkm.isomap=0", "gen_rkm.rotate=false"),
    *("train.epochs=50", "reweight.epochs=50", "reweight.lr_decay=false", "reweight.rounds=1"),
    *("generate.sampler=gaussian", "generate.denoiser=projection"),
]
EVALUATION_OPTIONS = ("features", "samples", "draws")
PATH_KEYS = ("data.path", "data.test_path", "data.truth", "data.decisions", "contaminate.path")


@dataclass(frozen=True)
class Run:
    """One run of the pipeline."""

    dataset: str
    seed: int
    variant: str
    overrides: list[str]
    params: dict[str, Any]  # by dotted key, with the overrides and the preset filled in
    setting: str | None = None  # the name of its rows in the tables, if it was given one

    @property
    def label(self) -> str:
        suffix = "" if self.variant == MAIN else f"-{self.variant}"
        return f"{self.dataset}-{self.seed}{slug(self.setting)}{suffix}"

    @property
    def experiment(self) -> str:
        """The name of its DVC experiment."""
        digest = hashlib.sha256(json.dumps(self.params, sort_keys=True).encode()).hexdigest()
        return f"paper-{self.label}-{digest[:8]}"


def slug(setting: str | None) -> str:
    """Return what a setting adds to the name of a file or an experiment, where few marks may be."""
    if not setting:
        return ""
    words = re.sub("[^A-Za-z0-9]+", "_", setting)[-12:].strip("_")
    return f"-{words}_{hashlib.sha256(setting.encode()).hexdigest()[:4]}"


def public_path(path: str) -> str:
    """The tables go into Git, so they do not say where a folder lay."""
    return f"…/{Path(path).name}"


def parse_options(arguments: Sequence[str] | None) -> Namespace:
    """Return the options, with all those that change parameters gathered in `overrides`."""
    parser = ArgumentParser(
        "python -m paper",
        description="Run data sets × seeds as DVC experiments; write the tables and five figures.",
    )
    add = parser.add_argument
    add("--datasets", nargs="+", default=list(published.FID), help="default: the paper's six")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], help="default: 0 1 2")
    for name in EVALUATION_OPTIONS:
        add(f"--{name}", help=f"evaluate.{name}; default: each data set's preset")
    add("--paper-schedule", action="store_true", help=" ".join(PAPER_SCHEDULE))
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="any parameter; repeatable")
    add(
        "--compare",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="run each value; repeatable",
    )
    add("--name", help="the name of this setting in the tables; default: how it differs")
    add("--metrics", nargs="+", help="the columns of comparison.md, .csv and .tex")
    add("--no-scheme", action="store_true", help="leave out the runs with reweight.scheme=paper")
    add("--no-figures", action="store_true", help="leave out the figures, and Figure 1's run")
    add("--jobs", type=int, default=1, help="runs at a time; default: 1")
    add("--output", type=Path, default=Path("metrics/paper"), help="default: metrics/paper")
    add("--label", default="folder", help="the name under which the data set `folder` is shown")
    add("--keep", action="store_true", help="keep the table's other rows, and their figures")
    add("--redraw", action="store_true", help="run nothing; write the tables and figures again")
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        parser.error(f"--jobs {options.jobs} would run nothing. Give 1 or more.")
    if not options.label.isidentifier():
        parser.error(f"--label {options.label!r} must be made of letters, digits and _.")
    if options.label != "folder" and options.label in DATASETS:
        parser.error(f"--label {options.label} is another data set's name. Choose a new one.")
    if not (options.name or "").isprintable():
        parser.error(f"--name {options.name!r} must be one line of text.")
    options.overrides = list(PAPER_SCHEDULE) if options.paper_schedule else []
    for name in EVALUATION_OPTIONS:
        if getattr(options, name):
            options.overrides.append(f"evaluate.{name}={getattr(options, name)}")
    options.overrides += options.set
    return options


def plan(
    datasets: Sequence[str],
    seeds: Sequence[int],
    overrides: Sequence[str],
    scheme: bool = True,
    figures: bool = True,
    label: str = "folder",
    compared: Sequence[str] = (),
    name: str | None = None,
) -> list[Run]:
    """Return the runs. All their parameters are validated here, so a mistake costs no training."""
    for option, given in (("--set", overrides), ("--compare", compared)):
        for override in given:
            key = _key_of(override)
            if key in ("dataset", "seed"):
                raise RKMError(f"{option} {override} cannot choose the {key}. Use --{key}s.")
    settings = _settings(compared, name)
    cells = [
        (dataset, seed, setting)
        for dataset in dict.fromkeys(datasets)
        for seed in dict.fromkeys(seeds)
        for setting in settings
    ]
    wanted = [(*cell, MAIN) for cell in cells]
    if figures:
        digits = [each for each in ("mnist", "mnist_5k") if each in datasets]
        wanted.append(((digits or datasets)[0], seeds[0], next(iter(settings)), PLANE))
    # Whoever compares schemes has named all that they want.
    if scheme and not any(_key_of(each).startswith("reweight.scheme") for each in compared):
        wanted += [(*cell, SCHEME) for cell in cells]
    runs, resolved = [], {}
    for dataset, seed, setting, variant in wanted:
        changes = [f"dataset={dataset}", *overrides, *settings[setting], *VARIANTS[variant]]
        # Resolving is slow, so it is done for the lowest seed only. If that is valid, all are.
        if (dataset, setting, variant) not in resolved:
            resolved[dataset, setting, variant] = _resolve([*changes, f"seed={min(seeds)}"])
        params = resolved[dataset, setting, variant] | {"seed": seed}
        shown = label if dataset == "folder" else dataset
        runs.append(Run(shown, seed, variant, [*changes, f"seed={seed}"], params, setting))
    return runs


def _settings(compared: Sequence[str], name: str | None) -> dict[str | None, list[str]]:
    """Return the overrides of each combination of the compared values, under its name."""
    if not compared:
        return {name: []}
    try:
        combinations = [each["file"] for each in get_hydra_sweeps({"file": list(compared)})]
    except (DvcException, HydraException) as error:
        raise RKMError(
            f"--compare {' '.join(compared)} is not valid: {str(error).splitlines()[0]}\n"
            "Give a parameter and its values, as in reweight.scheme=profile,paper."
        ) from error
    settings: dict[str | None, list[str]] = {}
    for overrides in combinations:
        words = ", ".join(filter(None, [name, *map(_in_words, overrides)]))
        if words in settings:
            raise RKMError(
                f"--compare gives two settings the name {words}. "
                "Give each value once, and each folder its own name."
            )
        settings[words] = overrides
    return settings


def _key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _in_words(override: str) -> str:
    key, value = _key_of(override), override.partition("=")[2].strip("'\"")
    return f"{key}={public_path(value) if key in PATH_KEYS and value != 'null' else value}"


def _resolve(overrides: list[str]) -> dict[str, Any]:
    """Return the parameters that `dvc exp run` would give the stages with these overrides."""
    with TemporaryDirectory() as folder:
        path = Path(shutil.copy("params.yaml", folder))
        try:
            apply_overrides(path, overrides)
            return flattened(load_params(path))
        except (DvcException, RKMError) as error:
            faults = error.faults if isinstance(error, InvalidParams) else []
            cause = " ".join(faults) or str(error.__cause__ or error)
            raise RKMError(
                f"params.yaml with {' '.join(overrides)} is not valid: {cause}\n"
                "Change the options; docs/pipeline.md lists the parameters."
            ) from error


def flattened(params: Params) -> dict[str, Any]:
    """Return the parameters by dotted key, such as `train.lr`."""
    flat: dict[str, Any] = {}
    for name, value in params.model_dump(mode="json").items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": each for key, each in value.items()}
        else:
            flat[name] = value
    return flat
