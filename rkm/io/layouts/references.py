"""Finding the files that an annotation names, even by the paths of another machine."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from posixpath import basename, dirname, join
from typing import NamedTuple

from rkm.io.layouts.tree import Tree, grouped, shared_depth, spread_sample, stem_of
from rkm.io.layouts.words import are_other_splits, role_in, signature
from rkm.io.names import folded
from rkm.utils.errors import RKMError

SAMPLE = 200  # This many of a document's paths decide which folder they all start from.
MANY_NAMESAKES = 20  # Of more files with one name, only those akin to the document are tried.
NOT_LOCAL = re.compile(r"^([/\\~]|[a-zA-Z]+:)|(^|[/\\])\.\.([/\\]|$)")


class Reference(NamedTuple):
    """A path in an annotation, and the file of the set that it means."""

    text: str
    name: str
    base: str  # the folder that the path starts from
    is_exact: bool  # whether it leads there as it is written, and so suits a copy of the set too
    is_stem: bool  # whether it lacks the file's suffix, as in Pascal VOC's lists


class Finder:
    """An index of some of a set's files, by their names or, with `by_stem`, by their stems."""

    def __init__(self, tree: Tree, names: Sequence[str], by_stem: bool = False) -> None:
        self._tree = tree
        self._by_stem = by_stem
        self._exact = {stem_of(name) if by_stem else name: name for name in reversed(names)}

    @cached_property
    def _folded(self) -> dict[str, str]:
        return {folded(key): name for key, name in self._exact.items()}

    @cached_property
    def _by_basename(self) -> dict[str, list[str]]:
        return grouped((folded(basename(key)), key) for key in self._exact)

    def knows(self, text: str) -> bool:
        """Return whether any file has the last part of this path for its name."""
        return folded(basename(_slashed(text))) in self._by_basename

    def resolve(self, texts: Sequence[str], document: str) -> list[Reference | None]:
        """Return what each of a document's paths means, or None where the set has no such file."""
        base = self._base(spread_sample(texts, SAMPLE), document)
        found = [self._resolve(text, base, document) if text else None for text in texts]
        # The paths that must be written anew all get one base, if possible that of the others.
        bases = {each.base for each in found if each and not each.is_exact}
        if not bases:
            return found
        shared = posixpath.commonpath([*bases, base])
        return [each and (each if each.is_exact else each._replace(base=shared)) for each in found]

    def _resolve(self, text: str, base: str, document: str) -> Reference | None:
        path = _slashed(text)
        for folder in (dirname(document), base):
            name = self._exact.get(posixpath.normpath(join(folder, path)))
            if name:
                return Reference(text, name, folder, path == text, self._by_stem)
        # The leading folders may be those of another machine, and the case that of Windows.
        parts = path.split("/")
        endings = (folded(join(base, *parts[start:])) for start in range(len(parts)))
        name = next(filter(None, map(self._folded.get, endings)), None)
        if name:
            return Reference(text, name, base, False, self._by_stem)
        # Unless it names one of the set's folders, it may mean the only file of its name.
        is_foreign = len(parts) == 1 or folded(parts[-2]) not in self._tree.by_part
        keys = self._by_basename.get(folded(parts[-1]), []) if is_foreign else []
        if len(keys) == 1 and not are_other_splits(dirname(keys[0]), document):
            is_exact = basename(keys[0]) == text
            return Reference(text, self._exact[keys[0]], dirname(keys[0]), is_exact, self._by_stem)
        return None

    def _base(self, texts: Sequence[str], document: str) -> str:
        """Return the folder below which the most of these paths lie, or the one most akin."""
        scores: Counter[str] = Counter()
        akin = self._tree.folders_akin_to(stem_of(document))
        for path in map(_slashed, texts):
            backwards = "/".join(folded(path).split("/")[::-1])
            keys = self._by_basename.get(folded(basename(path)), [])
            if len(keys) > max(len(akin), MANY_NAMESAKES):
                near = (join(folder, basename(path)) for folder in akin)
                keys = [key for key in near if key in self._exact] or keys
            for key in keys:
                parts = key.split("/")
                shared = shared_depth(folded("/".join(parts[::-1])), backwards)
                scores["/".join(parts[:-shared])] += shared**2

        def kinship(folder: str) -> tuple[int, ...]:
            return (
                role_in(folder) == role_in(document) != "",
                shared_depth(folder, document),
                len({*signature(folder)} & {*signature(document)}),
                scores[folder],
            )

        best = max(scores.values(), default=0)
        likely = sorted(folder for folder, score in scores.items() if 2 * score >= best)
        ranked = sorted(likely, key=kinship, reverse=True) or [dirname(document)]
        if len(ranked) > 1 and kinship(ranked[0]) == kinship(ranked[1]):
            if not self._share_names(texts, *ranked[:2]):
                return ranked[0]
            raise AmbiguousError(
                f"The layout is ambiguous: the names in {self._tree.root / document} fit the "
                f"images in both {ranked[0]!r} and {ranked[1]!r}. Write their folders there."
            )
        return ranked[0]

    def _share_names(self, texts: Sequence[str], *folders: str) -> bool:
        paths = (folded(basename(_slashed(text))) for text in texts)
        return any(all(folded(join(x, path)) in self._folded for x in folders) for path in paths)


class AmbiguousError(RKMError):
    """A set can be read in two ways."""


def is_local(path: str) -> bool:
    """Return whether a path is relative, and stays below the folder that it starts from."""
    return not NOT_LOCAL.search(path)


def relative(name: str, folder: str) -> str:
    """Return the path from one of a set's folders to one of its files."""
    return posixpath.relpath(f"/{name}", f"/{folder}")


def _slashed(text: str) -> str:
    return text.strip().replace("\\", "/")
