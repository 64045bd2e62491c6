"""Real DVC on a tiny copy of the project. One run is shared, and each test works on a copy of it.

These tests are about what DVC runs and keeps. What the stages compute is in test_stages.py.
"""

import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dvc.repo import Repo
from dvc.utils.hydra import apply_overrides
from PIL import Image

from tests.processes import Python
from tests.stages import guide

pytestmark = pytest.mark.pipeline

ROOT = Path(__file__).parents[2]
METHODS = ("vae", "beta_vae", "gen_rkm", "robust")
TINY = [
    *("data.train_size=200", "data.test_size=20", "model.channels=[8,8]"),
    *("train.epochs=1", "reweight.epochs=2", "evaluate.samples=10", "evaluate.draws=2"),
]
OWN_IMAGES = "-S dataset=folder -S data.train_size=auto -S data.test_size=auto -S data.path"
GENERATING = {"generate", "generate_baselines"}
TRAINING = {"train", "reweight", "baselines"}
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")} | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "GIT_CONFIG_GLOBAL": os.devnull,
}


class Project:
    def __init__(self, root):
        self.root = root

    def run(self, command, succeeds=True):
        """Return all that the command prints. With `succeeds=None`, it may end either way."""
        program, *arguments = shlex.split(command)
        if program != "dvc":
            return self.run_unforked(command, succeeds)
        dvc = Python("-m", "tests.stages.forking_dvc", *arguments, cwd=self.root, env=ENVIRONMENT)
        output = dvc.finish(None)
        assert succeeds in (None, dvc.process.exitcode == 0), output
        return output

    def run_unforked(self, command, succeeds=True):
        """Do as `run` does, but let DVC start its stages in its own, slower way."""
        result = subprocess.run(
            shlex.split(command),
            cwd=self.root,
            env=ENVIRONMENT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert succeeds in (None, result.returncode == 0), result.stdout
        return result.stdout

    def copy(self, parent):
        return Project(shutil.copytree(self.root, parent / "copy"))

    def set(self, *overrides):
        apply_overrides(self.root / "params.yaml", list(overrides))

    def identify(self):
        self.run("git config user.name test")
        self.run("git config user.email test@example.invalid")

    def commit(self):
        self.run("git add --all")
        self.run("git commit --message run")

    def read(self, name):
        return (self.root / name).read_bytes()

    def outdated(self):
        """Return the stages whose own inputs have changed, but for `check`, which always runs."""
        with chdir(self.root), Repo() as repo:
            return set(repo.status()) - {"check"}


def stages_run(output):
    return re.findall(r"Running stage '(.+)'", output)


def write_digits(folder, images):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images.numpy()):
        Image.fromarray(image[..., 0]).save(folder / f"{index}.png")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("a project"))
    for name in ("rkm", "stages", "plugins", ".dvc"):
        ignored = shutil.ignore_patterns("cache", "tmp", "config.local") if name == ".dvc" else None
        shutil.copytree(ROOT / name, project.root / name, ignore=ignored)
    for name in ("dvc.yaml", "params.yaml", ".gitignore", ".dvcignore"):
        shutil.copy(ROOT / name, project.root)
    project.set(*TINY)
    project.run("git init")
    project.identify()
    project.commit()
    project.output = project.run("dvc repro")
    project.commit()
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copy(tmp_path)


@pytest.fixture(scope="module")
def reweighted(finished, tmp_path_factory):
    """The project with a second commit, which was run with the guide's scheme."""
    project = finished.copy(tmp_path_factory.mktemp("scheme"))
    guide.add_plugin(project.root, "schemes")
    project.output = project.run(guide.command_for("reweight.scheme"))
    project.commit()
    return project


def test_a_run_warns_of_nothing_and_fetches_its_network_before_training(finished):
    assert "warning" not in finished.output.lower()
    order = stages_run(finished.output)
    assert order.index("reference") < order.index("train")


def test_summary_has_the_stable_keys(finished):
    summary = json.loads(finished.read("metrics/summary.json"))
    errors = ("reconstruction_mse", "denoise_mae")
    assert set(summary) == {
        *(f"{m}.{key}" for m in METHODS for key in (*errors, "fd_resnet18", "fd_resnet18_std")),
        *(f"{m}.{key}" for m in METHODS for key in ("projection_mae", "kid_resnet18")),
        *(f"{m}.sample_{key}" for m in METHODS for key in ("precision", "recall")),
        *(f"{m}.nearest_distance" for m in (*METHODS, "held_out")),
        *(f"median.{key}" for key in errors),
        *("robust.auc", "robust.recall", "robust.false_flags", "robust.f1"),
        *("distance.features", "distance.samples", "distance.test_images"),
    }
    assert (summary["distance.features"], summary["distance.samples"]) == ("resnet18", 10)
    assert summary["robust.auc"] > 0.9
    unknown = {key for key, value in summary.items() if value is None}
    assert unknown == {key for key in summary if ".fd_" in key or ".sample_" in key}


