"""The examples of docs/machines.md run, and print what their comments say."""

import re
from pathlib import Path

import pytest

from rkm import machines

PAGE = (Path(__file__).parents[2] / "docs/machines.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("code", EXAMPLES, ids=lambda code: re.findall(r"import (.*)", code)[-1])
def test_example(code, capsys):
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"\)  # (.*)", code)


@pytest.mark.parametrize("name", machines.__all__)
def test_every_machine_has_an_example(name):
    assert any(f"{name}(" in code for code in EXAMPLES)
