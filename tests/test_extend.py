"""Users' own plug-ins. The files of docs/extending.md run through DVC in tests/stages."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from rkm import RobustGenRKM
from rkm.cli import main
from rkm.experiments.contamination import contaminate, corrupt
from rkm.experiments.metrics.results import measure_all
from rkm.extend import Results, Weighting, use_plugins
from rkm.genrkm.models.building import build_for
from rkm.genrkm.trained import load_trained, train
from rkm.io import checkpoint
from rkm.training.loop import Schedule
from rkm.utils import plugins
from rkm.utils.errors import RKMError

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"`(plugins/\w+/\w+\.py)`:\s+```python\n(.*?)```", GUIDE, re.DOTALL))
PROGRAMS = [
    code for code in re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL) if ".fit(images)" in code
]
LEAVES_A_TRACE = "from pathlib import Path\nPath('trace').touch()\n"


def write(name, code):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(code, encoding="utf-8")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Work in a folder that has the guide's four files, and has not been chosen yet."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RKM_PLUGINS", raising=False)
    monkeypatch.setattr(plugins, "_chosen_folder", None)
    for name, code in FILES.items():
        write(name, code)


@pytest.fixture(scope="module")
def images(dirty_digits):
    return dirty_digits[0][:100].numpy()


def fit(images, **parameters):
    return RobustGenRKM(3, epochs=2, random_state=0, **parameters).fit(images)


@pytest.fixture
def saved(images):
    """Save a model with the guide's scheme, and then forget the folder of plug-ins."""
    use_plugins("plugins")
    fit(images, scheme="residual").save("model.safetensors")
    use_plugins(None)
    return Path("model.safetensors")


@pytest.mark.parametrize("program", PROGRAMS, ids=["by name", "by class"])
def test_the_guides_programs_open_a_model_that_scores_by_its_scheme(program, images, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("rkm.genrkm.fitting.default_epochs", lambda count: 2)
    variables = {"images": images}
    exec(program, variables)
    model = variables["model"]
    reconstructed = model.inverse_transform(model.transform(images))
    errors = np.square(images / 255 - reconstructed).mean((1, 2, 3))
    assert np.corrcoef(errors, -model.score_samples(images))[0, 1] > 0.9999
    assert model.explain(images[:1]) == ["reconstructed badly"]


def test_a_schemes_parameter_sets_its_weights_and_lasts_through_saving(images):
    use_plugins("plugins")
    fit(images, scheme="residual", scheme_params={"sharpness": 0.3}).save("model")
    model = RobustGenRKM.load("model").set_params(warm_start=True).fit(images)
    expected = expit(0.3 * (-model.offset_ - model.outlier_scores_)).clip(min=1e-4)
    assert_allclose(model.weights_, expected, rtol=1e-5)


def test_a_models_parameter_lasts_through_saving(images):
    constructor = (
        "\n    def __init__(self, *networks, power=1):\n"
        "        super().__init__(*networks)\n"
        "        self.power = power\n"
    )
    write("plugins/models/absolute.py", FILES["plugins/models/absolute.py"] + constructor)
    use_plugins("plugins")
    pixels = torch.from_numpy(images)
    model = build_for(pixels, "absolute", [4], 3, 0, power=3)
    train(model, pixels, Schedule(1, 1e-3, 50, 0)).save(Path("model"))
    assert load_trained(Path("model"))[0].model.power == 3


def test_a_corruption_takes_its_parameter_beside_one_that_does_not(images):
    use_plugins("plugins")
    rng = np.random.default_rng(0)
    assert_array_equal(corrupt(images, "upside_down", rng), np.flip(images, 1))
    dirty, _ = contaminate(images, "upside_down+invert", 1, rng, params={"mirrored": True})
    assert (dirty == np.rot90(images, 2, (1, 2))).all((1, 2, 3)).sum() == 50


def test_a_metric_takes_its_parameter():
    use_plugins("plugins")
    black = np.zeros((4, 8, 8, 1), np.uint8)
    outputs = dict.fromkeys(["reconstructed", "denoised", "projected"], black)
    outputs["samples"] = black[None] + 51
    results = Results(outputs, black, black, np.empty(0), 0, np.ones(4, bool))
    assert measure_all(results, {})["brightness_gap"] == pytest.approx(0.2)
    assert measure_all(results, {}, {"full_scale": 1})["brightness_gap"] == 51


def test_a_helper_is_imported_by_its_neighbours_and_is_no_plugin():
    write("plugins/metrics/_shared.py", "ANSWER = 42")
    write("plugins/metrics/brightness copy.py", "")
    write("plugins/metrics/answer.py", "from ._shared import ANSWER\nmeasure = ANSWER")
    use_plugins("plugins")
    assert plugins.names("metrics") == ["answer", "brightness"]
    assert plugins.load("metrics", "answer") == 42


def test_another_folder_gives_its_own_file_of_the_same_name():
    for folder in ("one", "two"):
        write(f"{folder}/metrics/where.py", f"measure = {folder!r}")
        use_plugins(folder)
        assert plugins.load("metrics", "where") == folder


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"scheme": "residul"}, "no scheme 'residul'.*Check the name"),
        ({"scheme": "empty"}, "empty.py does not define `Scheme`"),
        ({"scheme": "residual", "scheme_params": {"sharp": 1}}, "Valid parameters: sharpness"),
        ({"scheme_params": {"sharpness": 1}}, "no parameter of the scheme profile"),
        ({"scheme": dict}, "Weighting"),
    ],
)
def test_a_wrong_scheme_is_refused_before_training(images, monkeypatch, parameters, message):
    write("plugins/schemes/empty.py", "")
    use_plugins("plugins")
    monkeypatch.setattr("rkm.training.loop.Trainer.run_until", lambda *_: pytest.fail("trained"))
    with pytest.raises(RKMError, match=message):
        fit(images, **parameters)


