"""Never regenerate these files. They also pin the U-Net's wiring and the sampler."""

import json
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from rkm import Repairer, RobustGenRKM

FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORDED = json.loads((FIXTURES / "format3.json").read_text())


def test_the_stored_model_with_detail_gives_its_recorded_results(digits):
    model = RobustGenRKM.load(FIXTURES / "format3.safetensors")
    assert (model.detail, model.detail_steps) == (True, 100)
    assert_allclose(model.score_samples(digits[:4]), RECORDED["score_samples"], atol=0.01)
    assert_allclose(model.draw(model.codes_[:2], 7)[:, 3], RECORDED["draw"], atol=2e-3)


def test_the_stored_repairer_gives_its_recorded_results():
    repairer = Repairer.load(FIXTURES / "format3_repair.safetensors")
    assert (repairer.steps, repairer.n_sound_) == (150, 10)
    noise = np.random.RandomState(0).uniform(0.2, 0.8, (1, 20, 20, 3))
    assert_allclose(repairer.transform(noise)[0, 9, :6], RECORDED["repair"], atol=1e-3)
