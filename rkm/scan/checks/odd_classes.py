"""Whole classes that do not belong with a set's other classes, which `off_topic` reports.

Classes are meant to differ, so that alone is no proof of junk. A class is compared with the others
in two ways. Its *cohesion* is the mean cosine between two of its images. Its *relatedness* is the
cosine between its mean embedding and that of the nearest other class.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from rkm.numerics.neighbours import blocks
from rkm.scan.checks.base import unit


@dataclass(frozen=True)
class Settings:
    """The tuned numbers, chosen on mixes of the classes of flowers, pets, CIFAR-10 and MNIST."""

    # A class stands out with less than this share of the others' cohesion, variety or relatedness.
    ratio: float = 1 / 3
    # Images or classes have nothing in common below this cosine, and clearly something at twice it.
    # The cohesion of random photos is 0.02 to 0.05, and that of dogs of all breeds 0.14.
    chance_cosine: float = 0.1


SETTINGS = Settings()


class ClassStatus(IntEnum):
    """Whether a class belongs with the others. Models store these numbers."""

    NORMAL = 0
    DOUBTFUL = 1  # It may be junk, or a class that is meant to be unlike the others.
    JUNK = 2


def class_statuses(means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the status of two classes or more, from the means of `sizes` unit embeddings each.

    A class is junk if it has no subject where the others have one. It is junk too if it is
    unrelated to them and shows one thing throughout, as placeholders do. It is doubtful on a part
    of that evidence, or if there is only one other class to go by.
    """
    cohesion = (sizes * np.square(means).sum(1) - 1) / (sizes - 1)
    is_loose, is_uniform = _stands_out(cohesion), _stands_out(1 - cohesion)
    # A few images of a broad subject can differ by luck, so a small class needs a lower cohesion.
    has_no_subject = is_loose & (cohesion + 1 / sizes < SETTINGS.chance_cosine)
    # A class of random photos is a little like every class, and must not vouch for another.
    relatedness = _relatedness(unit(means) * ~has_no_subject[:, None])
    is_unrelated = relatedness < 2 * SETTINGS.chance_cosine
    shows_one_thing = is_uniform & (cohesion > 1 - SETTINGS.chance_cosine)

    is_junk = (has_no_subject | (shows_one_thing & is_unrelated)) & (len(means) > 2)
    is_doubtful = is_loose | is_uniform | _stands_out(relatedness)
    return np.select(
        [is_junk, is_doubtful], [ClassStatus.JUNK, ClassStatus.DOUBTFUL], ClassStatus.NORMAL
    )


def _stands_out(values: np.ndarray) -> np.ndarray:
    """Return which values are far below the median of the others, where that is above chance."""
    # Only a value in the lower half can stand out, and leaving out any of those gives one median.
    usual = np.median(np.sort(values)[1:])
    return (values < SETTINGS.ratio * usual) & (usual > 2 * SETTINGS.chance_cosine)


def _relatedness(centres: np.ndarray) -> np.ndarray:
    """Return each centre's highest cosine with another."""
    highest = np.empty(len(centres))
    for block in blocks(len(centres)):
        cosines = centres[block] @ centres.T
        np.fill_diagonal(cosines[:, block], -1)
        highest[block] = cosines.max(1)
    return highest
