"""The docs' commands that take hours or data go as far as their own parsers and `check`."""

import argparse
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path
from unittest.mock import MagicMock

import click
import pytest
from dvc.cli import parse_args
from dvc.utils.hydra import apply_overrides, get_hydra_sweeps
from torch.distributed.run import get_args_parser

from paper.plan import parse_options
from rkm.utils.errors import RKMError
from stages.support.params import load_params
from tests.docs.blocks import PAGES, ROOT, commands

COMMANDS = sorted({shlex.join(words) for page in PAGES for words in commands(page)})
OTHER_PROGRAMS = {"git", "hf", "pip", "pytest", "sudo"}
PEERS = "pyod.models.ecod pyod.models.iforest pyod.models.knn skimage.metrics skimage.restoration"
PLACE = re.compile(r"(?<![^=])/.+")  # an absolute path, as a word or as a value


class Accepted(Exception):
    pass


def place(found):
    """A stand-in for the reader's folder or file, outside the working folder as theirs is."""
    path = Path(f"{Path.cwd()}-elsewhere") / found[0].lstrip("/")
    (path.parent if path.suffix else path).mkdir(parents=True, exist_ok=True)
    if path.suffix:
        path.touch()
    return str(path)


def parameters(overrides):
    for each in get_hydra_sweeps({"params.yaml": overrides}):
        shutil.copy(ROOT / "params.yaml", "params.yaml")
        apply_overrides("params.yaml", each["params.yaml"])
        load_params()


def dvc(*words):
    overrides = getattr(parse_args(words), "set_param", [])
    guides = {"reweight.scheme=residual", "gen_rkm.model=absolute"}  # these need the guide's files
    overrides = [each for each in overrides if each not in guides]
    if overrides:
        parameters(overrides)


def make(target, arguments="ARGS="):
    assert f"\n{target}:" in (ROOT / "Makefile").read_text()
    if target == "paper":
        words = [PLACE.sub(place, word) for word in shlex.split(arguments.removeprefix("ARGS="))]
        options = parse_options(words)
        for dataset in options.datasets:
            parameters([f"dataset={dataset}", *options.overrides])


def torchrun(*words):
    options = get_args_parser().parse_args(words)
    python("-m", options.training_script, *options.training_script_args)


def python(flag, module, *words):
    def accept(*_):
        raise Accepted

    assert flag == "-m"
    for word in words:
        if word.endswith("/"):
            Path(word).mkdir(parents=True, exist_ok=True)
        elif word.endswith((".csv", "repair.safetensors")) and "/" not in word:
            Path(word).touch()
    parse = argparse.ArgumentParser.parse_args
    with pytest.MonkeyPatch.context() as patch:
        for name in PEERS.split():
            patch.setitem(sys.modules, name, MagicMock())
        patch.setattr(sys, "argv", [module, *words])
        patch.setattr(argparse.ArgumentParser, "parse_args", lambda *all: accept(parse(*all)))
        patch.setattr("rkm.cli.group.Command.invoke", accept)
        patch.setattr(click.Context, "invoke", invoking_groups_only(accept))
        with pytest.raises(Accepted):
            runpy.run_module(module, run_name="__main__")


def invoking_groups_only(instead):
    return lambda context, *_, **__: isinstance(context.command, click.Group) or instead()


def check(command):
    program, *words = shlex.split(command)
    words = [word if word.startswith("ARGS=") else PLACE.sub(place, word) for word in words]
    {"dvc": dvc, "make": make, "python": python, "torchrun": torchrun}[program](*words)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize(
    "command", [each for each in COMMANDS if each.split()[0] not in {"rkm", *OTHER_PROGRAMS}]
)
def test_a_command_is_accepted(command):
    check(command)


@pytest.mark.parametrize(
    ("command", "refusal"),
    [
        ("dvc exp run -S train.lr=1e-3,-1", RKMError),
        ("make paper 'ARGS=--datasets mnst'", RKMError),
        ("make repor", AssertionError),
        ("python -m benchmarks.evidence images/ --cuont 3", SystemExit),
        ("python -m benchmarks.family --only nothing", SystemExit),
        ("torchrun -m rkm fit images.npy --epoch 3", SystemExit),
    ],
)
def test_a_slip_is_noticed(command, refusal):
    with pytest.raises(refusal):
        check(command)
