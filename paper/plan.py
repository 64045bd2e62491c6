"""Which runs the table needs, and with which parameters."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dvc.exceptions import DvcException
from dvc.utils.hydra import apply_overrides

from rkm.utils.errors import RKMError
from stages.support.params import InvalidParams, load_params
from stages.support.schema import Params

MAIN, SCHEME, PLANE = "main", "scheme", "s2"
VARIANTS = {MAIN: [], SCHEME: ["reweight.scheme=paper"], PLANE: ["model.n_components=2"]}
# The paper states no number of epochs; 100 is that of a public Gen-RKM demo.
PAPER_SCHEDULE = [
    *("train.lr=1e-4", "train.batch_size=200", "train.ssim=0"),
    *("model.bias_spread=0", "gen_rkm.restore_mean=false", "gen_rkm.nested_dropout=0"),
    *("train.epochs=50", "reweight.epochs=50", "reweight.lr_decay=false", "reweight.rounds=1"),
    *("generate.sampler=gaussian", "generate.denoiser=projection"),
]


@dataclass(frozen=True)
class Cell:
    """One run of the pipeline."""

    dataset: str
    seed: int
    variant: str
    overrides: list[str]
    params: dict[str, Any]  # with the overrides and the preset filled in, by dotted key

    @property
    def label(self) -> str:
        return f"{self.dataset}-{self.seed}" + ("" if self.variant == MAIN else f"-{self.variant}")

    @property
    def experiment(self) -> str:
        digest = hashlib.sha256(json.dumps(self.params, sort_keys=True).encode()).hexdigest()
        return f"paper-{self.label}-{digest[:8]}"


def plan(
    datasets: Sequence[str],
    seeds: Sequence[int],
    overrides: Sequence[str],
    scheme: bool = True,
    figures: bool = True,
    label: str = "folder",
) -> list[Cell]:
    """Every cell's parameters are checked here, so a slip costs no training."""
    for override in overrides:
        if (key := override.partition("=")[0].lstrip("+~")) in ("dataset", "seed"):
            raise RKMError(f"--set {override} would give every run one {key}. Use --{key}s.")
    pairs = [(name, seed) for name in dict.fromkeys(datasets) for seed in dict.fromkeys(seeds)]
    wanted = [(*pair, MAIN) for pair in pairs]
    if figures:
        digits = [name for name in ("mnist", "mnist_5k") if name in datasets]
        wanted.append(([*digits, *datasets][0], seeds[0], PLANE))
    if scheme:
        wanted += [(*pair, SCHEME) for pair in pairs]
    cells, resolved = [], {}
    for dataset, seed, variant in wanted:
        changes = [f"dataset={dataset}", *overrides, *VARIANTS[variant]]
        if (dataset, variant) not in resolved:  # slow, and if the least seed is valid, all are
            resolved[dataset, variant] = _resolve([*changes, f"seed={min(seeds)}"])
        params = resolved[dataset, variant] | {"seed": seed}
        name = label if dataset == "folder" else dataset
        cells.append(Cell(name, seed, variant, [*changes, f"seed={seed}"], params))
    return cells


def _resolve(overrides: list[str]) -> dict[str, Any]:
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
    """By dotted key."""
    flat: dict[str, Any] = {}
    for name, value in params.model_dump(mode="json").items():
        flat |= (
            {f"{name}.{k}": v for k, v in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
    return flat