def test_every_method_trains_for_the_same_epochs(finished):
    curves = {m: pd.read_csv(finished.root / f"metrics/loss/{m}.csv") for m in METHODS}
    assert all(list(curve.epoch) == [1, 2, 3] for curve in curves.values())
    assert curves["robust"][:1].equals(curves["gen_rkm"][:1])
    assert curves["robust"].J.abs().max() < 1e-6
    assert not curves["vae"].equals(curves["beta_vae"])


def test_a_second_repro_only_checks(project):
    assert stages_run(project.run_unforked("dvc repro")) == ["check"]
    assert project.run("git status --porcelain") == ""


def test_a_changed_parameter_outdates_the_stages_that_read_it(project):
    original = project.read("params.yaml")
    for override, readers in {
        "++reweight.scheme_params.sharpness=3": {"reweight"},
        "reweight.lr_decay=true": {"reweight", "baselines"},
        "detail.enabled=true": {"reweight", "baselines"},
        "++gen_rkm.model_params.power=3": {"train"},
        "++contaminate.kind_params.power=3": {"contaminate"},
        "++evaluate.metric_params.power=3": {"evaluate"},
        "generate.sampler=gaussian": GENERATING,
        "evaluate.features=dinov2": {"reference", *GENERATING, "evaluate"},
    }.items():
        (project.root / "params.yaml").write_bytes(original)
        project.set(override)
        assert project.outdated() == readers, override
    project.set("presets.mnist_5k.train.lr=0.1")
    assert project.outdated() >= TRAINING


def test_a_new_file_outdates_the_stages_that_could_import_it(project):
    for folder, importers in {
        "plugins/schemes": {"reweight"},
        "plugins/models": TRAINING | GENERATING,
        "plugins/corruptions": {"contaminate"},
        "plugins/metrics": {"evaluate"},
        "rkm/experiments": {"download", "reference", "contaminate", *GENERATING, "evaluate"},
        "rkm/cli": set(),
    }.items():
        (project.root / folder / "new.py").write_text("NEW = 1\n")
        assert project.outdated() == importers, folder
        (project.root / folder / "new.py").unlink()


def test_the_guides_scheme_reruns_the_robust_method_and_keeps_flags_from_weights(reweighted):
    assert stages_run(reweighted.output) == ["check", "reweight", "generate", "evaluate"]
    summary = json.loads(reweighted.read("metrics/summary.json"))
    table = pd.read_csv(reweighted.root / "results/images.csv").sort_values("row")
    truth = np.load(reweighted.root / "data/mask.npy")
    threshold = 2.326348  # the normal distribution's 99% quantile
    sharpness = float(re.search(r"sharpness=([\d.]+)", guide.command_for("reweight.scheme"))[1])
    fading = 1 / (1 + np.exp(sharpness * (table.score - threshold)))
    assert np.allclose(table.weight, fading.clip(1e-4), 1e-4)
    assert list(table.flagged) == list(table.score > threshold) == list(table.reason.notna())
    assert set(table.reason.dropna()) == {"reconstructed badly"}
    assert summary["robust.recall"] == pytest.approx(table.flagged[truth].mean(), 1e-4)
    assert summary["robust.false_flags"] < 0.1 < 0.5 < summary["robust.recall"]


def test_models_and_samples_are_versioned(finished, reweighted, tmp_path):
    project = reweighted.copy(tmp_path)
    names = ("models/robust.safetensors", "results/robust/images.npz")
    first, second = ([each.read(name) for name in names] for each in (finished, project))
    assert not set(first) & set(second)

    changes = json.loads(project.run("dvc metrics diff HEAD~1 HEAD --json"))["metrics/summary.json"]
    old, new = (json.loads(each.read("metrics/summary.json")) for each in (finished, project))
    assert changes
    assert set(changes) == {key for key in new if new[key] != old[key]}
    assert all(key.startswith("robust.") for key in changes)

    project.run(f"dvc remote add --local --default store {tmp_path / 'remote'}")
    project.run("dvc push")
    project.run(f"git clone . {tmp_path / 'clone'}")
    clone = Project(tmp_path / "clone")
    shutil.copy(project.root / ".dvc/config.local", clone.root / ".dvc")
    clone.run("dvc pull")
    assert [clone.read(name) for name in names] == second

    project.run("git checkout HEAD~1")
    project.run("dvc checkout")
    assert [project.read(name) for name in names] == first


