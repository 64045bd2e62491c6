"""What the stages compute. Each `main` is called in this process, which spares the imports."""

import json
import shutil
from contextlib import chdir, contextmanager
from importlib import import_module
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from dvc.repo import Repo
from dvc.utils.hydra import apply_overrides
from PIL import Image
from sklearn.metrics import f1_score, roc_auc_score

from rkm import RobustGenRKM
from rkm.experiments.datasets import SOURCES
from rkm.experiments.figures import save_figure
from rkm.experiments.metrics.features import NETWORKS, FeatureNetwork
from rkm.genrkm.models import building
from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.genrkm.trained import Trained, load_trained
from rkm.io import checkpoint
from rkm.io.resizing import resize
from rkm.io.sources import as_image_set
from rkm.scan import backbone
from rkm.utils import plugins
from rkm.utils.errors import RKMError
from rkm.utils.precision import preferring
from stages import check, contaminate, download, evaluate, generate, reference, train
from stages.support import files
from stages.support.files import METHODS, base_model, final_model, generated
from stages.support.params import load_params
from tests.experiments import stand_ins
from tests.stages import guide

ROOT = Path(__file__).parents[2]
OWN_DATA = {"path": "train", "test_path": "test", "truth": "bad.csv", "decisions": "words.csv"}
TINY = [
    *("data.train_size=60", "data.test_size=20", "model.channels=[4,4,4]"),
    *("train.epochs=1", "reweight.epochs=1", "evaluate.samples=8"),
]
TRAINING = ("train", "reweight", "baselines")
OWN_MODEL = """
from rkm.extend import GenRKM

class Model(GenRKM):
    kind = "own"

    def __init__(self, architecture, encoder, decoder, power=2):
        super().__init__(architecture, encoder, decoder)
        self.power = power
"""


@pytest.fixture(scope="module", autouse=True)
def quick_features_and_figures():
    """Mean colours stand in for ResNet-18, and figures are saved blank. `rooms` has real ones."""
    colours = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(NETWORKS, "resnet18", lambda: colours)
        patch.setattr("stages.figures.save_figure", save_blank)
        yield


