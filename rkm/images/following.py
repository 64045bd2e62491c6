"""Where the images of a table lie now, after files have been renamed or moved."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple


class Record(NamedTuple):
    """An image as a table has it."""

    path: str
    hash: str


# Exact copies differ only in their paths, so these likenesses pair them, the first before the rest:
# the whole path; the folder, which is the class; the outermost one, often the split; and the name.
LIKENESSES: tuple[Callable[[str], object], ...] = (
    lambda path: path,
    posixpath.dirname,
    lambda path: (path.partition("/")[0], posixpath.basename(path)),
    lambda path: path.partition("/")[0],
    posixpath.basename,
    lambda path: None,
)


def follow(
    records: Iterable[Record], files: Mapping[str, str], last: Collection[Record] = ()
) -> dict[Record, str]:
    """Pair each record with a file of the same content, and each file with at most one record.

    `files` gives the hash of each name that is still free. Where exact copies leave too few files,
    the records in `last` are the first to go without one.
    """
    waiting, free = set(records), dict(files)
    found: dict[Record, str] = {}
    for likeness in LIKENESSES:
        if not (waiting and free):
            break
        names = defaultdict(list)
        for name in sorted(free):
            names[free[name], likeness(name)].append(name)
        rivals = defaultdict(list)
        for record in sorted(waiting, key=lambda record: (record in last, record)):
            rivals[record.hash, likeness(record.path)].append(record)
        for key in rivals.keys() & names.keys():
            served = sorted(rivals[key][: len(names[key])])
            for record, name in zip(served, names[key], strict=False):
                found[record] = name
                waiting.remove(record)
                del free[name]
    return found
