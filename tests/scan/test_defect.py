import numpy as np
import pytest
from scipy.spatial.distance import cdist

from rkm.scan.checks import defect
from rkm.scan.checks.base import NONE, Features, FitData, unit
from rkm.scan.checks.defect import Defect


def judged(patches):
    features = Features(np.arange(len(patches), dtype=np.uint64), NONE, NONE)
    check = Defect.fit(FitData(features, NONE, patches=patches))
    heat = np.array(list(map(check.heat, features.keys, patches)))
    return check, heat, check.judge(features._replace(heat=heat))


@pytest.fixture
def parts():
    rng = np.random.default_rng(0)
    return unit(rng.normal(size=(81, 12))) + rng.normal(0, 0.05, (40, 81, 12))


def test_heat_is_the_distance_to_the_nearest_patches_of_other_sound_images(parts):
    check, heat, _ = judged(parts)
    own, *others = np.unique(check.owners).astype(int)
    assert len(others) + 1 == defect.TRUSTED * len(parts)
    distances = np.array([cdist(parts[own], parts[other]).min(1) for other in others]).T
    assert heat[own] == pytest.approx(np.sort(distances)[:, : defect.NEAREST].mean(1), abs=1e-3)


def test_a_fault_that_several_parts_share_is_found_and_placed(parts):
    parts.reshape(40, 9, 9, 12)[:4, :2, -2:] = (np.arange(12) - 6) / 12
    _, _, (scores, reasons, _) = judged(parts)
    assert (scores > 1).tolist() == [True] * 4 + [False] * 36
    assert set(reasons[:4]) == {"a local defect at the top right"}
