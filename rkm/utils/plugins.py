"""Finding and importing the user's own schemes, models, corruptions and metrics.

A plug-in is the file `<folder>/<group>/<name>.py`. A saved model names the plug-ins that it needs,
and importing a file runs it. So the folder is only ever the one that the user has chosen, by
`use_plugins` or by the variable RKM_PLUGINS. It is never guessed from the working directory or from
the model's place, where a downloaded archive could have put anything.
"""

import importlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from inspect import Parameter, signature
from pathlib import Path
from typing import Any

from rkm.utils.errors import RKMError

VARIABLE = "RKM_PLUGINS"
# The folder is imported as this package. So plug-ins can import each other relatively, and none
# can hide an installed module of the same name.
PACKAGE = "rkm_plugins"
# For each group, the name that its files must define.
DEFINES = {"schemes": "Scheme", "models": "Model", "corruptions": "corrupt", "metrics": "measure"}

_chosen_folder: Path | None = None


def use_plugins(folder: str | os.PathLike[str] | None) -> None:
    """Allow rkm to import plug-ins from this folder, for the rest of the process.

    This overrides the environment variable RKM_PLUGINS, and None goes back to it. A model file may
    then have any scheme or model in the folder imported, so choose only a folder that you trust.
    """
    global _chosen_folder
    _chosen_folder = None if folder is None else Path(folder).expanduser().resolve()
    if _chosen_folder:
        _register_package(_chosen_folder)


def names(group: str, built_in: Iterable[str] = ()) -> list[str]:
    """Return the built-in names, followed by those of the group's files. This imports nothing."""
    found = list(built_in)
    folder = _folder()
    if folder is None:
        return found
    for path in sorted((folder / group).glob("*.py")):
        if path.stem in found:
            raise RKMError(f"{path} has a built-in name. Rename the file.")
        # This passes over helpers, editors' lock files and names such as `huber copy.py`.
        if path.stem.isidentifier() and not path.stem.startswith("_"):
            found.append(path.stem)
    return found


def load(group: str, name: str, attribute: str | None = None) -> Any:
    """Import a plug-in, and return what its group defines or else the given `attribute`."""
    folder = _folder()
    # The name may come from a model file. It must be one that is listed, so it cannot be a path.
    if folder is None or name not in names(group):
        raise RKMError(_describe_missing(group, name, folder))
    path = folder / group / f"{name}.py"
    _register_package(folder)
    importlib.invalidate_caches()  # The file may have been written since the last import.
    try:
        module = importlib.import_module(f"{PACKAGE}.{group}.{name}")
    except ImportError as error:
        if str(error.name).partition(".")[0] != "rkm":
            raise
        raise RKMError(
            f"{path} imports what this release of rkm lacks ({error}). Import from rkm.extend "
            "instead. The changelog says how to move a plug-in of release 1.0."
        ) from error
    attribute = attribute or DEFINES[group]
    if not hasattr(module, attribute):
        raise RKMError(
            f"{path} does not define `{attribute}`. Add it, as in docs/extending.md, or start the "
            "file's name with _ if it is a helper."
        )
    return getattr(module, attribute)


def with_params(
    functions: Mapping[str, Callable[..., Any]], params: Mapping[str, Any], setting: str
) -> dict[str, Callable[..., Any]]:
    """Bind to each function or class those of `params` that it takes.

    A parameter that none of them takes is an error, since a sweep over it would vary nothing.
    `setting` is the user's name for `params`.
    """
    taken = {name: _params_of(function, params) for name, function in functions.items()}
    valid = {key for keys in taken.values() for key in keys}
    for key in params:
        if key not in valid:
            raise RKMError(
                f"{setting} has {key!r}, which is no parameter of "
                f"{' or '.join(functions) or 'any plug-in in use'}. "
                f"Remove it. Valid parameters: {', '.join(sorted(valid)) or 'none'}."
            )
    return {
        name: partial(function, **{key: params[key] for key in params if key in taken[name]})
        for name, function in functions.items()
    }


def _params_of(function: Callable[..., Any], offered: Iterable[str]) -> set[str]:
    """Return the arguments that have a default, and all those offered if it takes any keyword."""
    arguments = signature(function).parameters.values()
    optional = {argument.name for argument in arguments if argument.default is not Parameter.empty}
    if any(argument.kind is Parameter.VAR_KEYWORD for argument in arguments):
        return optional | set(offered)
    return optional


def _folder() -> Path | None:
    if _chosen_folder is None and os.environ.get(VARIABLE):
        return Path(os.environ[VARIABLE]).expanduser().resolve()
    return _chosen_folder


def _register_package(folder: Path) -> None:
    """Make the folder importable as PACKAGE, and forget what was imported from another folder."""
    if PACKAGE in sys.modules and sys.modules[PACKAGE].__path__ == [str(folder)]:
        return
    for name in list(sys.modules):
        if name.partition(".")[0] == PACKAGE:
            del sys.modules[name]
    spec = ModuleSpec(PACKAGE, loader=None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[PACKAGE] = module_from_spec(spec)


def _describe_missing(group: str, name: str, folder: Path | None) -> str:
    missing = f"This release of rkm has no {group.removesuffix('s')} {name!r}"
    upgrade = "The changelog says how to move a plug-in of release 1.0."
    if folder is None:
        return (
            f"{missing}, and no folder of plug-ins is chosen. If it is your own, keep it as "
            f"plugins/{group}/{name}.py, and set {VARIABLE} to that `plugins` folder or give the "
            f"folder to rkm.extend.use_plugins. {upgrade}"
        )
    return (
        f"{missing}, and neither has {folder}. Check the name, or put its file there as "
        f"{group}/{name}.py. {upgrade}"
    )
