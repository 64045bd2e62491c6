"""Never regenerate these fixtures: they stand for the models that users have saved."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits

from rkm import MultiViewGenRKM, Repairer, RobustGenRKM
from rkm.genrkm.models.inference import encode
from rkm.genrkm.trained import load_trained
from rkm.utils.errors import RKMError
from tests.genrkm.release1 import answers, images, own_networks

FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORDED = json.loads((FIXTURES / "release1/answers.json").read_bytes())
LOADERS = {
    "release1/colour": RobustGenRKM.load,
    "format2": RobustGenRKM.load,
    "format3": RobustGenRKM.load,
    "format3_repair": Repairer.load,
    "format4": RobustGenRKM.load,
    "format7": RobustGenRKM.load,
    "multiview1": MultiViewGenRKM.load,
}


@pytest.mark.parametrize("name", sorted(RECORDED.keys() - {"vae"}))
def test_each_kind_of_model_gives_its_recorded_answers_and_does_so_saved_anew(name, tmp_path):
    networks = own_networks() if name == "own_networks" else {}
    stored = RobustGenRKM.load(FIXTURES / f"release1/{name}.safetensors", **networks)
    stored.save(tmp_path / "anew")
    for model in (stored, RobustGenRKM.load(tmp_path / "anew", **networks)):
        assert model.bit_depth_ == 16
        for key, answer in answers(model).items():
            tolerance = 1e-2 if key == "scores" else 1e-4
            assert_allclose(answer, RECORDED[name][key], 1e-3, tolerance, err_msg=key)


def test_the_stored_model_of_format_1_gives_its_recorded_results(digits):
    model = RobustGenRKM.load(FIXTURES / "format1.safetensors")
    recorded = json.loads((FIXTURES / "format1.json").read_text())
    images = np.vstack([digits[:3], 255 - digits[:3]])
    assert_allclose(model.score_samples(images), recorded["score_samples"], atol=0.01)
    assert list(model.predict(images)) == [1, 1, 1, -1, -1, -1]
    codes = model.transform(images)
    assert_allclose(codes, recorded["transform"], atol=1e-4)
    assert_allclose(model.inverse_transform(codes)[:, 4, :, 0], recorded["middle_rows"], atol=1e-3)
    assert model.sample(2).shape == model.denoise(images[:2]).shape == (2, 8, 8, 1)


@pytest.mark.parametrize("name", ["format1_colour", "format1_stiefel"])
def test_stored_colour_models_give_their_recorded_results(digits, name):
    """Only the second has a template of edges."""
    model = RobustGenRKM.load(FIXTURES / f"{name}.safetensors")
    recorded = json.loads((FIXTURES / f"{name}.json").read_text())
    tinted = (digits[:2].numpy() * [1, 0.5, 0.25]).astype(np.uint8)
    images = np.vstack([tinted, 255 - tinted])
    assert_allclose(model.score_samples(images), recorded["score_samples"], atol=0.01)
    assert model.explain(images) == recorded["explain"]
    drawn = model.inverse_transform(model.transform(images))
    assert_allclose(drawn[:, 4, 4], recorded["middle_pixels"], atol=1e-3)


def test_the_stored_model_with_detail_gives_its_recorded_results(digits):
    """The file also pins the U-Net's wiring and the sampler."""
    recorded = json.loads((FIXTURES / "format3.json").read_text())
    model = RobustGenRKM.load(FIXTURES / "format3.safetensors")
    assert (model.detail, model.detail_steps) == (True, 100)
    assert_allclose(model.score_samples(digits[:4]), recorded["score_samples"], atol=0.01)
    assert_allclose(model.draw(model.codes_[:2], 7)[:, 3], recorded["draw"], atol=2e-3)


def test_the_stored_model_with_its_own_codes_gives_its_recorded_results():
    """The file also pins the fingerprints' projection, by which its training images are known."""
    model, trained_on = (
        RobustGenRKM.load(FIXTURES / "format7.safetensors"),
        load_digits().images[:120] / 16,
    )
    drawn = {
        "draw": model.draw(model.codes_[:2], 7),
        "of a class": model.sample(2, 0, label=1),
        "path": model.interpolate(trained_on[:2], 3),
    }
    for key, recorded in json.loads((FIXTURES / "format7.json").read_text()).items():
        assert_allclose(drawn[key][:, 3], recorded, atol=5e-3, err_msg=key)
    levels = torch.from_numpy(np.rint(255 * trained_on[model.weights_ == 1, ..., None])).byte()
    assert model._generator.detail.check.flags(levels).all()


def test_the_stored_repairer_gives_its_recorded_results():
    recorded = json.loads((FIXTURES / "format3.json").read_text())
    repairer = Repairer.load(FIXTURES / "format3_repair.safetensors")
    assert (repairer.steps, repairer.n_sound_) == (150, 10)
    noise = np.random.RandomState(0).uniform(0.2, 0.8, (1, 20, 20, 3))
    assert_allclose(repairer.transform(noise)[0, 9, :6], recorded["repair"], atol=1e-3)


def test_format_4_keeps_its_moved_threshold_and_bit_depth():
    model = RobustGenRKM.load(FIXTURES / "format4.safetensors")
    assert (model.offset_, model.bit_depth_) == (-0.5, 12)
    for key, recorded in json.loads((FIXTURES / "format4.json").read_bytes()).items():
        assert_allclose(answers(model)[key], recorded, 1e-3, 1e-2, err_msg=key)


def test_a_baseline_gives_its_recorded_codes():
    model = load_trained(FIXTURES / "release1/vae.safetensors")[0].model
    codes = encode(model, torch.from_numpy(images(3, slice(500, 511))))
    assert_allclose(codes, RECORDED["vae"]["codes"], atol=1e-4)


@pytest.mark.parametrize("name", LOADERS)
@given(st.data())
def test_a_mutated_file_opens_or_is_refused_in_one_line(tmp_path_factory, name, data):
    path = tmp_path_factory.mktemp("mutated") / "model"
    LOADERS[name](FIXTURES / f"{name}.safetensors").save(path)
    whole = path.read_bytes()
    header = 8 + int.from_bytes(whole[:8], "little")
    start = data.draw(st.integers(0, header) | st.integers(0, len(whole)))
    stop = start + data.draw(st.sampled_from([0, 1, 1, 3, len(whole)]))
    put = data.draw(st.binary(max_size=3) | st.sampled_from([b"0", b"9", b"I", b'"', b"null"]))
    path.write_bytes(whole[:start] + put + whole[stop:])
    try:
        opened = LOADERS[name](path)
    except RKMError as error:
        refusal = str(error)
    else:
        opened.save(path)
        assert path.read_bytes() == whole
        return
    assert refusal.startswith(str(path))
    assert "\n" not in refusal
