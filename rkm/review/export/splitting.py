"""Dividing a clean set into training, validation and test images, with no leak between them.

Images that belong together form a group, and whole groups are dealt out class by class. Their order
comes from the seed and their content, so a few rejected images move few others to another split.
"""

import hashlib
import math
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rkm.io.layouts.words import SPLITS
from rkm.numerics.groups import LOOK_ALIKE, Closeness, close_pairs, merged
from rkm.numerics.neighbours import Neighbours, nearest
from rkm.review.export.similarity import NO_CLASS, Similarity, lack_of_embeddings, rarest_classes
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.selection import DUPLICATE
from rkm.utils.errors import RKMError, parameter, setting
from rkm.utils.progress import plural

N_NEIGHBOURS = 30  # The scan judges look-alikes among as many.


@dataclass(frozen=True)
class Settings:
    """The tuned numbers. The first two were chosen on two thirds of the pairs of ciFAIR."""

    # Images this close stay together too, though they may be no look-alikes. A wider rule parts
    # fewer shots of one thing, but makes the held-out images harder than new ones would be.
    min_cosine: float = 0.6
    max_share: float = 2 / 3
    max_close_group: int = 6  # Such pairs form no larger group, or they would join a whole topic.
    # A set that is mostly one video is cut into runs of up to this share of its images. Longer
    # runs have fewer ends at which look-alikes are parted, but meet the shares less well.
    max_run: float = 0.05
    # Frames in which little changes do not stand out from each other, but have this cosine.
    same_scene: float = 0.98
    tolerance: float = 0.02  # A share that is missed by more gets a warning.


SETTINGS = Settings()


def parse_shares(value: object) -> dict[str, float]:
    """Return each split's share of 1, from a text such as "80/10/10" or a sequence of numbers.

    Two numbers are for training and validation. A split with a share of 0 is left out.
    """
    try:
        numbers = _numbers(value)
    except (TypeError, ValueError):
        numbers = []
    total = sum(numbers)
    if len(numbers) not in (2, 3) or not all(0 <= number < math.inf for number in numbers):
        cause = "it is not two or three shares"
    elif not numbers[0] or not any(numbers[1:]):
        cause = "training and at least one other split need a share above 0"
    # Thirds are typed as 33/33/33, and small whole numbers are a ratio, as in 8:1:1.
    elif not (
        any(math.isclose(total, whole, rel_tol=0.011) for whole in (1, 100))
        or (total <= 20 and all(number.is_integer() for number in numbers))
    ):
        cause = f"the shares add up to {total:g}, and not to 100 or 1"
    else:
        return {name: part / total for name, part in zip(SPLITS, numbers, strict=False) if part}
    raise RKMError(
        f"{setting('split', value)} is not valid: {cause}. Give those of train, val and test, such "
        "as 80/10/10, or of train and val, such as 80/20."
    )


def _numbers(value: object) -> list[float]:
    if isinstance(value, Mapping):
        return [float(value.get(name, 0)) for name in SPLITS] if set(value) <= set(SPLITS) else []
    if isinstance(value, str):
        text = value.strip("()[] ")
        if re.search("[/:;]", text):
            text = re.sub(r"(?<=\d),(?=\d)", ".", text)  # Here a comma is a decimal one.
        text = re.sub(r"(?<=[\d%])-", " ", text).replace("%", " ").strip()
        return [float(part) for part in re.split(r"\s*[/:;,]\s*|\s+", text)]
    return [float(part) for part in value] if isinstance(value, Iterable) else []


