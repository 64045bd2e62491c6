"""The images that a command is given, read with their warnings shown."""

from pathlib import Path

import numpy as np

from rkm.cli.messages import warn
from rkm.io.image_set import ImageSet
from rkm.io.names import Index
from rkm.io.resizing import Resized, Shape, read_images
from rkm.io.sources import as_image_set
from rkm.training import distributed
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural


def read(
    path: Path, side: int | None = None, shape: Shape | None = None, bit_depth: int | None = None
) -> Resized:
    """`read_images`, with its warnings shown."""
    collection = read_images(path, side, shape, bit_depth)
    for warning in collection.warnings():
        warn(warning)
    return collection


def listed(path: Path, bit_depth: int | None = None) -> ImageSet:
    """`as_pictures`, with its notes shown."""
    pictures = as_image_set(path, bit_depth)
    for note in pictures.notes:
        warn(note)
    return pictures


def hashes_of(collection: Resized) -> list[str]:
    """Return the hash of each image's content, as the scan's table has it."""
    assert collection.source is not None
    return Index(collection.source).hashes(collection.names)


def check_one_cut(cut: float | None, contamination: float | None) -> None:
    if cut is not None and contamination is not None:
        raise RKMError("--cut and --contamination both set the cut. Give one of them.")


def tally(flagged: np.ndarray, collection: Resized) -> str:
    text = f"Flagged {flagged.sum():,} of {plural(len(flagged), 'image')} ({flagged.mean():.1%})"
    if collection.unreadable:
        text += f", besides {plural(len(collection.unreadable), 'unreadable file')}"
    return f"{text}."


def check_same_images(digest: object, path: Path) -> None:
    """Each process of a job gives a digest of what it has read."""
    if len(set(distributed.all_gather(digest))) > 1:
        raise RKMError(
            f"The processes find different images in {path}. Give every machine the whole set, "
            "and the same options; the work is divided for you."
        )
