"""Released names keep working, and a setting has one name wherever it is given."""

import json
import re
from pathlib import Path

import pytest
import torch

import rkm
from stages.support.params import load_params
from tests import released

ROOT = Path(__file__).parents[1]
RELEASE = ROOT / "tests/fixtures/release1"
NAMES = json.loads((RELEASE / "names.json").read_bytes())
# The changelog has an upgrade step for each of these.
CHANGED_DEFAULTS = {"RobustGenRKM.__init__": {"random_state": "0"}}


def test_released_calls_bind_as_they_did():
    today = released.methods()
    for name, then in NAMES["methods"].items():
        now = today[name]
        assert now["in order"][: len(then["in order"])] == then["in order"], name
        expected = then["defaults"] | CHANGED_DEFAULTS.get(name, {})
        assert expected.items() <= now["defaults"].items(), name
        assert all(now["defaults"][key] for key in now["defaults"].keys() - then["defaults"]), name


def test_released_flags_keep_their_choices():
    today = released.flags()
    for command, flags in NAMES["flags"].items():
        arguments = [name for name in flags if not name.startswith("-")]  # No user types these.
        assert len(arguments) == sum(not name.startswith("-") for name in today[command]), command
        for flag in flags.keys() - set(arguments):
            assert set(flags[flag]) <= set(today[command][flag]), (command, flag)


def test_released_parameters_and_metric_keys_remain():
    assert load_params(RELEASE / "params.yaml") == load_params(ROOT / "params.yaml")
    assert set(NAMES["metrics"]) <= json.loads((ROOT / "metrics/summary.json").read_bytes()).keys()


def test_a_released_attention_layer_unpickles():
    layer, tokens, recorded = torch.load(RELEASE / "attention.pt", weights_only=False)
    assert type(layer) is rkm.PrimalAttention
    torch.testing.assert_close(layer(tokens)[0], recorded)


@pytest.mark.parametrize(
    ("command", "estimator"), [("scan", "Scanner"), ("repair", "Repairer"), ("fit", "RobustGenRKM")]
)
def test_a_flag_has_its_python_name_or_is_listed_as_an_exception(command, estimator):
    page = (ROOT / "docs/compatibility.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`(--[\w-]+)`", "".join(re.findall(r"^\|.*", page, re.MULTILINE))))
    about_files = {"--output", "--force", "--size", "--embeddings", "--heat-maps"}
    in_python = {
        f"--{argument.replace('_', '-')}"
        for name, method in released.methods().items()
        if name.startswith(f"{estimator}.")
        for argument in method["defaults"]
    }
    flags = {flag for flag in released.flags()[command] if flag.startswith("--")}
    assert flags - in_python - about_files - listed == set()
