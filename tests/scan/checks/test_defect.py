import numpy as np
import pytest
from scipy.spatial.distance import cdist

from rkm.scan.checks.base import unit
from rkm.scan.checks.defect import SETTINGS, Defect


def fitted(patches):
    keys = np.arange(len(patches), dtype=np.uint64)
    check = Defect.from_patches(patches, keys)
    return check, np.array(list(map(check.distances, keys, patches)))


@pytest.fixture
def parts():
    rng = np.random.default_rng(0)
    return unit(rng.normal(size=(81, 12))) + rng.normal(0, 0.05, (40, 81, 12))


def test_the_distance_is_to_the_nearest_patches_of_other_clean_images(parts):
    check, found = fitted(parts)
    own, *others = np.unique(check.bank_keys).astype(int)
    assert len(others) + 1 == SETTINGS.inlier_share * len(parts)
    distances = np.array([cdist(parts[own], parts[other]).min(1) for other in others]).T
    expected = np.sort(distances)[:, : SETTINGS.n_neighbours].mean(1)
    assert found[own] == pytest.approx(expected, abs=1e-3)


def test_a_fault_that_several_parts_share_is_found_and_placed(parts):
    parts.reshape(40, 9, 9, 12)[:4, :2, -2:] = (np.arange(12) - 6) / 12
    check, distances = fitted(parts)
    scores, reasons, *_ = check.score_distances(distances)
    assert (scores > 1).tolist() == [True] * 4 + [False] * 36
    assert set(reasons[:4]) == {"a local defect at the top right"}
