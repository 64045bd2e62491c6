"""Images' classes and splits: from the folders that they lie in, or from a user's table."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rkm.images.names import Index
from rkm.runtime.errors import RKMError
from rkm.runtime.tables import from_text, read_columns

SPLIT = re.compile(
    r"(train(ing)?|val(id|idation)?|dev|test(ing)?)([-_ ]?(set|data|images|\d{4}))?", re.IGNORECASE
)


def label_of(name: str) -> str:
    """The folders of a relative name, but for a split's: `train/rose/1.jpg` is a `rose`."""
    folders, at = _folders(name)
    return "/".join(folder for place, folder in enumerate(folders) if place != at)


def split_of(name: str) -> str:
    """The outermost folder with a name such as `train`, `val` or `test`, if there is one."""
    folders, at = _folders(name)
    return "" if at is None else folders[at]


def below_common_folder(paths: Sequence[str]) -> list[str]:
    """Paths from anywhere as relative names."""
    whole = [os.path.abspath(path).replace(os.sep, "/") for path in paths]  # noqa: PTH100
    start = os.path.commonprefix(whole).rfind("/") + 1  # noqa: RUF071, as drives may differ
    return [path[start:] for path in whole]


def numbered(labels: Sequence[str] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different labels, sorted, and each one's place among them."""
    places = {label: place for place, label in enumerate(sorted(set(labels)))}
    return np.array([*places], object), np.fromiter(map(places.__getitem__, labels), int)


def relabelled(name: str, label: str) -> str:
    """Where the file would lie if it were of another class, in the same split."""
    (_, at), folders = _folders(name), label.split("/")
    if at is not None:
        folders.insert(at, split_of(name))
    return "/".join([*folders, name.rpartition("/")[2]])


def read_labels(table: Path, index: Index) -> list[str]:
    """For each of the index's names, the `label` beside its `path`; empty if it has none."""
    if not table.is_file():
        raise RKMError(f"{table} is no file. Give a CSV table with the columns path and label.")
    labels: dict[str, str] = {}
    unmatched = []
    for line, (cell, given) in read_columns(table, ["path", "label"]):
        label = from_text(given.strip())
        if not (name := cell.strip() and index.only(cell, line, table)):
            unmatched.append((line, cell))
        elif label and labels.setdefault(name, label) != label:
            raise RKMError(
                f"{table} labels {name!r} both {labels[name]!r} and, in line {line}, {label!r}. "
                "Give each image one label."
            )
    if unmatched:
        raise RKMError(index.complaint(unmatched, table))
    return [labels.get(name, "") for name in index.names]


def _folders(name: str) -> tuple[list[str], int | None]:
    """With the split's place among them."""
    folders = name.split("/")[:-1]
    return folders, next((at for at, each in enumerate(folders) if SPLIT.fullmatch(each)), None)
