"""The files in `rkm/plugins/`, each found by its name.

No table lists them and no module imports them, so adding one changes no other file.
"""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from rkm.utils.errors import RKMError

FOLDER = Path(__file__).parents[1] / "plugins"
DEFINES = {"schemes": "Scheme", "models": "Model", "kinds": "spoil", "metrics": "measure"}


def names(group: str, built_in: Iterable[str] = ()) -> list[str]:
    """The built-in names, then the group's. It imports nothing. A `_` hides a helper's file."""
    found = list(built_in)
    for path in sorted((FOLDER / group).glob("[!_]*.py")):
        if path.stem in found:
            raise RKMError(f"{_place(group, path.stem)} has a built-in name. Rename the file.")
        if path.stem.isidentifier():  # not an editor's lock file, nor `huber copy.py`
            found.append(path.stem)
    return found


def load(group: str, name: str, attribute: str | None = None) -> Any:
    """What such a file must define, or else its `attribute`."""
    attribute = attribute or DEFINES[group]
    if name not in names(group):
        raise RKMError(f"{_place(group, name)} is missing. Put that file back, or check the name.")
    module = import_module(f"rkm.plugins.{group}.{name}")
    if not hasattr(module, attribute):
        raise RKMError(
            f"{_place(group, name)} does not define `{attribute}`. Add it, as in "
            "docs/extending.md, or start the file's name with _ if it is a helper."
        )
    return getattr(module, attribute)


def _place(group: str, name: str) -> str:
    return f"rkm/plugins/{group}/{name}.py"
