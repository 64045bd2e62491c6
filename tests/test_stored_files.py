"""What users have stored opens and answers as it did. Never regenerate these fixtures."""

import json
import pickle
import re
import shutil

import pytest
import torch
from click.testing import CliRunner
from numpy.testing import assert_allclose

from rkm import MultiViewGenRKM, PrimalAttention, Repairer, RobustGenRKM, machines
from rkm.cli import main
from rkm.utils.errors import RKMError
from tests import release2
from tests.release2 import BACKBONE, FOLDER

RECORDED = json.loads((FOLDER / "answers.json").read_bytes())
for later in ("format5", "format6"):
    RECORDED[later] = json.loads((FOLDER.parent / f"{later}.json").read_bytes())


def assert_as_recorded(answers, name):
    assert answers.keys() == RECORDED[name].keys()
    for key, answer in answers.items():
        tolerance = 2e-2 if key in ("scores", "denoised") else 1e-3
        assert_allclose(answer, RECORDED[name][key], 1e-3, tolerance, err_msg=key)


def as_stored_and_saved_again(estimator_class, name, folder):
    stored = estimator_class.load(FOLDER / f"{name}.safetensors")
    stored.save(folder / "again")
    return stored, estimator_class.load(folder / "again")


@pytest.mark.parametrize("name", ["format1", "format3", "format4"])
def test_a_model(name, tmp_path):
    for model in as_stored_and_saved_again(RobustGenRKM, name, tmp_path):
        assert_as_recorded(release2.ask_model(model, release2.digits(slice(500, 511))), name)


def test_a_model_that_used_the_scan(tmp_path):
    resized, paths = release2.colour_images(8)
    for model in as_stored_and_saved_again(RobustGenRKM, "format2", tmp_path):
        model.set_params(backbone=BACKBONE)
        assert_as_recorded(release2.ask_model(model, resized, originals=paths), "format2")


def test_a_model_of_photographs_with_an_unreadable_file():
    model = RobustGenRKM.load(FOLDER.parent / "format5.safetensors").set_params(backbone=BACKBONE)
    assert (model.detectors_, model.size, model.weights_[31]) == (["scan"], 8, 0)
    assert_as_recorded(release2.ask_model(model, release2.colour_images(8)[1]), "format5")


def test_a_model_whose_scan_has_soft_weights():
    model = RobustGenRKM.load(FOLDER.parent / "format6.safetensors").set_params(backbone=BACKBONE)
    assert_as_recorded(release2.ask_model(model, release2.colour_images(8)[1]), "format6")


def test_a_model_with_plugins_opens_after_the_changelogs_step(tmp_path, monkeypatch):
    stored = FOLDER / "plugins.safetensors"
    monkeypatch.delenv("RKM_PLUGINS", raising=False)
    monkeypatch.setattr("rkm.utils.plugins._chosen_folder", None)
    with pytest.raises(RKMError, match=r"plugins/models/absolute\.py.*RKM_PLUGINS.*changelog"):
        RobustGenRKM.load(stored)

    # The files are moved to the user's project, and that folder is chosen.
    files = [tmp_path / "plugins/models/absolute.py", tmp_path / "plugins/schemes/residual.py"]
    for file in files:
        file.parent.mkdir(parents=True)
        shutil.copy(FOLDER / f"{file.stem}.txt", file)
    monkeypatch.setenv("RKM_PLUGINS", str(tmp_path / "plugins"))
    with pytest.raises(RKMError, match=r"absolute\.py imports .* Import from rkm\.extend"):
        RobustGenRKM.load(stored)

    # All that they import from rkm now comes from rkm.extend.
    for file in files:
        file.write_text(re.sub(r"from rkm\.\S+ import", "from rkm.extend import", file.read_text()))
    for model in as_stored_and_saved_again(RobustGenRKM, "plugins", tmp_path):
        assert_as_recorded(release2.ask_model(model, release2.digits(slice(500, 511))), "plugins")


def test_a_multiview_model(tmp_path):
    for model in as_stored_and_saved_again(MultiViewGenRKM, "multiview", tmp_path):
        assert_as_recorded(release2.ask_multiview(model), "multiview")


def test_a_repairer(tmp_path):
    for repairer in as_stored_and_saved_again(Repairer, "repairer", tmp_path):
        assert_as_recorded(release2.ask_repairer(repairer), "repairer")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickled_machines():
    pytest.importorskip("numpy._core", reason="this NumPy cannot read the pickles of NumPy 2")
    stored = pickle.loads((FOLDER / "machines.pickle").read_bytes())
    assert {type(machine).__name__ for machine in stored} == set(machines.__all__)
    for machine, recorded in zip(stored, RECORDED["machines"], strict=True):
        assert_allclose(release2.ask_machine(machine), recorded, atol=1e-5, err_msg=repr(machine))


def test_a_pickled_attention_layer():
    layer, tokens, recorded = torch.load(FOLDER / "attention.pt", weights_only=False)
    assert type(layer) is PrimalAttention
    torch.testing.assert_close(layer(tokens)[0], recorded)


@pytest.mark.parametrize("table", ["scan", "outliers"])
def test_a_table_and_its_decisions_give_the_same_clean_set(table, tmp_path):
    copy = shutil.copytree(
        FOLDER, tmp_path / "stored", ignore=shutil.ignore_patterns("*.safetensors")
    )
    clean = tmp_path / "clean"
    words = ["export", copy / "images", copy / f"{table}.csv", "-o", clean]
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == 0, result.output
    exported = sorted(path.relative_to(clean).as_posix() for path in clean.rglob("*.png"))
    assert exported == RECORDED[table]
