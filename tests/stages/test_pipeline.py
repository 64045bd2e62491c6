"""Real DVC runs on a tiny copy of the project. One run is shared; each test works on a copy."""

import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from rkm import RobustGenRKM
from rkm.io import checkpoint

pytestmark = pytest.mark.pipeline

ROOT = Path(__file__).parents[2]
METHODS = ("vae", "beta_vae", "gen_rkm", "robust")
TINY = {
    "data": {"train_size": 200, "test_size": 40},
    "train": {"epochs": 1},
    "reweight": {"epochs": 5},
    "evaluate": {"samples": 40, "draws": 2},
}
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")} | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "GIT_CONFIG_GLOBAL": os.devnull,
}


class Project:
    def __init__(self, root):
        self.root = root

    def run(self, command, succeeds=True):
        result = subprocess.run(
            shlex.split(command),
            cwd=self.root,
            env=ENVIRONMENT,
            capture_output=True,
            encoding="utf-8",
        )
        assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
        return result.stdout if succeeds else result.stdout + result.stderr

    def set(self, **sections):
        path = self.root / "params.yaml"
        values = yaml.safe_load(path.read_bytes())
        for name, changes in sections.items():
            values[name] |= changes
        path.write_text(yaml.dump(values))

    def commit(self):
        self.run("git add --all")
        self.run("git commit --message run")

    def read(self, name):
        return (self.root / name).read_bytes()


def stages_run(output):
    return re.findall(r"Running stage '(.+)'", output)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("a project"))
    for name in ("rkm", "stages"):
        shutil.copytree(ROOT / name, project.root / name)
    (project.root / ".dvc").mkdir()
    for name in ("dvc.yaml", "params.yaml", ".gitignore", ".dvcignore"):
        shutil.copy(ROOT / name, project.root)
    for name in ("config", ".gitignore"):
        shutil.copy(ROOT / ".dvc" / name, project.root / ".dvc")
    project.set(**TINY)
    project.run("git init")
    project.run("git config user.name test")
    project.run("git config user.email test@example.invalid")
    project.commit()
    project.run("dvc repro")
    project.commit()
    return project


@pytest.fixture
def project(finished, tmp_path):
    return Project(shutil.copytree(finished.root, tmp_path / "copy"))


def add_from_the_guide(project, group):
    """Save the guide's file for a group. Returns the stages that are then out of date."""
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    found = re.search(rf"`(rkm/plugins/{group}/\w+\.py)`:\s+```python\n(.*?)```", page, re.DOTALL)
    (project.root / found[1]).write_text(found[2], encoding="utf-8")
    return set(json.loads(project.run("dvc status --json"))) - {"check"}  # which always runs


def run_from_the_guide(project, parameter, target=""):
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    (command,) = re.findall(rf"^dvc exp run -S {parameter}=.*", page, re.MULTILINE)
    return set(stages_run(project.run(f"{command} {target}")))


@pytest.fixture(scope="module")
def reweighted(finished, tmp_path_factory):
    """The project with a second commit, by the guide's scheme; what that outdated; and what ran."""
    project = Project(shutil.copytree(finished.root, tmp_path_factory.mktemp("scheme") / "copy"))
    stale = add_from_the_guide(project, "schemes")
    ran = run_from_the_guide(project, "reweight.scheme")
    project.commit()
    return project, stale, ran


def test_summary_has_the_stable_keys(finished):
    summary = json.loads(finished.read("metrics/summary.json"))
    errors = ("reconstruction_mse", "denoise_mae")
    assert set(summary) == {
        *(f"{m}.{key}" for m in METHODS for key in (*errors, "fd_resnet18", "fd_resnet18_std")),
        *(f"{m}.projection_mae" for m in METHODS),
        *(f"{m}.sample_{key}" for m in METHODS for key in ("precision", "recall")),
        *(f"{m}.nearest_distance" for m in (*METHODS, "held_out")),
        *(f"median.{key}" for key in errors),
        *("robust.auc", "robust.recall", "robust.false_flags", "robust.f1"),
        *("distance.features", "distance.samples", "distance.test_images"),
    }
    assert (summary["distance.features"], summary["distance.samples"]) == ("resnet18", 40)
    assert summary["robust.auc"] > 0.9
    unknown = {key for key, value in summary.items() if value is None}
    assert unknown == {key for key in summary if ".fd_" in key or ".sample_" in key}


def test_every_method_trains_for_the_same_epochs(finished):
    curves = {m: pd.read_csv(finished.root / f"metrics/loss/{m}.csv") for m in METHODS}
    assert all(list(curve.epoch) == [1, 2, 3, 4, 5, 6] for curve in curves.values())
    assert curves["robust"][:1].equals(curves["gen_rkm"][:1])
    assert curves["robust"].J.abs().max() < 1e-6
    assert not curves["vae"].equals(curves["beta_vae"])


