import re
from copy import deepcopy
from pathlib import Path
from typing import get_args

import pytest
import yaml

from rkm.corruptions import CORRUPTIONS
from rkm.experiments.datasets import SOURCES
from rkm.experiments.metrics.features import NETWORKS
from rkm.genrkm import fitting
from rkm.genrkm.fitting import ROUNDS
from rkm.genrkm.generation import SAMPLERS
from rkm.genrkm.models.building import VARIANTS
from rkm.genrkm.outliers.schemes import SCHEMES
from rkm.nn.convolutional import N_FEATURES
from rkm.nn.losses import SSIM
from rkm.utils.errors import RKMError
from stages.support import schema
from stages.support.params import load_params

ROOT = Path(__file__).parents[2]
DEFAULT = ROOT / "params.yaml"
VALUES = yaml.safe_load(DEFAULT.read_bytes())


@pytest.fixture
def load_with(tmp_path):
    """Load params.yaml with dotted keys set to raw text, or removed by None."""

    def load(changes):
        values = deepcopy(VALUES)
        for key, text in changes.items():
            *sections, name = key.split(".")
            section = values
            for step in sections:
                section = section[step]
            if text is None:
                del section[name]
            else:
                section[name] = f"RAW{text}RAW"
        # The other presets are dropped, since parsing them would take most of the time.
        used = changes.get("dataset", "mnist_5k")
        values["presets"] = {name: each for name, each in values["presets"].items() if name == used}
        path = tmp_path / "params.yaml"
        path.write_text(re.sub(r"'?RAW(.*)RAW'?", r"\1", yaml.dump(values)))
        return load_params(path)

    return load


def test_choices_match_the_library():
    for section, key, table in [
        (schema.Params, "dataset", [*SOURCES, "folder"]),
        (schema.Generate, "sampler", SAMPLERS),
        (schema.Evaluate, "features", NETWORKS),
    ]:
        assert set(get_args(section.model_fields[key].annotation)) == set(table)
    assert schema.MODELS == VARIANTS
    assert set(schema.SCHEMES) == set(SCHEMES)
    assert set(schema.KINDS) == {*CORRUPTIONS.arrays, "foreign"}
    assert schema.Networks.model_fields["n_components"].metadata[-1].le == N_FEATURES


def test_the_preset_fills_only_what_is_left_to_it(load_with):
    evaluate = load_with({"evaluate.features": "inception"}).evaluate
    assert (evaluate.features, evaluate.samples, evaluate.draws) == ("inception", 2000, 1)


def test_a_preset_gives_the_schedule(load_with):
    params = load_with({"dataset": "rooms", "presets.rooms.train.lr": "0.3", "train.epochs": "7"})
    assert (params.train.lr, params.train.epochs) == (0.3, 7)
    assert load_with({"presets.mnist_5k.reweight.epochs": "9"}).reweight.epochs == 9


@pytest.mark.parametrize(("axes", "rows"), [("11", 12), ("12", 24), ("20.0", 40)])
def test_a_presets_batch_grows_to_span_the_axes(load_with, axes, rows):
    assert load_with({"dataset": "sprites", "model.n_components": axes}).train.batch_size == rows


@pytest.mark.parametrize("name", SOURCES)
def test_only_the_papers_own_sets_default_to_its_fid(load_with, name):
    params = load_with({"dataset": name})
    ours = name in ("mnist_5k", "sprites", "rooms")
    expected = ("resnet18", 2000, 1) if ours else ("inception", 4000, 10)
    assert (params.evaluate.features, params.evaluate.samples, params.evaluate.draws) == expected
    assert (params.contaminate.kind == "shapes") == (name in schema.FACTOR_SETS)


@pytest.mark.parametrize("text", ["1e-5", "1e-05", "1.0e-5", "0.00001", "1E-5", '"1e-5"', ".00001"])
def test_every_spelling_of_a_small_rate(load_with, text):
    assert load_with({"train.lr": text}).train.lr == 1e-5


@pytest.mark.parametrize("text", ["10", "010", "10.0", "1_0"])
def test_whole_numbers_mean_what_dvc_takes_them_for(load_with, text):
    assert load_with({"seed": text}).seed == 10


