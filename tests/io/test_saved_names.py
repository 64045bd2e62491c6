from pathlib import Path

import pytest
from safetensors import safe_open

from rkm import MultiViewGenRKM, RobustGenRKM

FIXTURES = Path(__file__).parents[2] / "tests/fixtures"


def layout(path):
    with safe_open(path, "pt") as file:
        return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118


@pytest.mark.parametrize("name", ["format1", "format1_colour", "format1_stiefel", "multiview1"])
def test_a_stored_model_is_saved_again_under_the_names_that_it_came_with(name, tmp_path):
    stored = FIXTURES / f"{name}.safetensors"
    kind = MultiViewGenRKM if name.startswith("multiview") else RobustGenRKM
    kind.load(stored).save(tmp_path / "again")
    again = layout(tmp_path / "again")
    again.pop("detector/counts", None)  # which rkm/legacy/ fills in
    assert again == layout(stored)


def test_a_new_detector_has_the_names_of_a_stored_one(fitted, tmp_path):
    fitted.save(tmp_path / "new")
    assert layout(tmp_path / "new").keys() == {
        *layout(FIXTURES / "format1.safetensors"),
        "detector/counts",
    }
