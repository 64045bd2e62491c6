"""What dvc.yaml lets each stage depend on. import-linter holds the import rule within rkm."""

import subprocess
import sys
from pathlib import Path

import grimp
import pytest
from dvc.repo import Repo

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def repo():
    with Repo(str(ROOT), config={"core": {"no_scm": True}}) as repo:
        yield repo


@pytest.fixture(scope="module")
def stages(repo):
    return {stage.name: stage for stage in repo.index.stages}


def dependencies(stage):
    return {Path(dependency.fs_path) for dependency in stage.deps}


def file_of(module):
    stem = ROOT.joinpath(*module.split("."))
    return stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")


def test_each_stages_deps_cover_what_it_imports(repo, stages):
    graph = grimp.build_graph("rkm", "stages", exclude_type_checking_imports=True, cache_dir=None)
    # Python runs a package's __init__.py before any of its modules. The two roots compute nothing.
    for module in graph.modules:
        package = module.rpartition(".")[0]
        if "." in package:
            graph.add_import(importer=module, imported=package)
    for name, stage in stages.items():
        if stage.always_changed:
            continue
        module = stage.cmd.split()[2]
        imported = {file_of(each) for each in {module, *graph.find_upstream_modules(module)}}
        assert ROOT / "rkm/utils/errors.py" in imported
        declared = dependencies(stage)
        missing = {path for path in imported if not declared & {path, *path.parents}}
        assert not missing, f"{name} imports modules that its deps lack"
        ignored = {path for path in imported if repo.dvcignore.is_ignored_file(str(path))}
        assert not ignored, f"{name} imports modules that .dvcignore hides"


def test_no_output_keeps_its_stage_out_of_the_run_cache(stages):
    """DVC does that for an output kept in Git, unless it is listed under `metrics` or `plots`."""
    outputs = [output for stage in stages.values() for output in stage.outs]
    assert [str(o) for o in outputs if not (o.use_cache or o.is_metric or o.is_plot)] == []


@pytest.mark.parametrize(
    ("module", "needed"),
    [("check", ""), ("contaminate", ""), ("train", "torch"), ("evaluate", "matplotlib")],
)
def test_a_stage_starts_without_the_heavy_imports_of_others(module, needed):
    code = f"import sys, stages.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    heavy = {"torch", "torchvision", "timm", "pandas", "sklearn", "matplotlib"}
    assert heavy.intersection(loaded) == set(needed.split())