@pytest.mark.parametrize("text", ["null", "", '""', "stages/unset"])
def test_every_spelling_of_no_path(load_with, text):
    assert load_with({"data.truth": text}).data.truth is None


def test_a_plugins_parameters_have_the_types_that_dvc_gives_them(load_with):
    params = load_with({"reweight.scheme_params": '{rate: 1e-05, axis: y, flip: false, n: "4"}'})
    assert params.reweight.scheme_params == {"rate": 1e-5, "axis": "y", "flip": False, "n": "4"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    path = tmp_path / "params.yaml"
    path.write_text(DEFAULT.read_text(), encoding, newline="\r\n")
    assert load_params(path) == load_params(DEFAULT)


@pytest.mark.parametrize(
    ("key", "text", "hint"),
    [
        ("dataset", "mnst", "mnist_5k"),
        ("seed", "-1", "0 or more"),
        ("seed", "true", "whole number"),
        ("device", "gpu", "cuda"),
        ("sead", "1", "seed"),
        ("train", "5", "lr, batch_size, epochs"),
        ("train.lrr", "0.1", "lr, batch_size, epochs"),
        ("train.lr", None, "above 0"),
        ("train.lr", "abc", "above 0"),
        ("train.lr", "0,001", "above 0"),
        ("train.lr", "nan", "above 0"),
        ("train.lr", "", "above 0"),
        ("train.epochs", "2.5", "whole number"),
        ("train.batch_size", "10", "11 or more"),
        ("data.train_size", "1", "2 or more"),
        ("data.path", "/", "dataset=folder"),
        ("data.path", "[a]", "absolute path"),
        ("data.truth", "5", "CSV"),
        ("contaminate.path", "/", "contaminate.kind=foreign"),
        ("reweight.scheme_params", "4", "names and values"),
        ("train.lr", "true", "above 0"),
        ("data.test_path", "/", "dataset=folder"),
        ("data.truth", "params.yaml", "dataset=folder"),
        ("gen_rkm.model", "stifel", "gen_rkm, stiefel"),
        ("data.size", "32", "dataset=folder"),
        ("dataset", "folder", "data.path"),
        ("contaminate.kind", "foreign", "contaminate.path"),
        ("contaminate.kind", "noise+", "joined by +"),
        ("contaminate.kind", "shapes", "sprites, rooms"),
        ("contaminate.kind", "shapes+noise", "joined by +"),
        ("reweight.contamination", "5", "0 to 0.5"),
        ("model.channels", "32", "[32, 64]"),
        ("model.channels", "[32, x]", "[32, 64]"),
        ("model.n_components", "many", "1 to 228"),
        ("model.n_components", ".inf", "1 to 228"),
        ("model.bias_spread", "-1", "0 to 100"),
        ("gen_rkm.restore_mean", "maybe", "true or false"),
        ("gen_rkm.nested_dropout", "30", "0 to below 1"),
        ("contaminate.kind", "nois", "noise, mild"),
        ("contaminate.fraction", "20", "0.2"),
        ("contaminate.strength", "0", "above 0"),
        ("reweight.scheme", "mcd", "profile, paper"),
        ("reweight.alpha", "0.025", "0.975"),
        ("reweight.support_fraction", "0.3", "0.5 to 1"),
        ("reweight.rounds", "0", "1 or more"),
        ("evaluate.features", "vgg", "resnet18, inception"),
        ("evaluate.samples", "1", "from 2"),
        ("evaluate.draws", "0", "from 1"),
        ("presets.mnist_5k.model.chanels", "[8]", "model.channels"),
        ("presets.mnist_5k", None, "must hold"),
    ],
)
def test_a_fault_names_the_key_and_the_valid_values(load_with, key, text, hint):
    with pytest.raises(RKMError) as error:
        load_with({key: text})
    (fault,) = str(error.value).splitlines()[1:-1]
    assert key in fault
    assert hint in fault


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data.path": "."}, "holds this whole project"),
        ({"data.test_path": "{}/set"}, "overlap"),
        ({"data.test_path": "{}/set/test"}, "overlap"),
        ({"data.test_path": "{}/gone"}, "data.test_path=.*gone does not exist"),
        ({"data.truth": "{}/set"}, "data.truth=.*is no file"),
        ({"evaluate.samples": "50001", "evaluate.draws": "10"}, "500,010, .* 500,000"),
        ({"evaluate.samples": "4000", "evaluate.draws": "10", "data.size": "256"}, "is 31,250"),
    ],
)
def test_what_a_folder_cannot_be_run_with(load_with, tmp_path, changes, message):
    (tmp_path / "set/test").mkdir(parents=True)
    folder = {"dataset": "folder", "data.path": f"{tmp_path}/set"}
    assert load_with(folder | {"evaluate.samples": "50000", "evaluate.draws": "10"})
    with pytest.raises(RKMError, match=message):
        load_with(folder | {key: text.format(tmp_path) for key, text in changes.items()})