def test_the_estimator_and_the_stages_give_the_same_model(finished):
    images = np.load(finished.root / "data/train.npy")
    ours = RobustGenRKM(epochs=6, random_state=0).fit(images)
    staged = RobustGenRKM.load(finished.root / "models/robust.safetensors")
    assert np.array_equal(ours.outlier_scores_, staged.outlier_scores_)
    assert np.array_equal(ours.sample(4, random_state=0), staged.sample(4, random_state=0))
    with pytest.raises(ValueError, match="baseline"):
        RobustGenRKM.load(finished.root / "models/vae.safetensors")


def test_a_second_repro_only_checks(project):
    assert stages_run(project.run("dvc repro")) == ["check"]
    assert project.run("git status --porcelain") == ""


def test_models_and_samples_are_versioned(finished, reweighted, tmp_path):
    project = Project(shutil.copytree(reweighted[0].root, tmp_path / "copy"))
    names = ("models/robust.safetensors", "results/robust/images.npz")
    first, second = ([each.read(name) for name in names] for each in (finished, project))
    assert not set(first) & set(second)

    changes = json.loads(project.run("dvc metrics diff HEAD~1 HEAD --json"))["metrics/summary.json"]
    assert changes["robust.reconstruction_mse"]["diff"] != 0
    assert all(key.startswith("robust.") for key in changes)

    project.run(f"dvc remote add --local --default store {tmp_path / 'remote'}")
    project.run("dvc push")
    project.run(f"git clone . {tmp_path / 'clone'}")
    clone = Project(tmp_path / "clone")
    clone.run(f"dvc remote add --local --default store {tmp_path / 'remote'}")
    clone.run("dvc pull")
    assert [clone.read(name) for name in names] == second

    project.run("git checkout HEAD~1")
    project.run("dvc checkout")
    assert [project.read(name) for name in names] == first


def test_the_guides_scheme_reruns_the_robust_method_and_keeps_flags_from_weights(reweighted):
    project, stale, ran = reweighted
    assert stale == {"reweight@robust", "explain"}
    assert ran == {
        *("check", "reweight@robust", "detail@robust", "generate@robust", "measure@robust"),
        *("explain", "evaluate", "figures"),
    }
    summary = json.loads(project.read("metrics/summary.json"))
    table = pd.read_csv(project.root / "results/images.csv").sort_values("row")
    truth, cut = np.load(project.root / "data/mask.npy"), 2.326348  # the normal 99% quantile
    assert np.allclose(table.weight, (1 / (1 + np.exp(2 * (table.score - cut)))).clip(1e-4), 1e-4)
    assert list(table.flagged) == list(table.score > cut) == list(table.reason.notna())
    assert set(table.reason.dropna()) == {"reconstructed badly"}
    assert (table.weight < 1).mean() > 0.9
    assert summary["robust.recall"] == pytest.approx(table.flagged[truth].mean(), 1e-4)
    assert summary["robust.false_flags"] < 0.1 < 0.5 < summary["robust.recall"]
    with pytest.raises(ValueError, match=r"schemes/residual\.py is missing"):
        RobustGenRKM.load(project.root / "models/robust.safetensors")


def test_the_guides_model_leaves_the_vaes_alone(project):
    stale = add_from_the_guide(project, "models")
    assert {name.partition("@")[2] or name for name in stale} == {"gen_rkm", "robust", "explain"}
    before = project.read("results/robust/images.npz")
    run_from_the_guide(project, "gen_rkm.model", "generate@robust")
    assert project.read("results/robust/images.npz") != before
    assert checkpoint.read(project.root / "models/robust.safetensors")[1]["kind"] == "absolute"
    stale = json.loads(project.run("dvc status --json"))
    assert "reweight@gen_rkm" in stale
    assert not [name for name in stale if "vae" in name]


def test_the_guides_metric_and_kind_rerun_one_stage_each(project):
    assert add_from_the_guide(project, "metrics") == {"evaluate"}
    assert add_from_the_guide(project, "kinds") == {"evaluate", "contaminate"}
    assert set(stages_run(project.run("dvc repro"))) == {"check", "evaluate", "contaminate"}
    summary = json.loads(project.read("metrics/summary.json"))
    assert all(0 < summary[f"{method}.brightness_gap"] < 1 for method in METHODS)
    project.run("dvc exp run contaminate -S contaminate.kind=upside_down")
    clean, dirty, mask = (
        np.load(project.root / f"data/{name}.npy")
        for name in ("raw/mnist_5k/train", "train", "mask")
    )
    assert mask.sum() == 40
    assert np.array_equal(dirty[mask], np.flip(clean[mask], 1))


