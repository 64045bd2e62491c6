"""The example plug-ins of docs/extending.md, and the commands that select them."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/extending.md"


def add_plugin(project, group):
    """Save the guide's file for a group in the project's plugins/."""
    pattern = rf"`(plugins/{group}/\w+\.py)`:\s+```python\n(.*?)```"
    name, code = re.search(pattern, PAGE.read_text(encoding="utf-8"), re.DOTALL).groups()
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    (project / name).write_text(code, encoding="utf-8")


def command_for(parameter):
    pattern = rf"^dvc exp run -S {parameter}=[^#\n]*"
    return re.search(pattern, PAGE.read_text(encoding="utf-8"), re.MULTILINE)[0]