def split_images(
    reviewed: ReviewedSet,
    names: Sequence[str],
    classes: Sequence[Sequence[str]],
    shares: Mapping[str, float],
    seed: int = 0,
    backbone: str | None = None,
) -> dict[str, str]:
    """Return the split of each of the named images, given the `shares` from `parse_shares`.

    `classes` has each image's class, or those of its objects, or none. `backbone` is the scan's.
    A warning tells if look-alikes may be parted, a share is missed or a split lacks a class.
    """
    images = Similarity(reviewed, names)
    neighbours, has_embedding = _neighbours(images, backbone)
    look_alikes = close_pairs(neighbours, LOOK_ALIKE)
    groups = _with_look_alikes(images.groups, look_alikes)
    groups = _with_close_images(groups, neighbours, images.places, classes)

    # The exported groups are numbered in their random order, which a group's first hash decides.
    firsts = np.unique(groups, return_index=True)[1]
    exported, own = np.unique(groups[images.places], return_inverse=True)
    keys = (f"{seed} {images.hashes[first]}".encode() for first in firsts[exported].tolist())
    order = np.argsort([hashlib.sha256(key).digest() for key in keys], kind="stable")
    numbers = order.argsort()[own].tolist()
    if len(exported) < len(shares):
        raise RKMError(
            f"Cannot make {len(shares)} splits of {plural(len(names), 'image')} in "
            f"{plural(len(exported), 'group')}, since copies and look-alikes stay together. Add "
            f"images of other scenes, or export without {parameter('split')}."
        )
    dealt = _Dealer(numbers, classes, shares).deal()
    splits = [dealt[number] for number in numbers]

    for warning in (
        _unchecked(reviewed, has_embedding[images.places], backbone),
        _parted(images, splits, look_alikes, neighbours),
        _missed_shares(splits, shares, numbers),
        _missing_classes(splits, shares, classes),
    ):
        if warning:
            warnings.warn(warning, stacklevel=4)
    return dict(zip(names, splits, strict=True))


def _neighbours(images: Similarity, backbone: str | None) -> tuple[Neighbours, np.ndarray]:
    """Return each image's neighbours, and whether it has an embedding.

    Exact copies count once: all but the first have no neighbours, and are no one's.
    """
    is_first = np.append(True, np.not_equal(images.hashes[1:], images.hashes[:-1]))
    firsts = np.flatnonzero(is_first)
    embeddings = images.embeddings(firsts, backbone)
    is_cached = np.asarray(embeddings.any(axis=1))
    places = firsts[is_cached]
    found = nearest(embeddings if is_cached.all() else embeddings[is_cached], N_NEIGHBOURS)
    shape = (len(images.names), found.rows.shape[1])
    neighbours = Neighbours(np.zeros(shape, np.float32), np.full(shape, -1, np.int32))
    neighbours.cosines[places] = found.cosines
    neighbours.rows[places] = np.where(found.rows >= 0, places[found.rows], -1)
    return neighbours, is_cached[is_first.cumsum() - 1]