def save_blank(figure, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(path.name)


def params_with(*overrides):
    apply_overrides(shutil.copy(ROOT / "params.yaml", "."), list(overrides))
    return load_params()


def run_all(*overrides):
    """Run dvc.yaml's commands in order, and return the summary.

    A stage sees only the files that it declares as dependencies, and must write just the outputs
    that it declares. None of those may be empty.
    """
    params = params_with(*TINY, *overrides)
    shutil.copy(ROOT / "dvc.yaml", ".")
    Path(".dvc").mkdir()
    with Repo(".", config={"core": {"no_scm": True}}) as repo:
        stages = repo.index.stages
    written = set()
    for stage in stages:
        _, _, module, *arguments = stage.cmd.split()
        visible = {path for path in written if is_declared(path, stage.deps)}
        if stage.name in TRAINING:
            assert not {path.name for path in visible} & {"mask.npy", "test.npz", "split.npz"}
        before = workspace_files()
        with hidden(written - visible), preferring(params.precision):
            import_module(module).main(params, *arguments)
        new = workspace_files() - before
        assert all(is_declared(path, stage.outs) and path.stat().st_size for path in new)
        assert all(Path(output.fs_path).exists() for output in stage.outs)
        written |= new
    return json.loads(files.SUMMARY.read_bytes())


def workspace_files():
    return {path for path in Path.cwd().glob("[!.]*/**/*") if path.is_file()}


def is_declared(path, entries):
    return any(path.is_relative_to(entry.fs_path) for entry in entries)


@contextmanager
def hidden(paths):
    places = {path: path.rename(f".dvc/hidden-{index}") for index, path in enumerate(paths)}
    yield
    for path, place in places.items():
        place.rename(path)


@pytest.fixture(scope="module")
def rooms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rooms")
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr("stages.figures.save_figure", save_figure)
        run_all("dataset=rooms")
    return folder


@pytest.fixture
def in_rooms(rooms, tmp_path, monkeypatch):
    """Enter a copy of the finished run on `rooms`."""
    monkeypatch.chdir(shutil.copytree(rooms, tmp_path / "copy"))


def test_only_gen_rkm_is_drawn_to_the_isomap_embedding(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = torch.zeros(4, 64, 64, 1, dtype=torch.uint8)
    assert (
        train.new_model("gen_rkm", images, params_with("dataset=sprites")).options["isomap"] == 0.3
    )
    other = params_with("dataset=sprites", "gen_rkm.model=stiefel")
    assert train.new_model("gen_rkm", images, other).kind == "stiefel"
    assert "takes no `isomap`" in capsys.readouterr().out


def test_a_model_that_cannot_have_the_isomap_term_is_not_rotated(tmp_path, monkeypatch):
    class Own(GenRKM):
        kind = "stiefel"  # The parameters accept this name without a plug-in's file.

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(building.MODELS, "stiefel", Own)
    images = torch.zeros(4, 64, 64, 3, dtype=torch.uint8)
    for dataset, is_rotated in (("sprites", False), ("rooms", True)):
        params = params_with(f"dataset={dataset}", "gen_rkm.model=stiefel")
        assert (train.new_model("gen_rkm", images, params).rotation is not None) == is_rotated


def test_the_presets_options_reach_their_models(rooms, tmp_path):
    models = {name: load_trained(rooms / final_model(name))[0].model for name in METHODS}
    for name in ("gen_rkm", "robust"):
        assert (models[name].restore_mean, models[name].nested_dropout) == (True, 0)
        rotation = models[name].rotation
        assert not rotation.equal(rotation.diag().diag())
    with chdir(tmp_path):
        shutil.copytree(rooms / "data", "data")
        train.main(params_with(*TINY, "dataset=rooms", "gen_rkm.nested_dropout=0"))
    bases = (load_trained(folder / base_model("gen_rkm"))[0] for folder in (rooms, tmp_path))
    assert len({base.history[0]["mse"] for base in bases}) == 2
    spreads = [model.decoder[0].bias.std().item() for model in models.values()]
    assert spreads == pytest.approx([0.5] * 4, rel=0.2)


def test_one_parameter_gives_every_method_detail_as_the_estimator_would(tmp_path, monkeypatch):
    monkeypatch.setattr(generate, "TRAVERSED_AXES", 1)
    with chdir(tmp_path):
        like_estimator = "model.channels=preset", "reweight.epochs=5"
        quick = "evaluate.samples=2", "generate.denoiser=projection"
        run_all("detail.enabled=true", "detail.steps=3", *like_estimator, *quick)
        plans = [load_trained(final_model(method))[0].detail["plan"].tolist() for method in METHODS]
        assert plans == [[16, 16, 3]] * 4
        ours = RobustGenRKM(epochs=6, detail=True, detail_steps=3, random_state=0)
        ours.fit(np.load("data/train.npy"))
        staged = RobustGenRKM.load(final_model("robust"))
    assert np.array_equal(ours.sample(4, 0), staged.sample(4, 0))


def test_the_estimator_and_the_stages_give_the_same_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_all("model.channels=preset", "reweight.epochs=5", "generate.denoiser=projection")
    ours = RobustGenRKM(epochs=6, random_state=0).fit(np.load(files.TRAIN_IMAGES))
    staged = RobustGenRKM.load(final_model("robust"))
    assert np.array_equal(ours.outlier_scores_, staged.outlier_scores_)
    assert np.array_equal(ours.sample(4, random_state=0), staged.sample(4, random_state=0))
    with pytest.raises(ValueError, match="baseline"):
        RobustGenRKM.load(final_model("vae"))


def test_a_held_out_curve_has_the_errors_of_shorter_runs_and_changes_no_model(tmp_path):
    def run(name, *overrides):
        (tmp_path / name).mkdir()
        with chdir(tmp_path / name):
            summary = run_all(
                "train.epochs=2", "train.lr=0.02", "generate.denoiser=projection", *overrides
            )
            curves = {m: pd.read_csv(files.held_out_curve(m), index_col=0).mse for m in METHODS}
            return summary, curves, [final_model(method).read_bytes() for method in METHODS]

    summary, curves, models = run("watched", "reweight.epochs=2", "train.snapshot_every=1")
    _, ends, unwatched = run("unwatched", "reweight.epochs=2")
    shorter, _, _ = run("shorter", "reweight.epochs=1")
    assert models == unwatched
    for method, curve in curves.items():
        assert (list(curve.index), list(ends[method].index)) == ([1, 2, 3, 4], [2, 4])
        assert curve[4] == summary[f"{method}.reconstruction_mse"] != curve[3]
        assert (curve - shorter[f"{method}.reconstruction_mse"]).abs().idxmin() == 3


def test_the_guides_model_corruption_and_metric_run(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    for group in ("models", "corruptions", "metrics"):
        guide.add_plugin(tmp_path, group)
    plugins.use_plugins("plugins")
    request.addfinalizer(lambda: plugins.use_plugins(None))
    summary = run_all("gen_rkm.model=absolute", "contaminate.kind=upside_down")
    kinds = [checkpoint.read(final_model(method))[1]["kind"] for method in METHODS]
    assert kinds == ["vae", "vae", "absolute", "absolute"]
    assert all(0 < summary[f"{method}.brightness_gap"] < 1 for method in METHODS)
    clean, mask = np.load(files.split("mnist_5k"))["train"], np.load(files.TRUE_MASK)
    assert mask.sum() == 12
    assert np.array_equal(np.load(files.TRAIN_IMAGES)[mask], np.flip(clean[mask], 1))


def test_a_plugins_own_parameters_reach_it(in_rooms, tmp_path, request):
    sources = {
        "corruptions/flat.py": "def corrupt(images, rng, level=0):\n    return images * 0 + level",
        "metrics/constant.py": "def measure(results, value=0):\n    return {'constant': value}",
        "models/own.py": OWN_MODEL,
    }
    for name, source in sources.items():
        Path("plugins", name).parent.mkdir(parents=True)
        Path("plugins", name).write_text(source)
    plugins.use_plugins("plugins")
    request.addfinalizer(lambda: plugins.use_plugins(None))
    common = [*TINY, "dataset=rooms", "contaminate.kind=flat", "gen_rkm.model=own"]
    params = params_with(
        *common,
        *("++contaminate.kind_params.level=0.2", "++gen_rkm.model_params.power=1e-5"),
        "++evaluate.metric_params.value=7",
    )
    for stage in (contaminate, train, evaluate):
        stage.main(params)
    assert (np.load(files.TRAIN_IMAGES)[np.load(files.TRUE_MASK)] == 51).all()
    assert load_trained(base_model("gen_rkm"))[0].model.power == 1e-5
    assert json.loads(files.SUMMARY.read_bytes())["vae.constant"] == 7
    with pytest.raises(RKMError, match="model_params has powr"):
        train.main(params_with(*common, "++gen_rkm.model_params.powr=2"))


def test_an_interrupted_stage_resumes_and_ends_with_the_same_models(in_rooms, capsys):
    paths = [of(method) for method in files.BASELINES for of in (base_model, files.base_snapshots)]
    params = params_with(*TINY, "dataset=rooms", "train.epochs=2", "train.snapshot_every=1")
    with preferring(params.precision):
        train.main(params)
        unbroken = [path.read_bytes() for path in paths]
        shutil.rmtree("models")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Trained, "save", Mock(side_effect=[None, KeyboardInterrupt]))
            with pytest.raises(KeyboardInterrupt):
                train.main(params)
        train.main(params)
    assert "".join(capsys.readouterr()).count("Resuming after epoch") == 2
    assert [path.read_bytes() for path in paths] == unbroken
    assert not list(Path(".checkpoints").rglob("*.resume"))


def test_rooms_mixes_in_its_own_outliers(rooms):
    images, mask = np.load(rooms / "data/train.npy"), np.load(rooms / "data/mask.npy")
    grid = {image.tobytes() for image in np.load(rooms / files.split("rooms"))["train"]}
    assert (images.shape, len(grid), mask.sum()) == ((60, 64, 64, 3), 1000, 12)
    assert [image.tobytes() not in grid for image in images] == list(mask)


@pytest.mark.parametrize("kind", ["shapes", "invert"])
def test_a_strength_changes_the_outliers_and_no_other_image(in_rooms, kind):
    def contaminated(strength):
        chosen = f"contaminate.kind={kind}", f"contaminate.strength={strength}"
        contaminate.main(params_with(*TINY, "dataset=rooms", *chosen))
        return np.load(files.TRAIN_IMAGES), np.load(files.TEST_IMAGES)["noisy"]

    (full, noisy), (faint, same_noisy) = contaminated(1), contaminated(0.3)
    assert np.array_equal((full != faint).any((1, 2, 3)), np.load(files.TRUE_MASK))
    assert np.array_equal(noisy, same_noisy)


@pytest.mark.parametrize("kind", ["shapes", "noise"])
def test_errors_on_a_grid_leave_out_every_image_that_was_trained_on(rooms, tmp_path, kind):
    """With noise, the first 900 images are trained on, even those that are corrupted."""
    with chdir(shutil.copytree(rooms, tmp_path / "copy")):
        params = params_with(
            *TINY, "dataset=rooms", f"contaminate.kind={kind}", "data.train_size=900"
        )
        contaminate.main(params)
        np.save("data/mask.npy", np.load(rooms / "data/mask.npy"))  # as the models' scores have it
        evaluate.main(params)
        summary = json.loads(Path("metrics/summary.json").read_bytes())
        split = dict(np.load(files.split("rooms")))
        seen = np.load(files.TRAIN_IMAGES) if kind == "shapes" else split["train"][:900]
        test, drawn = split["test"], np.load(generated("vae"))["reconstructed"]
    new = [row for row, image in enumerate(test) if not (seen == image).all((1, 2, 3)).any()]
    assert 0 < len(new) < len(test)
    error = np.square(test[new] / 255 - drawn[new] / 255).mean()
    assert summary["vae.reconstruction_mse"] == pytest.approx(error, rel=1e-4)
    assert summary["held_out.nearest_distance"] > 0


def test_a_grid_that_is_all_trained_on_has_no_errors(rooms, in_rooms):
    params = params_with(*TINY, "dataset=rooms", "contaminate.fraction=0", "data.train_size=1000")
    contaminate.main(params)
    np.save("data/mask.npy", np.load(rooms / "data/mask.npy"))
    evaluate.main(params)
    summary = json.loads(Path("metrics/summary.json").read_bytes())
    errors = [key for key in summary if key.endswith(("_mse", "_mae")) or "held_out" in key]
    assert [summary[key] for key in errors] == [None] * 15


def test_enough_images_for_the_features_give_a_distance(in_rooms):
    test = np.load(files.split("rooms"))["test"] // 2
    np.savez(files.split("rooms"), test=test)
    reference.main(load_params())
    network = FeatureNetwork("resnet18", torch.device("cpu"))
    found = generate.measure_samples(np.stack([test, test + 51]), network)
    shifted = 3 * 0.2**2
    assert found["fd_resnet18"] == pytest.approx(shifted / 2, rel=1e-3)
    assert found["fd_resnet18_std"] == pytest.approx(shifted / 2**0.5, rel=1e-3)
    assert found["kid_resnet18"] > 0
    assert 0.5 <= min(found["sample_precision"], found["sample_recall"]) < 1


def test_a_users_files_in_the_folder_of_originals_stop_the_stage(in_rooms):
    mine = Path("data/rkm-originals/about.json").rename("data/rkm-originals/mine.json")
    with pytest.raises(RKMError, match="holds other files"):
        contaminate.main(load_params())
    assert mine.exists()


def test_rooms_is_drawn(rooms):
    names = {path.stem for path in rooms.glob("results/figures/*.png")}
    assert names == {"latent", "samples", "denoising", "traversals", "curves"}
    assert {path.stem for path in rooms.glob("results/pdf/*.pdf")} == names
    assert all(np.array(Image.open(path)).std() > 10 for path in rooms.glob("**/*.png"))
    assert np.load(rooms / "results/robust/images.npz")["traversals"].shape == (3, 9, 64, 64, 3)


def test_each_method_gets_the_dci_of_its_own_codes(in_rooms):
    arrays = dict(np.load("results/vae/images.npz"))
    assert arrays["test_codes"].shape == (20, 3)
    np.savez("results/vae/images.npz", **arrays | {"test_codes": SOURCES["rooms"]().factors[:20]})
    evaluate.main(load_params())
    summary = json.loads(Path("metrics/summary.json").read_bytes())
    assert sum(".dci_" in key for key in summary) == 6 * len(METHODS)
    errors = [summary[f"{method}.dci_lasso_informativeness"] for method in METHODS]
    assert errors[0] < 0.1 < min(errors[1:])


@pytest.mark.filterwarnings("ignore:.*are copies of training images")
@pytest.mark.parametrize(
    ("name", "shape", "model"),
    [
        ("cifar10", (32, 32, 3), "gen_rkm"),
        ("svhn", (32, 32, 3), "stiefel"),
        ("dsprites", (64, 64, 1), "stiefel_split"),
        ("shapes3d", (64, 64, 3), "gen_rkm"),
    ],
)
def test_all_stages_run_on_what_the_real_readers_give(tmp_path, monkeypatch, name, shape, model):
    split = stand_ins.load(name, tmp_path)
    monkeypatch.setitem(SOURCES, name, lambda: split)
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    quick = "evaluate.features=resnet18", "evaluate.draws=1", "generate.denoiser=projection"
    summary = run_all(f"dataset={name}", f"gen_rkm.model={model}", *quick)
    assert np.load("results/robust/images.npz")["samples"].shape == (1, 8, *shape)
    assert ("robust.dci_forest_completeness" in summary) == (shape[0] == 64)
    assert summary.pop("distance.features") == "resnet18"
    assert None not in summary.values()
    kinds = [load_trained(final_model(method))[0].model.kind for method in METHODS]
    assert kinds == ["vae", "vae", *[model.removesuffix("_split")] * 2]


def test_a_clean_folder_with_one_latent_axis(tmp_path, monkeypatch, digits):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    np.save("data/digits.npy", digits[:100].numpy())
    summary = run_all("dataset=folder", "data.path=data/digits.npy", "model.n_components=1")
    assert (
        Path("metrics/samples.png").read_bytes() == Path("results/figures/samples.png").read_bytes()
    )
    assert summary["robust.recall"] is None
    assert not any(".dci_" in key for key in summary)


@pytest.mark.usefixtures("few_corruptions")
def test_a_dirty_folder_with_its_truth_and_a_test_set(tmp_path, monkeypatch, dirty_digits):
    images, mask = dirty_digits
    names = [f"{'train' if row < 150 else 'test'}/={row % 2}/é {row}.png" for row in range(180)]
    for name, image in zip(names, images.numpy(), strict=False):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(tmp_path / name)
    shutil.copy(tmp_path / names[170], tmp_path / "train/leaked.png")
    # One file is clean, and is listed all the same, so that recall is below 1.
    listed = np.flatnonzero(~mask)[1], *np.flatnonzero(mask[:180])
    bad = [names[row].partition("/")[2] for row in listed]
    pd.DataFrame({"why": "noise", "path": bad}).to_csv(tmp_path / "bad.csv", sep=";")
    kept, rejected = (names[row].removeprefix("train/") for row in (mask.argmax(), mask.argmin()))
    words = {"path": [kept, rejected], "decision": ["keep", "reject"]}
    pd.DataFrame(words).to_csv(tmp_path / "words.csv")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    own = [f"data.{key}={tmp_path}/{name}" for key, name in OWN_DATA.items()]
    own += ["data.train_size=auto", "data.test_size=auto", "model.channels=auto"]
    with pytest.warns(UserWarning, match="1 of the images are in the test set too"):
        summary = run_all("dataset=folder", *own)

    table = pd.read_csv("results/images.csv")
    paths = table.path.str.removeprefix("./")
    assert sorted([*paths, rejected]) == sorted(x.removeprefix("train/") for x in names[:150])
    assert len(np.load("data/train.npy")) == 149
    assert table.score.is_monotonic_decreasing
    assert table.weight.set_axis(paths)[kept] == 1
    first = np.array(Image.open(tmp_path / "train" / table.path[0]))
    assert np.array_equal(np.load("data/train.npy")[table.row[0], ..., 0], first)
    truth = paths.isin(bad)
    by_hand = {
        "robust.recall": table.flagged[truth].mean(),
        "robust.false_flags": table.flagged[~truth].mean(),
        "robust.f1": f1_score(truth, table.flagged),
        "robust.auc": roc_auc_score(truth, table.score),
        "distance.test_images": np.count_nonzero(~mask[150:180]),
    }
    assert {key: summary[key] for key in by_hand} == pytest.approx(by_hand, rel=1e-4)
    assert 0.8 < summary["robust.recall"] < 1
    assert np.load("results/excerpt.npz")["mask"].sum() == truth.sum()
    assert not np.load("data/mask.npy").any()
    clean_test = images.numpy()[150:180][~mask[150:180]]
    assert sorted(map(bytes, np.load("data/test.npz")["clean"])) == sorted(map(bytes, clean_test))

    (tmp_path / "bad.csv").write_text("path\ngone.png\n")
    for stage in (check, evaluate):
        with pytest.raises(RKMError, match=r"'gone\.png' \(line 2\)"):
            stage.main(load_params())
    table.to_csv(tmp_path / "bad.csv")
    with pytest.raises(RKMError, match="lists every training image"):
        evaluate.main(load_params())


def test_the_truth_cleans_the_held_out_images_and_moves_no_training_image(
    tmp_path, monkeypatch, dirty_digits
):
    images, mask = dirty_digits[0].numpy()[:100], dirty_digits[1][:100]
    np.save(tmp_path / "images.npy", images)
    pd.DataFrame({"path": np.flatnonzero(mask)}).to_csv(tmp_path / "bad.csv")
    pd.DataFrame({"path": range(100)}).to_csv(tmp_path / "all.csv")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")

    def split_with(truth):
        own = f"data.path={tmp_path}/images.npy", f"data.truth={truth}"
        download.main(params_with("dataset=folder", *own))
        return dict(np.load(files.split("folder")))

    plain, cleaned = split_with("null"), split_with(tmp_path / "bad.csv")
    bad = set(map(bytes, images[mask]))
    expected = [image for image in plain["test"] if bytes(image) not in bad]
    assert len(expected) < len(plain["test"])
    assert np.array_equal(cleaned["test"], expected)
    assert np.array_equal(cleaned["train"], plain["train"])
    with pytest.raises(RKMError, match="lists 20 of the 20 test images"):
        split_with(tmp_path / "all.csv")


@pytest.mark.usefixtures("few_corruptions")
def test_a_folder_is_scanned_at_its_own_size_as_by_the_estimator(
    tmp_path, monkeypatch, album, tiny_backbone
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(backbone, "DEFAULT", str(tiny_backbone))
    sizes = "data.size=8", "data.train_size=auto", "data.test_size=auto", "model.channels=auto"
    run_all("dataset=folder", f"data.path='{album[0]}'", *sizes)
    names = files.TrainingRows.load().names
    ours = RobustGenRKM(size=8, evidence="scan", epochs=2, random_state=0)
    ours.fit([album[0] / name for name in names])
    staged = RobustGenRKM.load(final_model("robust"))
    assert np.array_equal(ours.outlier_scores_, staged.outlier_scores_)
    assert staged.outlier_mask_[np.isin(names, [*album[1]])].all()


def test_the_originals_are_corrupted_where_the_mask_says_and_do_not_tell(
    tmp_path, monkeypatch, album
):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    np.save("data/other.npy", np.arange(30, dtype=np.uint8).repeat(400).reshape(30, 20, 20) + 50)
    params = params_with(
        *("dataset=folder", f"data.path='{album[0]}'", "data.size=8", "contaminate.fraction=0.5"),
        *("contaminate.kind=invert+foreign", "contaminate.path=data/other.npy"),
    )
    for stage in (download, contaminate):
        stage.main(params)
    paths, mask = files.originals(), np.load("data/mask.npy")
    assert [str(path) for path in paths] == [f"data/rkm-originals/0/{row}" for row in range(48)]
    names = files.TrainingRows.load().names
    kept = [
        p.read_bytes() == (album[0] / n).read_bytes() for p, n in zip(paths, names, strict=True)
    ]
    assert kept == list(~mask)
    assert sorted(Image.open(path).width for path in paths) == [20] * 12 + [64] * 36
    shrunk = resize(as_image_set(paths), 8).images.astype(int)
    assert abs(shrunk - np.load("data/train.npy")).max() <= 2


def test_sizes_past_the_data_are_named(in_rooms):
    with pytest.raises(RKMError, match=r"data.train_size=1200 .* 1000 or less"):
        contaminate.main(params_with("dataset=rooms", "contaminate.kind=noise"))
    with pytest.raises(RKMError, match=r"data.test_size=1025 .* 1024 or less"):
        download.main(params_with("dataset=sprites", "data.test_size=1025"))


def test_near_copies_count_once_and_those_of_test_images_are_not_trained_on(tmp_path, mnist):
    images, dim = mnist[0][:100], (0.8 * mnist[0][:2]).astype(np.uint8)
    np.save(tmp_path / "train.npy", np.concatenate([images[:80], dim[:1]]))
    np.save(tmp_path / "test.npy", np.concatenate([images[80:], dim[1:]]))
    own = [f"data.path={tmp_path}/train.npy", f"data.test_path={tmp_path}/test.npy"]
    (tmp_path / "project").mkdir()
    with chdir(tmp_path / "project"):
        with pytest.warns(UserWarning, match="1 of the images are in the test set too"):
            run_all("dataset=folder", *own, "data.train_size=auto", "data.test_size=auto")
        assert pd.read_csv("results/leaks.csv").empty
        table = pd.read_csv("results/images.csv").set_index("path")
    assert 1 not in table.index
    assert sorted(table.weight[[0, 80]]) == [1e-4, 1]


def test_a_leak_in_a_published_split_is_listed(tmp_path, monkeypatch, mnist):
    monkeypatch.chdir(tmp_path)
    images = mnist[0]
    files.write_arrays(files.split("mnist_5k"), train=images[:60], test=images[59:80])
    with pytest.warns(UserWarning, match="1 of the test images of mnist_5k are copies"):
        reference.main(params_with())
    assert pd.read_csv(files.LEAKS)[["row", "test_row"]].to_numpy().tolist() == [[59, 0]]