class Constant(NamedTuple):
    value: object

    def score(self, evidence):
        return np.full(len(evidence.codes), self.value)

    def cut(self, alpha):
        return 1.0


@pytest.mark.parametrize(
    ("value", "weight", "message"),
    [
        ("text", 1, "Constant cannot be saved"),
        (np.nan, 1, "Faulty must give one finite score"),
        (0, -1, "Faulty must give no negative weight"),
    ],
)
def test_a_faulty_scheme_is_named(images, value, weight, message):
    class Faulty(Weighting):
        def fit(self, evidence):
            return Constant(value)

        def weigh(self, scores, threshold):
            return np.full(len(scores), weight)

    with pytest.raises(RKMError, match=message):
        fit(images, scheme=Faulty)


def test_opening_a_model_imports_nothing_from_a_folder_that_was_not_chosen(saved, monkeypatch):
    """The files lie in the working directory and beside the model, as an archive could put them."""
    write("plugins/schemes/residual.py", LEAVES_A_TRACE + FILES["plugins/schemes/residual.py"])
    shutil.copytree("plugins", "rkm_plugins")
    shutil.copytree("plugins", "chosen")
    monkeypatch.syspath_prepend(Path.cwd())
    command = ["generate", str(saved), "-o", "samples.png"]
    assert "RKM_PLUGINS" in CliRunner().invoke(main, command).output
    assert not Path("trace").exists()
    monkeypatch.setenv("RKM_PLUGINS", "chosen")
    assert CliRunner().invoke(main, command).exit_code == 0
    assert Path("trace").exists()


@pytest.mark.parametrize("name", ["../outside.Scorer", "/outside.Scorer", "_helper.Scorer"])
def test_a_model_file_cannot_name_a_file_that_is_no_plugin(saved, name):
    write("plugins/outside.py", LEAVES_A_TRACE)
    write("plugins/schemes/_helper.py", LEAVES_A_TRACE)
    rename_scorer(saved, name)
    use_plugins("plugins")
    with pytest.raises(RKMError):
        RobustGenRKM.load(saved)
    assert not Path("trace").exists()


def test_a_model_file_cannot_have_a_plugins_other_functions_called(saved):
    write("plugins/schemes/other.py", "def touch(**fields):\n    open('trace', 'w').close()")
    rename_scorer(saved, "other.touch")
    use_plugins("plugins")
    with pytest.raises(RKMError, match="does not define"):
        RobustGenRKM.load(saved)
    assert not Path("trace").exists()


def test_a_scorer_whose_fields_have_changed_is_refused(saved):
    changed = FILES["plugins/schemes/residual.py"].replace("typical", "centre")
    write("changed/schemes/residual.py", changed)
    use_plugins("changed")
    with pytest.raises(RKMError, match=r"Scorer\(spread, typical\).*fit again"):
        RobustGenRKM.load(saved)


def rename_scorer(path, name):
    groups, settings = checkpoint.read(path)
    tensors = groups["detector"].items()
    groups["detector"] = {key.replace("residual.Scorer", name): value for key, value in tensors}
    checkpoint.write(path, groups, settings)