def test_a_clone_without_a_remote_shows_results_and_reads_a_folder(finished, tmp_path, digits):
    finished.run(f"git clone . {tmp_path / 'clone'}")
    clone = Project(tmp_path / "clone")
    clone.identify()
    assert "robust.recall" in clone.run("dvc metrics show")
    clone.run("dvc plots show")
    assert b"robust.csv" in clone.read("dvc_plots/index.html")

    folder = tmp_path / "my images"
    write_digits(folder, digits[:100])
    clone.run(f"dvc exp run contaminate --name slow -S train.lr=1e-5 {OWN_IMAGES}='{folder}'")
    table = pd.read_csv(io.StringIO(clone.run("dvc exp show --csv"))).set_index("Experiment")
    assert float(table.loc["slow", "train.lr"]) == 1e-5
    page = (ROOT / "docs/pipeline.md").read_text(encoding="utf-8")
    shown = clone.run(re.search(r"^dvc exp show.*", page, re.MULTILINE)[0])
    assert all(word in shown for word in ("slow", "robust.f1", "train.lr", "1e-05"))
    # The distance is null in so small a run, and its column is left out.
    assert max(map(len, shown.splitlines())) + len("   robust.fd_resnet18") <= 120
    assert np.load(clone.root / "data/train.npy").shape == (80, 8, 8, 1)


@pytest.mark.parametrize("options", ["", "--temp --copy-paths photos", "download --ignore-errors"])
def test_images_in_the_project_never_reach_git(project, digits, options):
    write_digits(project.root / "photos", digits[:30])
    blobs = project.run(f"git hash-object {' '.join(f'photos/{row}.png' for row in range(30))}")
    succeeds = None if "--ignore-errors" in options else False
    output = project.run(f"dvc exp run {options} {OWN_IMAGES}=photos", succeeds)
    assert "data.path=photos lies in the project" in output
    stored = project.run("git cat-file --batch-all-objects --batch-check")
    assert not set(blobs.split()) & set(stored.split())
    assert len(list(project.root.glob("photos/*.png"))) == 30


def test_a_change_behind_a_link_outdates_the_stages_that_read_that_file(project, digits, tmp_path):
    write_digits(project.root / "data/mine", digits[:20])
    write_digits(tmp_path / "images", digits[20:40])
    write_digits(tmp_path / "foreign", digits[40:50])
    (tmp_path / "truth.csv").write_text("path\n0.png\n")
    (tmp_path / "decisions.csv").write_text("path,decision\n0.png,keep\n")
    (project.root / "data/mine/linked").symlink_to(tmp_path / "images")
    for name in ("truth.csv", "decisions.csv", "foreign"):
        (project.root / "data" / name).symlink_to(tmp_path / name)
    project.set(
        *("dataset=folder", "data.path=data/mine", "data.truth=data/truth.csv"),
        *("data.decisions=data/decisions.csv", "contaminate.kind=foreign"),
        "contaminate.path=data/foreign",
    )

    def readers_of_changes():
        """Run `check`, and return the stages that depend on a manifest that it changes."""
        manifests = sorted((project.root / "data/rkm-manifests").iterdir())
        before = {path: path.read_bytes() for path in manifests}
        project.run("python -m stages.check")
        changed = {str(path) for path in manifests if path.read_bytes() != before[path]}
        return {stage.name for stage in stages if changed & {dep.fs_path for dep in stage.deps}}

    with Repo(str(project.root)) as repo:
        stages = repo.index.stages
    readers_of_changes()
    assert readers_of_changes() == set()
    write_digits(tmp_path / "images", digits[50:51])
    assert readers_of_changes() == {"download", "contaminate"}
    write_digits(tmp_path / "foreign", digits[51:52])
    assert readers_of_changes() == {"contaminate"}
    (tmp_path / "decisions.csv").write_text("path,decision\n0.png,reject\n")
    assert readers_of_changes() == {"contaminate"}
    (tmp_path / "truth.csv").write_text("path\n1.png\n")
    assert readers_of_changes() == {"download", "evaluate"}


def test_a_changed_manifest_is_seen_by_dvc(project):
    (project.root / "data/rkm-manifests/truth.json").write_text('{"data.truth": "other"}')
    assert project.outdated() == {"download", "evaluate"}


def test_a_stage_prints_any_path_to_a_file_in_windows_encoding(project, tmp_path):
    (tmp_path / "写真 −1").mkdir()
    project.set("contaminate.kind=foreign", f"contaminate.path='{tmp_path / '写真 −1'}'")
    command, windows = [sys.executable, "-m", "stages.check"], {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output(command, cwd=project.root, env=ENVIRONMENT | windows)
    assert rb"\u5199\u771f \u22121" in printed


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("dataset=mnst", "Valid values: mnist_5k"),
        ("+sead=1 evaluate.features=vgg", "(?s)Valid values: resnet18, inc.*sead is unknown"),
        ("dataset=folder data.path=data/gone", "data.path=data/gone does not exist"),
        ("dataset=folder data.path=''", "data.path is not set"),
    ],
)
def test_a_bad_parameter_stops_plain_repro_before_anything_is_lost(project, overrides, message):
    project.set("train.epochs=4", *overrides.split())
    output = project.run("dvc repro", succeeds=False)
    assert stages_run(output) == ["check"]
    assert re.search(message, output)
    assert "Traceback" not in output
    assert project.run("git status --porcelain").split() == ["M", "params.yaml"]
    assert (project.root / "models/base/vae.safetensors").exists()


def test_a_python_without_the_packages_says_to_activate():
    assert "activate" in Project(ROOT).run("python -I -S stages/__init__.py", succeeds=False)
