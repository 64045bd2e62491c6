import numpy as np
import pytest

from benchmarks import family
from benchmarks.machines.datasets import Part
from benchmarks.neural import digits, scaling, transformer


def test_a_tenth_of_the_labels_are_swapped_and_the_mask_names_them():
    labels = np.arange(500) % 10
    swapped, mask = digits.swap_labels(labels, 0)
    assert mask.sum() == 50
    assert np.array_equal(mask, swapped != labels)


def test_the_exponent_of_a_quadratic_cost_is_two():
    assert scaling.exponent([3 * length**2 for length in scaling.LENGTHS]) == pytest.approx(2)


def test_the_two_transformers_have_about_as_many_parameters(monkeypatch):
    monkeypatch.setattr(transformer, "STEPS", 2)
    part = Part(np.random.default_rng(0).random((10, 784)), np.arange(10))
    ours, peer = (
        transformer.train_and_test(part, part, form, 0.01, 0).parameters
        for form in ("data-dependent", "softmax")
    )
    assert ours == pytest.approx(peer, rel=0.05)


@pytest.mark.parametrize(("auc", "weighted", "status"), [(1, 1, 0), (0.94, 1, 1), (1, 0.9, 1)])
def test_a_missed_mark_fails_the_run(auc, weighted, status, monkeypatch):
    found = digits.Swapped(auc, 1, 1, weighted, 0.9)
    monkeypatch.delenv("RKM_DATA", raising=False)
    monkeypatch.setattr(digits, "mnist", lambda seed: (None, None))
    monkeypatch.setattr(digits, "with_swapped_labels", lambda *_: found)
    assert family.main(["--only", "swapped"]) == status
