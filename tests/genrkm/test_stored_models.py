"""Never regenerate these fixtures: they stand for the models that users have saved."""

import json
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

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


def test_format_4_keeps_its_moved_cut_and_bit_depth():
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