def test_a_clone_without_a_remote_shows_results_and_reads_a_folder(finished, tmp_path, digits):
    finished.run(f"git clone . {tmp_path / 'clone'}")
    clone = Project(tmp_path / "clone")
    clone.run("git config user.name test")
    clone.run("git config user.email test@example.invalid")
    assert "robust.recall" in clone.run("dvc metrics show")
    clone.run("dvc plots show")
    assert b"robust.csv" in clone.read("dvc_plots/index.html")

    folder = tmp_path / "my images"
    write_digits(folder, digits[:100])
    clone.run(
        "dvc exp run contaminate --name slow -S train.lr=1e-5 -S dataset=folder "
        f"-S 'data.path={folder}' -S data.train_size=preset -S data.test_size=preset"
    )
    table = pd.read_csv(io.StringIO(clone.run("dvc exp show --csv"))).set_index("Experiment")
    assert float(table.loc["slow", "train.lr"]) == 1e-5
    assert np.load(clone.root / "data/train.npy").shape == (80, 8, 8, 1)

    np.save(tmp_path / "other.npy", np.full((30, 12, 12, 3), 77, np.uint8))
    clone.set(contaminate={"kind": "foreign", "fraction": 0.25, "path": f"{tmp_path}/other.npy"})
    clone.run("dvc repro contaminate")
    assert (np.load(clone.root / "data/train.npy") == 77).all((1, 2, 3)).sum() == 20


def write_digits(folder, images):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images.numpy()):
        Image.fromarray(image[..., 0]).save(folder / f"{index}.png")


OWN_IMAGES = "-S dataset=folder -S data.train_size=auto -S data.test_size=auto -S data.path"


@pytest.mark.parametrize("options", ["", "--temp --copy-paths photos", "download --ignore-errors"])
def test_images_in_the_project_never_reach_git(project, digits, options):
    write_digits(project.root / "photos", digits[:30])
    blobs = project.run(f"git hash-object {' '.join(f'photos/{row}.png' for row in range(30))}")
    command = f"dvc exp run {options} {OWN_IMAGES}=photos"
    done = subprocess.run(
        shlex.split(command), cwd=project.root, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert "data.path=photos lies in the project" in done.stderr
    assert done.returncode or "--ignore-errors" in options
    stored = project.run("git cat-file --batch-all-objects --batch-check")
    assert not set(blobs.split()) & set(stored.split())
    assert len(list(project.root.glob("photos/*.png"))) == 30


def test_a_change_behind_a_linked_folder_is_seen(project, digits, tmp_path):
    write_digits(project.root / "data/originals", digits[:20])
    write_digits(tmp_path / "elsewhere", digits[20:40])
    (project.root / "data/originals/linked").symlink_to(tmp_path / "elsewhere")
    project.run(f"dvc exp run contaminate {OWN_IMAGES}=data/originals")
    assert stages_run(project.run("dvc repro download")) == ["check"]
    write_digits(tmp_path / "elsewhere", digits[40:41])
    assert stages_run(project.run("dvc repro download")) == ["check", "download"]
    read = [np.load(project.root / f"data/raw/folder/{part}.npy") for part in ("train", "test")]
    expected = [*digits[:20].numpy(), *digits[21:41].numpy()]
    assert {x.tobytes() for x in np.concatenate(read)} == {x.tobytes() for x in expected}


def test_a_stage_prints_any_path_to_a_file_in_windows_encoding(project, tmp_path):
    (tmp_path / "写真 −1").mkdir()
    project.set(contaminate={"kind": "foreign", "path": str(tmp_path / "写真 −1")})
    command, windows = [sys.executable, "-m", "stages.check"], {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output(command, cwd=project.root, env=ENVIRONMENT | windows)
    assert rb"\u5199\u771f \u22121" in printed


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("dataset=mnst", "Valid values: mnist_5k"),
        ("+sead=1 -S evaluate.features=vgg", "(?s)Valid values: resnet18, inc.*sead is unknown"),
    ],
)
def test_a_bad_parameter_stops_the_run_before_anything_is_lost(project, override, message):
    output = project.run(f"dvc exp run -S train.epochs=4 -S {override}", succeeds=False)
    assert stages_run(output) == ["check"]
    assert re.search(message, output)
    assert "Traceback" not in output
    assert project.run("git status --porcelain").split() == ["M", "params.yaml"]
    assert (project.root / "models/base/vae.safetensors").exists()


def test_killed_training_resumes_and_ends_with_the_same_model(project):
    project.set(train={"epochs": 12})
    command, model = "python -m stages.train gen_rkm", "models/base/gen_rkm.safetensors"
    project.run(command)
    unbroken = project.read(model)
    (project.root / model).unlink()

    def resume_files():
        return list(project.root.glob(".checkpoints/*.resume"))

    with subprocess.Popen(shlex.split(command), cwd=project.root, env=ENVIRONMENT) as process:
        while not resume_files() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not (project.root / model).exists()
    assert "Resuming after epoch" in project.run(command)
    assert project.read(model) == unbroken
    assert not resume_files()


def test_a_python_without_the_packages_says_to_activate(project):
    assert "activate" in project.run("python -I -S stages/__init__.py", succeeds=False)
