"""The import rule, and what dvc.yaml must declare."""

import ast
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import yaml
from dvc.repo import Repo

ROOT = Path(__file__).parents[1]

# A module imports only from lower layers or from its own folder.
LAYERS = [
    {"runtime"},
    {"numerics", "images"},
    {"networks", "machines"},
    {"models", "detection"},
    {"training", "scanning"},
    {"generation", "reweighting", "repairing"},
    {"legacy"},
    {"estimators"},
    {"datasets", "metrics", "figures"},
    {"report", "curating", "plugins"},  # the plug-ins are found by name, and imported by no module
    {"review"},
    {"cli"},
    {"__main__"},
]
LAYER_OF = {name: level for level, names in enumerate(LAYERS) for name in names}
# Models never see where images come from, nor how they are judged.
SIDE_FOLDERS = {"datasets", "metrics", "figures", "report", "curating", "review"}
SIDE_DOORS = {("report", "figures"), ("plugins", "metrics"), ("curating", "datasets")}
SIDE_DOORS |= {("review", "curating"), ("review", "datasets")}
MODULES = sorted(set(ROOT.glob("rkm/**/*.py")) - {ROOT / "rkm/__init__.py"})


@cache
def imported_names(path):
    return tuple(_imported_names(path))


def _imported_names(path):
    tree = ast.parse(path.read_bytes())
    tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path}: use absolute imports"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def files_run_by_importing(name):
    parts = name.split(".")
    for length in range(1, len(parts) + 1):
        stem = ROOT.joinpath(*parts[:length])
        yield from filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py")))


def transitive_files(name):
    found, names = set(), [name]
    while names:
        for path in set(files_run_by_importing(names.pop())) - found:
            found.add(path)
            names += imported_names(path)
    return found


@pytest.fixture(scope="module")
def stages():
    with Repo(str(ROOT), config={"core": {"no_scm": True}}) as repo:
        return {stage.name: stage for stage in repo.index.stages}


def dependencies(stage):
    return {Path(dependency.fs_path) for dependency in stage.deps}


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(ROOT)))
def test_import_rule(path):
    own = path.relative_to(ROOT).with_suffix("").parts[1]
    level = LAYER_OF[own]
    for name in imported_names(path):
        package, *rest = name.split(".")
        assert package not in {"stages", "dvc", "yaml"}
        if package == "rkm" and rest[0] != own:
            assert LAYER_OF[rest[0]] < level, f"{own} imports {name}"
            if own != "cli" and (own, rest[0]) not in SIDE_DOORS:
                assert rest[0] not in SIDE_FOLDERS, f"{own} imports {name}"


def test_deps_cover_imports(stages):
    for name, stage in stages.items():
        python, flag, module, *_ = stage.cmd.split()
        assert (python, flag) == ("python", "-m")
        imported, declared = transitive_files(module), dependencies(stage)
        for folder in declared & set(ROOT.glob("rkm/plugins/*")):
            for plugin in folder.glob("*.py"):
                imported |= transitive_files(f"rkm.plugins.{folder.name}.{plugin.stem}")
        imported.discard(ROOT / "rkm/plugins/__init__.py")  # it holds no code
        assert ROOT / "rkm/runtime/errors.py" in imported
        missing = {path for path in imported if not declared & {path, *path.parents}}
        assert not missing, f"{name} imports modules that its deps lack"
        spare = {path for path in declared if path.suffix == ".py"} - imported
        assert not spare, f"{name} lists modules that it does not import"


@pytest.mark.parametrize(
    ("file", "name", "modules", "readers"),
    [
        ("mask.npy", b"TRUE_MASK", {"files", "contaminate", "truth"}, {"evaluate", "figures"}),
        ("mask.npy", b"true_mask", {"truth", "evaluate", "figures"}, {"evaluate", "figures"}),
        ("factors.npy", b"true_factors", {"files", "download", "evaluate"}, {"evaluate"}),
    ],
)
def test_only_evaluation_sees_the_truth(stages, file, name, modules, readers):
    declared = {s.name for s in stages.values() if file in {p.name for p in dependencies(s)}}
    assert declared == readers
    users = {path.stem for path in ROOT.glob("stages/**/*.py") if name in path.read_bytes()}
    assert users == modules


def test_only_evaluation_tracks_the_users_truth(stages):
    def keys(stage):
        return {key for dependency in stage.params for key in dependency.params}

    tracking = {name for name, stage in stages.items() if keys(stage) & {"data", "data.truth"}}
    assert tracking == {"evaluate", "figures"}
    described = yaml.safe_load((ROOT / "dvc.yaml").read_bytes())["stages"]
    assert {name for name, stage in described.items() if "data.truth" in str(stage)} == tracking


def test_no_output_keeps_its_stage_out_of_the_run_cache(stages):
    outputs = [output for stage in stages.values() for output in stage.outs]
    assert [str(o) for o in outputs if not (o.use_cache or o.is_metric or o.is_plot)] == []


def test_a_stage_that_tracks_a_parameter_tracks_its_preset(stages):
    presets = yaml.safe_load((ROOT / "params.yaml").read_bytes())
    preset = presets["presets"][presets["dataset"]]
    for name, stage in stages.items():
        keys = {key for dependency in stage.params for key in dependency.params}
        for key in keys:
            if key.partition(".")[0] in preset:
                wanted = {f"presets.{presets['dataset']}.{k}" for k in (key, key.split(".")[0])}
                assert key in ("data.truth", "data.decisions") or wanted & keys, name


@pytest.mark.parametrize(
    ("module", "needed"),
    [
        *(("check", ""), ("contaminate", ""), ("features", ""), ("evaluate", "")),
        *(("figures", "matplotlib"), ("reweight", "torch")),
    ],
)
def test_a_stage_starts_without_the_heavy_imports_of_others(module, needed):
    code = f"import sys, stages.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    heavy = {"torch", "torchvision", "timm", "pandas", "sklearn", "matplotlib"}
    assert heavy.intersection(loaded) == set(needed.split())


def test_training_sees_no_data_but_the_dirty_images(stages):
    learners = "train", "reweight", "detail"
    training = [stage for name, stage in stages.items() if name.startswith(learners)]
    for stage in [*training, stages["features"]]:
        data = {p.name for p in dependencies(stage) if ROOT / "data" in p.parents}
        known = ["scan.safetensors", "copies.npy", "decisions.npy"]
        more = {"features": ["rkm-originals"], "reweight@robust": known}
        assert data == {"train.npy", *more.get(stage.name, [])}
