import re
import shutil
from pathlib import Path

import pytest

from paper import docs

ROOT = Path(__file__).parents[1]


def test_the_estimators_example_runs(tmp_path, monkeypatch):
    page = (ROOT / "docs/your-images.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, names := {})
    assert names["new"].shape == (64, 8, 8)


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
    (tmp_path / "README.md").write_text(readme.replace("| Without weights: ", "| 1"), "utf-8")
    summary = tmp_path / "metrics/summary.json"
    summary.write_text(re.sub(r'("robust.recall": )[\d.]+', r"\g<1>0.37", summary.read_text()))
    assert stale(tmp_path) == ["README.md", "results.md"]
    assert "| 0.37 |" in dict(docs.pages(tmp_path))[tmp_path / "docs/results.md"]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