def test_a_strength_that_would_change_nothing_is_refused(load_with):
    assert load_with({"contaminate.kind": "invert+blur", "contaminate.strength": "2"})
    with pytest.raises(RKMError, match="strength=2 adds nothing"):
        load_with({"contaminate.kind": "invert", "contaminate.strength": "2"})


def test_all_faults_are_listed_at_once(load_with):
    with pytest.raises(RKMError, match=r"(?s)seed=.*reweight\.alpha="):
        load_with({"seed": "x", "reweight.alpha": "2"})


@pytest.mark.parametrize("content", [b"", b"a: [", b"\tseed: 1", b"# caf\xe9", b"- 1"])
def test_a_broken_file_is_named(tmp_path, content):
    (tmp_path / "params.yaml").write_bytes(content)
    with pytest.raises(RKMError, match=r"params\.yaml"):
        load_params(tmp_path / "params.yaml")


def test_every_parameter_is_documented():
    page = (ROOT / "docs/pipeline.md").read_text(encoding="utf-8")
    for name, value in load_params(DEFAULT).model_dump().items():
        for key in [f"{name}.{key}" for key in value] if isinstance(value, dict) else [name]:
            assert f"`{key}`" in page


def test_the_estimator_and_the_pipeline_share_their_defaults():
    params = load_params(DEFAULT)
    train, epochs = params.train, fitting.default_epochs(params.data.train_size)
    assert (train.lr, train.batch_size) == (fitting.LEARNING_RATE, fitting.BATCH_SIZE)
    assert (train.ssim, params.reweight.rounds) == (SSIM, ROUNDS)
    assert params.gen_rkm.sigma == fitting.SIGMA
    assert train.epochs == round(epochs * fitting.WARM_UP_SHARE) == epochs - params.reweight.epochs


@pytest.mark.parametrize("root", ["", "DVC_ROOT", "RKM_ROOT"])
@pytest.mark.parametrize(
    "key", ["data.path", "data.test_path", "data.truth", "data.decisions", "contaminate.path"]
)
def test_a_users_file_lies_in_data_or_outside_the_project(
    load_with, tmp_path, monkeypatch, key, root
):
    project, outside = tmp_path / "project", tmp_path / "outside"
    copy = project / ".dvc/tmp/exps/copy"  # where an experiment with --temp runs
    for folder in (project / "data", project / "database", outside, copy):
        folder.mkdir(parents=True)
        (folder / "mine").touch()
    (outside / "other").touch()
    (outside / "inward").symlink_to(project / "database")
    (project / "outward").symlink_to(outside)
    monkeypatch.chdir(copy if root else project)
    if root:
        monkeypatch.setenv(root, str(project))
    others = {"dataset": "folder", "contaminate.kind": "foreign"}
    others |= dict.fromkeys(["data.path", "contaminate.path"], outside / "other")
    for folder in (project / "data", outside):
        assert load_with(others | {key: folder / "mine"})
    exposed = "database", "data/../database", "outward", "../outside/inward"
    for path in ("mine" if root else "database/mine", *(project / x / "mine" for x in exposed)):
        with pytest.raises(RKMError, match=f"{key}=.* would commit it to Git"):
            load_with(others | {key: path})