def _with_look_alikes(groups: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Join the look-alikes, which the table may lack. A video that is most of the set is cut up."""
    whole = merged(groups, pairs)
    is_video = np.bincount(whole)[whole] > max(len(groups) / 2, N_NEIGHBOURS)
    in_video = is_video[pairs[:, 0]]
    return merged(merged(groups, pairs[~in_video]), pairs[in_video], SETTINGS.max_run * len(groups))


def _with_close_images(
    groups: np.ndarray, neighbours: Neighbours, places: np.ndarray, classes: Sequence[Sequence[str]]
) -> np.ndarray:
    """Join close images too, but not in a small class, all of whose images stand out as close."""
    counts = Counter(label for labels in classes for label in set(labels))
    is_rare = np.zeros(len(groups), bool)
    is_rare[places] = [any(counts[label] <= N_NEIGHBOURS for label in each) for each in classes]
    pairs = close_pairs(neighbours, Closeness(SETTINGS.min_cosine, SETTINGS.max_share))
    return merged(groups, pairs[~is_rare[pairs].any(axis=1)], SETTINGS.max_close_group)


class _Dealer:
    """Deals groups to the validation and test splits. Those that are left over are for training.

    `numbers` has each image's group. The groups are numbered from 0 in a random order.
    """

    def __init__(
        self, numbers: list[int], classes: Sequence[Sequence[str]], shares: Mapping[str, float]
    ) -> None:
        self.train, *self.held_out = shares
        self.shares = shares
        self.n_images = len(numbers)
        self.sizes: list[int] = np.bincount(numbers).tolist()
        self.splits = [self.train] * len(self.sizes)
        self.counts = dict.fromkeys(self.held_out, 0)  # of the images in each

        self.classes: list[tuple[str, ...]] = [()] * len(self.sizes)
        for number, labels in zip(numbers, _stratified(numbers, classes), strict=True):
            self.classes[number] = tuple({*self.classes[number], *labels})
        self.holders = defaultdict(list)  # the groups that hold each class
        self.strata = defaultdict(list)  # the groups whose rarest class it is
        for number, rarest in enumerate(rarest_classes(self.classes)):
            self.strata[rarest].append(number)
            for label in self.classes[number]:
                self.holders[label].append(number)
        self.in_training = {label: len(groups) for label, groups in self.holders.items()}

    def deal(self) -> list[str]:
        """Return each group's split."""
        for label in sorted(self.holders, key=lambda label: (len(self.holders[label]), label)):
            for split in self.held_out:
                self._give_one(self.holders[label], split)
        for split in self.held_out:
            self._fill(split)
        for split in self.held_out:
            if not self.counts[split]:  # A split must not be empty, even if another loses a class.
                fullest = Counter(self.splits).most_common(1)[0][0]
                spare = (number for number, own in enumerate(self.splits) if own == fullest)
                self.splits[min(spare, key=self.sizes.__getitem__)] = split
        return self.splits

    def _give_one(self, groups: list[int], split: str) -> None:
        """See that the split has one of these groups: the first that fits, or else the smallest."""
        if all(self.splits[number] != split for number in groups):
            quota = self._quota(groups, split)
            spare = filter(self._can_give, self._queue(groups, split))
            first = min(spare, key=lambda number: max(self.sizes[number], quota), default=None)
            if first is not None:
                self._give(first, split)

    def _fill(self, split: str) -> None:
        """Bring the split to its share, always with a group of the class that is furthest behind.

        This is Webster's method of apportionment, with groups of several sizes for its seats.
        """
        turns = sorted(
            turn for groups in self.strata.values() for turn in self._turns(groups, split)
        )
        target = round(self.shares[split] * self.n_images)
        for share, number in turns:
            fits = self.counts[split] + self.sizes[number] <= target
            # Many rare classes can fill a split, but must not crowd the common ones out of it.
            if (fits or share <= self.shares[split] / 2) and self._can_give(number):
                self._give(number, split)
        spare = (number for _, number in turns if self._can_give(number))
        last = min(spare, key=self.sizes.__getitem__, default=None)
        if last is not None and self.sizes[last] < 2 * (target - self.counts[split]):
            self._give(last, split)

    def _turns(self, groups: list[int], split: str) -> list[tuple[float, int]]:
        """Return a class's spare groups, each after the share of the class that is dealt by then.

        Those that would take the class past its quota wait until the end, the smallest first.
        """
        quota = self._quota(groups, split)
        total = sum(self.sizes[number] for number in groups)
        count = sum(self.sizes[number] for number in groups if self.splits[number] == split)
        turns, waiting = [], []

        def add(number: int) -> None:
            nonlocal count
            turns.append(((count + self.sizes[number] / 2) / total, number))
            count += self.sizes[number]

        for number in filter(self._can_give, self._queue(groups, split)):
            if count + self.sizes[number] <= quota:
                add(number)
            else:
                waiting.append(number)
        for number in sorted(waiting, key=self.sizes.__getitem__):
            add(number)
        return turns

    def _queue(self, groups: list[int], split: str) -> list[int]:
        """The two splits draw from opposite ends, so that a change to one leaves the other be."""
        return groups if split == self.held_out[0] else groups[::-1]

    def _quota(self, groups: list[int], split: str) -> int:
        return math.ceil(self.shares[split] * sum(self.sizes[number] for number in groups))

    def _can_give(self, number: int) -> bool:
        """Return whether training has the group, and would still have its classes without it."""
        is_spare = all(self.in_training[label] > 1 for label in self.classes[number])
        return self.splits[number] == self.train and is_spare

    def _give(self, number: int, split: str) -> None:
        self.splits[number] = split
        self.counts[split] += self.sizes[number]
        for label in self.classes[number]:
            self.in_training[label] -= 1


def _stratified(numbers: list[int], classes: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Return the classes by which each image is dealt, which are at least `NO_CLASS`.

    A class of one group stays in training. If that would be most of the images, as when each folder
    holds a video, such classes do not count.
    """
    pairs = {(label, n) for n, labels in zip(numbers, classes, strict=True) for label in labels}
    n_groups = Counter(label for label, _ in pairs)
    divisible = [[label for label in labels if n_groups[label] > 1] for labels in classes]
    n_bound = sum(len(new) < len(old) for new, old in zip(divisible, classes, strict=True))
    return [
        labels or [NO_CLASS] for labels in (divisible if n_bound > len(numbers) / 2 else classes)
    ]


# Each function below returns a warning, or an empty text.


def _unchecked(reviewed: ReviewedSet, has_embedding: np.ndarray, backbone: str | None) -> str:
    table = reviewed.table
    if not has_embedding.all():
        known = "the table's groups" if table.similar_groups.any() else "known copies"
        lack, remedy = lack_of_embeddings(int((~has_embedding).sum()), backbone)
        return (
            f"Look-alikes may leak between the splits. {lack}, so of those only {known} were kept "
            f"together. {remedy}"
        )
    if DUPLICATE not in table.scores:
        return (
            f"Turned or cropped copies may leak between the splits, since {table.path} is not from "
            "a search for copies. Run `rkm scan` with the check duplicate, and export its table."
        )
    return ""


def _parted(
    images: Similarity, splits: list[str], look_alikes: np.ndarray, neighbours: Neighbours
) -> str:
    sides = np.full(len(images.names), "", "U5")
    sides[images.places] = splits
    rows, ranks = np.nonzero((neighbours.cosines > SETTINGS.same_scene) & (neighbours.rows >= 0))
    pairs = np.vstack([look_alikes, np.column_stack([rows, neighbours.rows[rows, ranks]])])
    pairs = pairs[(sides[pairs] != "").all(axis=1) & (sides[pairs[:, 0]] != sides[pairs[:, 1]])]
    if not len(pairs):
        return ""
    count = len(np.unique(pairs[sides[pairs] != SPLITS[0]]))
    first, second = (images.names[place] for place in pairs[0])
    return (
        f"The splits may leak: {count:,} of the {len(splits) - splits.count(SPLITS[0]):,} held-out "
        f"images look much like one in another split, as {first!r} and {second!r} do. Too many are "
        "alike to keep them all together. If they are frames of one video or camera, test on "
        "another."
    )


def _missed_shares(splits: list[str], shares: Mapping[str, float], numbers: list[int]) -> str:
    counts = Counter(splits)
    slack = max(SETTINGS.tolerance * len(splits), 1)
    if all(abs(counts[split] - share * len(splits)) <= slack for split, share in shares.items()):
        return ""
    reached = ", ".join(
        f"{split} has {counts[split] / len(splits):.0%} for {share:.0%}"
        for split, share in shares.items()
    )
    largest = np.bincount(numbers).max()
    cause = "Each split gets every class that has enough images"
    if largest > 1:
        cause += f", and groups of up to {largest:,} copies and look-alikes stay on one side"
    return f"The shares could not be met: {reached}. {cause}."


def _missing_classes(
    splits: list[str], shares: Mapping[str, float], classes: Sequence[Sequence[str]]
) -> str:
    pairs = {(label, split) for split, each in zip(splits, classes, strict=True) for label in each}
    n_splits = Counter(label for label, _ in pairs)
    rare = sorted(label for label, count in n_splits.items() if count < len(shares))
    if not rare:
        return ""
    lacking = " and ".join(split for split in shares if (rare[0], split) not in pairs)
    return (
        f"Not every split has every class: {len(rare):,} of {len(n_splits):,} have too few images "
        f"that differ from each other, such as {rare[0]!r}, which is not in {lacking}. Add images "
        "to them, or see that your loader numbers the classes alike in all splits."
    )
