"""The options of `make paper`, and the runs of the pipeline that they ask for."""

import hashlib
import json
import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dvc.exceptions import DvcException
from dvc.utils.hydra import apply_overrides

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
    *("train.epochs=50", "reweight.epochs=50", "reweight.lr_decay=false", "reweight.rounds=1"),
    *("generate.sampler=gaussian", "generate.denoiser=projection"),
]
EVALUATION_OPTIONS = ("features", "samples", "draws")


@dataclass(frozen=True)
class Run:
    """One run of the pipeline."""

    dataset: str
    seed: int
    variant: str
    overrides: list[str]
    params: dict[str, Any]  # by dotted key, with the overrides and the preset filled in

    @property
    def label(self) -> str:
        suffix = "" if self.variant == MAIN else f"-{self.variant}"
        return f"{self.dataset}-{self.seed}{suffix}"

    @property
    def experiment(self) -> str:
        """The name of its DVC experiment."""
        digest = hashlib.sha256(json.dumps(self.params, sort_keys=True).encode()).hexdigest()
        return f"paper-{self.label}-{digest[:8]}"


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
) -> list[Run]:
    """Return the runs. All their parameters are validated here, so a mistake costs no training."""
    for override in overrides:
        key = override.partition("=")[0].lstrip("+~")
        if key in ("dataset", "seed"):
            raise RKMError(f"--set {override} would give every run one {key}. Use --{key}s.")
    pairs = [(name, seed) for name in dict.fromkeys(datasets) for seed in dict.fromkeys(seeds)]
    wanted = [(*pair, MAIN) for pair in pairs]
    if figures:
        digits = [name for name in ("mnist", "mnist_5k") if name in datasets]
        wanted.append(((digits or datasets)[0], seeds[0], PLANE))
    if scheme:
        wanted += [(*pair, SCHEME) for pair in pairs]
    runs, resolved = [], {}
    for dataset, seed, variant in wanted:
        changes = [f"dataset={dataset}", *overrides, *VARIANTS[variant]]
        # Resolving is slow, so it is done for the lowest seed only. If that is valid, all are.
        if (dataset, variant) not in resolved:
            resolved[dataset, variant] = _resolve([*changes, f"seed={min(seeds)}"])
        params = resolved[dataset, variant] | {"seed": seed}
        name = label if dataset == "folder" else dataset
        runs.append(Run(name, seed, variant, [*changes, f"seed={seed}"], params))
    return runs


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
