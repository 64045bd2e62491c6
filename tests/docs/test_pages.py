import re
import shutil

import pytest

import rkm
from docs import api
from paper import docs
from rkm import extend, machines
from tests import released
from tests.docs.blocks import PAGES, ROOT


def stale(root):
    return [path.name for path, text in docs.pages(root) if text != path.read_text("utf-8")]


def test_the_tables_say_what_the_metrics_do():
    assert stale(ROOT) == [], "Run `make record`, or only `python -m paper.docs`."
    shown = {name for _, text in docs.pages(ROOT) for name in docs.BLOCK.findall(text)}
    assert shown == docs.TABLES.keys()


def test_a_changed_metric_or_an_edited_table_is_noticed(tmp_path):
    for name in ("docs", "metrics"):
        shutil.copytree(ROOT / name, tmp_path / name)
    readme = (ROOT / "README.md").read_text("utf-8")
    (tmp_path / "README.md").write_text(readme.replace("| MNIST | ", "| MNIST | 1"), "utf-8")
    summary = tmp_path / "metrics/summary.json"
    summary.write_text(re.sub(r'("robust.recall": )[\d.]+', r"\g<1>0.37", summary.read_text()))
    assert stale(tmp_path) == ["README.md", "results.md"]
    assert "| 0.37 |" in dict(docs.pages(tmp_path))[tmp_path / "docs/results.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_says_what_the_code_does():
    assert api.PAGE.read_text(encoding="utf-8") == api.page(), "Run `python -m docs.api`."


def test_the_reference_has_every_public_method():
    entries = dict(re.findall(r"^### `(\w+)`(.*?)(?=^#|\Z)", api.page(), re.MULTILINE | re.DOTALL))
    methods = (name.split(".") for name in released.methods() if "__init__" not in name)
    missing = [(owner, name) for owner, name in methods if f"- `{name}(" not in entries[owner]]
    assert missing == [("PrimalAttention", "extra_repr")]  # Only torch calls this one.


def test_the_manual_names_every_option():
    named = set(re.findall(r"--[\w-]+", "".join(page.read_text("utf-8") for page in PAGES)))
    options = {flag for flags in released.flags().values() for flag in flags if flag[:2] == "--"}
    assert options - named <= {"--output"}  # The manual writes -o.


def test_the_site_has_the_docstring_of_every_public_name():
    page = (ROOT / "docs/docstrings.rst").read_text(encoding="utf-8")
    listed = re.findall(r"auto(?:class|function):: (\S+)", page)
    homes = rkm, extend, machines
    assert sorted(listed) == sorted(f"{x.__name__}.{name}" for x in homes for name in x.__all__)
