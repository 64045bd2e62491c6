"""A user's own images as a data set: their split, their originals and their ground truth.

Only splitting needs torch and SciPy, so it imports them itself, and other stages start quickly.
"""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image

from rkm.experiments.contamination import FOREIGN, Planted, overlaid
from rkm.experiments.datasets.split import Split
from rkm.io import decoding
from rkm.io.names import Index
from rkm.io.sources import as_image_set
from rkm.io.tables import read_column
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError

MIN_DISTINCT = 27  # This leaves the 22 different images that training needs.
MAX_HELD_OUT = 2000

Rows = tuple[np.ndarray, np.ndarray]  # the rows of the training images, and of the test images
Sizes = tuple[int | None, int | None]  # the most training and test images to return


def hold_out(images: np.ndarray, sizes: Sizes = (None, None)) -> Split:
    """Set aside a fifth of the distinct images, at most MAX_HELD_OUT, in whole groups of copies."""
    from rkm.io.pixels import distinct_rows, image_hashes

    hashes = image_hashes(images)
    distinct = distinct_rows(hashes)  # They come in the order of their hashes, which is random.
    if len(distinct) < MIN_DISTINCT:
        raise RKMError(
            f"Only {len(distinct)} different images were found, too few to train and test on. "
            f"Give at least {MIN_DISTINCT}."
        )
    order = hashes.argsort(kind="stable")
    quota = min(len(distinct) // 5, MAX_HELD_OUT)

    def divide(groups: np.ndarray) -> Rows:
        held = np.isin(groups[order], _groups_that_fit(groups[distinct], quota))
        if held.sum() < 2:
            raise RKMError(
                "Nearly all the images are copies of a few, so none can be held out for testing. "
                "Give more different images."
            )
        return order[~held], order[held]

    train, test = _without_leaks(images, divide, sizes)
    return Split(images[train], images[test], train_rows=train, test_rows=test)


def with_test_set(images: np.ndarray, test: np.ndarray, sizes: Sizes = (None, None)) -> Split:
    """Train on all the images, but for exact and near copies of a test image."""
    from rkm.io.pixels import image_hashes

    if len(test) < 2:
        raise RKMError("One test image is too few to compare samples with. Give hundreds.")
    order = image_hashes(images).argsort(kind="stable")
    test_rows = len(images) + image_hashes(test).argsort(kind="stable")
    leaked = np.zeros(len(images), bool)

    def divide(groups: np.ndarray) -> Rows:
        leaked[:] = np.isin(groups[order], groups[test_rows])
        if leaked.all():
            raise RKMError("Every image is in the test set too. Give a test set of other images.")
        return order[~leaked], test_rows

    both = np.concatenate([images, test])
    train, tested = _without_leaks(both, divide, sizes)
    if leaked.any():
        warnings.warn(
            f"{leaked.sum()} of the images are in the test set too, as exact or near copies, "
            "and are not trained on.",
            stacklevel=2,
        )
    return Split(both[train], both[tested], train_rows=train, test_rows=tested - len(images))


def _groups_that_fit(groups: np.ndarray, quota: int) -> list[int]:
    """Take groups in the order of their first images, passing over any that exceed the quota."""
    numbers, firsts, counts = np.unique(groups, return_index=True, return_counts=True)
    taken = []
    for place in firsts.argsort():
        if counts[place] <= quota:
            taken.append(numbers[place])
            quota -= counts[place]
    return taken


def _without_leaks(images: np.ndarray, divide: Callable[[np.ndarray], Rows], sizes: Sizes) -> Rows:
    """Divide the images by their groups of copies, and cut both parts to size.

    Among fewer images, fainter copies are found. So the parts are searched again once they are cut,
    and divided anew if a group then spans them.
    """
    from rkm.scan.duplicates.pairs import BACKGROUND, Reach
    from rkm.scan.duplicates.search import among_images

    # A missed copy flatters every metric, so each image is compared with all of its neighbours.
    every_neighbour = Reach(BACKGROUND, np.inf, 0)
    # Where most images go unused, that slow search is spent only on the others.
    most_used = (sizes[0] or len(images)) + (sizes[1] or MAX_HELD_OUT)
    mostly_unused = 3 * most_used < len(images)
    groups = among_images(images, reach=None if mostly_unused else every_neighbour)
    while True:
        train, test = (rows[:size] for rows, size in zip(divide(groups), sizes, strict=True))
        used = np.concatenate([train, test])
        if len(used) == len(images) and not mostly_unused:
            return train, test
        found = used[among_images(images[used], reach=every_neighbour)]
        if not np.isin(found[: len(train)], found[len(train) :]).any():
            return train, test
        groups = _joined(groups, used, found)


def _joined(groups: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Merge the groups of each row in `first` and its partner in `second`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first)), (groups[first], groups[second])), (len(groups),) * 2)
    return connected_components(links, directed=False)[1][groups]


