"""The experiments. Each yields the rows of its table for one data set and seed."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks.recipe.cases import Case
from benchmarks.recipe.runs import Runs, Training, Weigh, mcd_weights, profile_weights
from rkm.genrkm.trained import Trained

CHECKED_EPOCHS = (1, 2, 5, 10, 20, 50, 100, 150, 200, 300, 400, 500, 600)
LATE = 100  # A public demo of Gen-RKM trains for this many epochs.
TRAINING_CHANGES: dict[str, dict[str, Any]] = {
    "schedule": {"lr": 2e-3, "batch_size": 50},
    "constant_eigenvectors": {"literal_loss": False},
    "start_at_mean": {"start_at_mean": True},
    "ssim": {"ssim": 0.1},
}
LATER_CHANGES: dict[str, dict[str, Any]] = {
    "profile": {"weigh": profile_weights},
    "rounds": {"in_rounds": True},
    "mixture": {"sampler": "mixture"},
    "search": {"denoiser": "search"},
}

Row = dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    """All the choices between the images and the results. The defaults are the paper's."""

    total: int  # the epochs in all
    before: int = 0  # the epochs before the images are first weighed
    training: Training = field(default_factory=Training)
    weigh: Weigh | None = mcd_weights
    in_rounds: bool = False
    sampler: str = "gaussian"
    denoiser: str = "projection"

    def train(self, case: Case, folder: Path) -> Trained:
        runs = Runs(case, self.training, folder)
        if self.weigh is None:
            return runs.unweighted(self.total)
        if self.in_rounds:
            return runs.in_rounds(self.before, self.total)
        return runs.reweighted(self.weigh, self.before, self.total)

    def measure(self, case: Case, folder: Path) -> Row:
        trained = self.train(case, folder)
        row = {
            "clipped": case.clipped,
            "before": self.before,
            "epochs": self.total,
            "fd": case.distance(trained, self.sampler),
            "denoising_mae": case.denoising_error(trained, self.denoiser),
            "held_out_mse": case.held_out_error(trained.model),
        }
        return row | (case.detection(~trained.retained.numpy()) if self.weigh else {})


def recall(dataset: str, seed: int, total: int, folder: Path) -> Iterator[Row]:
    """Apply the MCD to the unweighted model, after more and more epochs."""
    for clipped in (True, False):
        case = Case.of(dataset, clipped, seed)
        for epochs in (each for each in CHECKED_EPOCHS if each <= total):
            model = Runs(case, Training(), folder).unweighted(epochs).model
            row = {"clipped": clipped, "epochs": epochs, "held_out_mse": case.held_out_error(model)}
            yield row | case.detection(mcd_weights(model, case).numpy() < 1)


def readings(dataset: str, seed: int, total: int, folder: Path) -> Iterator[Row]:
    """Compare no weights with the MCD's, under a reading that defeats it and one that suits it."""
    for clipped, before in ((True, min(LATE, total // 2)), (False, 1)):
        case = Case.of(dataset, clipped, seed)
        yield {"method": "gen_rkm"} | Recipe(total, weigh=None).measure(case, folder)
        yield {"method": "robust"} | Recipe(total, before).measure(case, folder)


def vaes(dataset: str, seed: int, total: int, folder: Path) -> Iterator[Row]:
    """Train the VAEs on clipped images only, since their likelihood has no maximum otherwise."""
    case = Case.of(dataset, True, seed)
    for method, beta in (("vae", 1), ("beta_vae", 3)):
        recipe = Recipe(total, training=Training("vae", beta), weigh=None)
        yield {"method": method} | recipe.measure(case, folder)


def ablation(dataset: str, seed: int, total: int, folder: Path) -> Iterator[Row]:
    """Go from the paper's recipe to our defaults. Each change is kept in the rows after it."""
    case = Case.of(dataset, True, seed)
    for change, recipe in changes(Recipe(total, min(LATE, total // 2))):
        yield {"change": change} | recipe.measure(case, folder)


def changes(recipe: Recipe) -> Iterator[tuple[str, Recipe]]:
    """Yield the paper's recipe, and then the name of each change with the recipe after it."""
    yield "paper", recipe
    recipe = replace(recipe, total=30, before=5)
    for change, values in TRAINING_CHANGES.items():
        recipe = replace(recipe, training=replace(recipe.training, **values))
        yield change, recipe
    for change, values in LATER_CHANGES.items():
        recipe = replace(recipe, **values)
        yield change, recipe


EXPERIMENTS = {each.__name__: each for each in (recall, readings, vaes, ablation)}
