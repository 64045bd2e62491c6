"""Splitting a user's images so that no test image has a copy among the training images."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rkm.datasets.split import Split
from rkm.detection.checks.duplicate import BACKGROUND, Reach
from rkm.images.pixels import image_hashes
from rkm.runtime.errors import RKMError
from rkm.scanning.copies import among_images

MIN_DISTINCT, MAX_HELD_OUT = 27, 2000  # the first leaves the 22 that training needs
# A missed copy flatters every metric, so each image is compared with all of its nearest.
EVERY_NEIGHBOUR = Reach(BACKGROUND, np.inf, 0)

Rows = tuple[np.ndarray, np.ndarray]  # of the training images, and of the test images
Sizes = tuple[int | None, int | None]  # the most training and test images to return


def hold_out(images: np.ndarray, sizes: Sizes = (None, None)) -> Split:
    """Set aside a fifth of the distinct images, at most MAX_HELD_OUT, in whole groups of copies."""
    hashes = image_hashes(images)
    distinct = np.unique(hashes, return_index=True)[1]  # in random order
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
    return Split(images[train], images[test], train_rows=train)


def with_test_set(images: np.ndarray, test: np.ndarray, sizes: Sizes = (None, None)) -> Split:
    """Train on all the images, but for exact and near copies of a test image."""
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
    return Split(both[train], both[tested], train_rows=train)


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
    # Where most images go unused, the slow search is spent only on the others.
    mostly_unused = 3 * ((sizes[0] or len(images)) + (sizes[1] or MAX_HELD_OUT)) < len(images)
    groups = among_images(images, reach=None if mostly_unused else EVERY_NEIGHBOUR)
    while True:
        train, test = (rows[:size] for rows, size in zip(divide(groups), sizes, strict=True))
        used = np.concatenate([train, test])
        if len(used) == len(images) and not mostly_unused:
            return train, test
        found = used[among_images(images[used], reach=EVERY_NEIGHBOUR)]
        if not np.isin(found[: len(train)], found[len(train) :]).any():
            return train, test
        groups = _joined(groups, used, found)


def _joined(groups: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Merge the groups of each row in `first` and its partner in `second`."""
    links = coo_array((np.ones(len(first)), (groups[first], groups[second])), (len(groups),) * 2)
    return connected_components(links, directed=False)[1][groups]