def start_originals(folder: Path) -> None:
    """Make the folder, or remove what `write_originals` left in it. It is never empty, for DVC."""
    marker = folder / "about.json"
    if not marker.is_file() and any(folder.glob("*")):
        raise RKMError(f"The pipeline writes to {folder}, which holds other files. Move them away.")
    for path in folder.glob("*/*"):
        if path.name.isdecimal() and path.parent.name.isdecimal():
            path.unlink()
    with atomic_path(marker) as scratch:
        scratch.write_bytes(b'{"layout": "<class>/<row>"}\n')


def write_originals(folder: Path, own: Any, planted: Planted, foreign: Any, rng: Generator) -> None:
    """Write the training images at their own sizes, contaminated as their small copies were.

    The scan reads these. Each is named `<class>/<row>`, so that no name tells which were corrupted
    or replaced. `own` and `foreign` are anything that `as_image_set` takes.
    """
    images = as_image_set(own)
    donors = None if foreign is None else as_image_set(foreign)
    for row, number in enumerate(images.class_numbers()):
        target = folder / str(number) / str(row)
        kind = planted.kinds[row]
        target.parent.mkdir(parents=True, exist_ok=True)
        if donors and kind == FOREIGN:
            donors.copy(planted.donors[row], target)
            if planted.strength < 1:
                donor = _opened(target)
                images.copy(row, target)
                beneath = _opened(target)
                above = np.asarray(donor.convert(beneath.mode).resize(beneath.size))
                mixture = overlaid(np.asarray(beneath), above, planted.strength)
                Image.fromarray(mixture).save(target, "PNG")
            continue
        images.copy(row, target)
        if kind:
            pixels = np.atleast_3d(np.asarray(_opened(target)))
            corrupted = planted.corrupters[kind](pixels[None], rng)
            Image.fromarray(corrupted.squeeze()).save(target, "PNG")


def _opened(path: Path) -> Image.Image:
    with decoding.own_limits(), decoding.decoded(path) as opened:
        return opened.image.copy()


def list_originals(folder: Path) -> Sequence[Path]:
    """Return the files that `write_originals` wrote, in the order of the training images."""
    return sorted(folder.glob("*/*"), key=lambda path: int(path.name))


class KnownBad(NamedTuple):
    """The names of the bad images in a user's set, and in their separate test set."""

    images: set[str]
    test_images: set[str]


def known_bad(table: Path, images: Path, test_images: Path | None = None) -> KnownBad:
    """Return the names that the table's `path` column lists.

    A row that names none of `images` must name one of `test_images`, relative to either folder.
    """
    own = Index(images)
    held_out = Index(test_images) if test_images else None
    bad, unmatched = KnownBad(set(), set()), []
    for line, cell in read_column(table, "path"):
        name = own.only(cell, line, table)
        if name:
            bad.images.add(name)
            continue
        if held_out:
            name = held_out.only(cell, line, table) or held_out.only(own.place(cell), line, table)
        if name:
            bad.test_images.add(name)
        else:
            unmatched.append((line, cell))
    if unmatched:
        raise RKMError(own.complaint(unmatched, table))
    return bad
