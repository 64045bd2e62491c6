"""The paper's recipe is the paper's, and the ablation ends at our defaults."""

from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from numpy.testing import assert_allclose

from benchmarks.recipe import cases
from benchmarks.recipe.cases import Case
from benchmarks.recipe.experiments import Recipe, changes
from benchmarks.recipe.runs import Runs, Training, mcd_weights
from benchmarks.speed.contenders import Literal
from rkm.experiments.datasets.published import mnist_5k
from rkm.io.pixels import to_float


@pytest.fixture(scope="module")
def case_of():
    split = mnist_5k()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cases, "_images", lambda _: (split.train[:200], split.test[:50]))
        yield lambda clipped: Case.of("mnist", clipped, 0)


def test_the_two_readings_of_the_noise_differ_only_in_clipping(case_of):
    clipped, unclipped = case_of(True), case_of(False)
    assert clipped.outliers.mean() == 0.2
    assert_allclose(unclipped.train.clamp(0, 255), clipped.train, atol=0.501)
    added = (unclipped.train - torch.tensor(cases._images("mnist")[0])) / 255
    assert added[~clipped.outliers].abs().max() == 0
    assert_allclose([added[clipped.outliers].mean(), added[clipped.outliers].std()], 0.5, atol=0.01)


def test_flags_are_measured_against_the_noisy_images(case_of):
    case = case_of(True)
    flagged = np.zeros(200, bool)
    flagged[np.flatnonzero(case.outliers)[:10]] = flagged[np.flatnonzero(~case.outliers)[:16]] = (
        True
    )
    assert case.detection(flagged) == {"recall": 0.25, "false_flags": 0.1}


def test_the_gradient_is_that_of_the_float64_recipe_with_an_svd(case_of):
    case = case_of(True)
    images, model = case.train[:40], Training().new_model(case)
    peer = Literal(images, torch.device("cpu"))
    with torch.no_grad():
        for theirs, ours in zip(peer.networks.parameters(), model.parameters(), strict=True):
            theirs.copy_(ours)
    peer.step(images)
    model.loss(to_float(images), torch.ones(40), None)["loss"].backward()
    for theirs, ours in zip(peer.networks.parameters(), model.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() <= 1e-3 * theirs.grad.norm() + 1e-7


def test_a_continued_run_is_the_same_as_a_whole_one(case_of, tmp_path):
    (tmp_path / "whole").mkdir()
    runs = Runs(case_of(False), Training(), tmp_path)
    runs.unweighted(1)
    whole = replace(runs, folder=tmp_path / "whole").unweighted(3)
    assert torch.equal(runs.unweighted(3).codes, whole.codes)


def test_fine_tuning_keeps_the_weights_of_the_mcd_and_the_total_epochs(case_of, tmp_path):
    case = case_of(False)
    runs = Runs(case, Training(), tmp_path)
    trained = Recipe(total=3, before=1).train(case, tmp_path)
    assert torch.equal(trained.weights, mcd_weights(runs.unweighted(1).model, case))
    assert_allclose(np.unique(trained.weights), [1e-4, 1])
    assert len(trained.history) == 3


def test_each_row_of_the_ablation_changes_one_thing_and_the_last_has_the_defaults():
    recipes = [recipe for _, recipe in changes(Recipe(300, 100))]
    settings = [vars(each) | asdict(each.training) | {"training": None} for each in recipes]
    changed = [{key for key in old if old[key] != new[key]} for old, new in pairwise(settings)]
    assert changed[0] == {"lr", "batch_size", "total", "before"}
    assert all(len(keys) == 1 for keys in changed[1:])

    params = yaml.safe_load((Path(__file__).parents[2] / "params.yaml").read_bytes())
    preset, last = params["presets"]["mnist"], settings[-1]
    assert (last | {"epochs": last["before"]}).items() >= (
        preset["train"] | params["generate"]
    ).items()
    assert last["total"] - last["before"] == preset["reweight"]["epochs"]
