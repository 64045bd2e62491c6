import numpy as np
import pytest

from rkm import Scanner
from rkm.scan import fitting
from tests.genrkm.test_exposure import STEP, stored, washers
from tests.photos import crops


@pytest.fixture
def drift_counts(monkeypatch):
    """How many drifted images each scan learnt from. Few lessons keep the scans quick."""
    counts, drift_shifts = [], fitting.drift_shifts

    def counting(*arguments):
        shifts = drift_shifts(*arguments)
        counts.append(len(shifts))
        return shifts

    monkeypatch.setattr(fitting, "drift_shifts", counting)
    monkeypatch.setattr(fitting, "LESSONS", 3)
    monkeypatch.setattr(fitting, "HARMLESS_LESSONS", 4)
    return counts


def test_a_fixed_camera_s_drift_is_no_damage_and_noise_is(tiny_backbone, drift_counts):
    images = washers(150, STEP[:60], noise=3, ground=128, side=48)
    images[:3] += np.random.default_rng(0).normal(0, 25, images[:3].shape)
    flagged = Scanner("damaged", backbone=tiny_backbone).fit(stored(images)).outlier_mask_
    assert drift_counts == [64]
    assert flagged[:3].all()
    assert flagged[3:].mean() <= 0.1


def test_photographs_of_one_size_learn_no_drift(tiny_backbone, drift_counts):
    Scanner("damaged", backbone=tiny_backbone).fit(crops(24, 32))
    assert drift_counts == [0]
