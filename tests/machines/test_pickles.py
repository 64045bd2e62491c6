import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from rkm import machines
from tests.machines.test_contract import name, output

STORED = Path(__file__).parents[1] / "fixtures/machines1.pickle"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_machines_pickled_by_the_first_release_give_their_recorded_results():
    """Never regenerate this file: it stands for the machines that users have saved."""
    stored = pickle.loads(STORED.read_bytes())
    assert {name(model) for model, _ in stored["fitted"]} == set(machines.__all__)
    for model, recorded in stored["fitted"]:
        assert_allclose(output(model, stored["rows"]), recorded, atol=1e-8, err_msg=repr(model))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickles_that_hold_the_rarer_classes_give_their_recorded_results():
    """A linear decoder, a latent forecaster and a product of three views. Never regenerate them."""
    stored = pickle.loads((STORED.parent / "release2/machines_rare.pickle").read_bytes())
    for model, method, argument, recorded in stored:
        assert_allclose(getattr(model, method)(argument), recorded, atol=1e-8, err_msg=repr(model))
