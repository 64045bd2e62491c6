import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_estimators_example_runs(tmp_path, monkeypatch):
    page = (ROOT / "docs/your-images.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, names := {})
    assert names["new"].shape == (64, 8, 8)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
