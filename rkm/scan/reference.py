"""The reference set that batches are scored against, with all that is learnt of it in the cache.

A later batch then costs the reference little more than a listing: no file that is unchanged is
read, and the checks are not fitted again.
"""

import hashlib
import os
import pickle
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Self

from rkm.io.file_memory import FileMemory, remembering
from rkm.io.image_set import ImageSet
from rkm.scan.backbone import Backbone
from rkm.scan.cache import FeatureCache
from rkm.scan.checks import check_class
from rkm.scan.checks.duplicate import Duplicate
from rkm.scan.duplicates.reference import Reference, ReferenceIndex
from rkm.scan.features import cache_key
from rkm.scan.fitted_checks import FittedChecks
from rkm.scan.scanned_set import ScannedSet
from rkm.training.job import run_once
from rkm.utils.errors import RKMError, parameter
from rkm.utils.progress import plural


class Learnt(NamedTuple):
    """What a scan has learnt from a set."""

    checks: FittedChecks
    n_distinct: int
    has_classes: bool

    @classmethod
    def of(cls, scanned: ScannedSet, names: Sequence[str]) -> Self:
        return cls(FittedChecks.of(scanned, names), len(scanned.distinct), scanned.has_classes())


def learn_from_reference(
    images: ImageSet, labels: list[str], names: Sequence[str], backbone: Backbone | None
) -> Learnt:
    """Fit the named checks to a reference set, unless the cache has them for these very images.

    The check `duplicate` then seeks copies and look-alikes in that set too.
    """
    settings = [
        getattr(sys.modules[check_class(name).__module__], "SETTINGS", "") for name in names
    ]
    setup = _digest([cache_key("", backbone), *names, *map(repr, settings)])
    content = _digest([*map(images.identity, range(len(images))), *labels])
    key = f"reference {_code()} {setup} {content}"
    with closing(FeatureCache()) as store:
        # The processes of a job fit together, so the main one's cache decides for all.
        stored = run_once(lambda: store.get(key))
        if stored:
            learnt, index, unreadable = pickle.loads(stored)
        else:
            scanned = ScannedSet.of(images, backbone, labels)
            unreadable = sorted(images.unreadable)
            if not len(scanned.rows):
                raise RKMError(
                    f"No image of the reference set can be read, such as {images.names[0]!r} "
                    f"({images.unreadable[0]}). Restore them, or give {parameter('learn_from')} "
                    "another set."
                )
            learnt = Learnt.of(scanned, names)
            index = ReferenceIndex.of(scanned) if "duplicate" in names else None
            store.supersede(f"latest reference {setup} {_place(images.source)}", key)
            store.put(key, pickle.dumps((learnt, index, unreadable), pickle.HIGHEST_PROTOCOL))
    if unreadable:
        warnings.warn(
            f"The reference set has {plural(len(unreadable), 'unreadable file')}, such as "
            f"{images.names[unreadable[0]]!r}. No image is compared with those.",
            stacklevel=3,
        )
    fitted = learnt.checks
    if backbone:
        fitted = replace(fitted, backbone=backbone.name)  # The same network may lie elsewhere now.
    if index:
        duplicate = Duplicate(Reference(images, labels, index))
        fitted = replace(fitted, checks=fitted.checks | {"duplicate": duplicate})
    return learnt._replace(checks=fitted)


@contextmanager
def remembering_files(source: Any) -> Iterator[None]:
    """Within the block, listing `source` reads only the files that are new or have changed."""
    key = f"files {_place(source)}"
    with closing(FeatureCache()) as store:
        code, _, stored = (store.get(key) or b"").partition(b" ")
        memory = FileMemory(pickle.loads(stored) if code.decode() == _code() else {})
        with remembering(memory):
            yield
        if memory.used.keys() - memory.earlier.keys():
            store.put(key, f"{_code()} ".encode() + pickle.dumps(memory.used))


def _place(source: Any) -> str:
    """Return a key for where a set lies. All that have no path of their own share one."""
    return _digest([os.path.realpath(source)] if isinstance(source, str | os.PathLike) else [])


@cache
def _code() -> str:
    """Return a hash of the code, so that nothing is unpickled by other code than pickled it."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    libraries = map(version, ("numpy", "scipy", "pillow"))
    return _digest([*libraries, *(file.read_text("utf-8") for file in files)])


def _digest(parts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]
