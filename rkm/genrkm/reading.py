"""Reading any source of images into the one array that a generative model takes."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rkm.io.arrays import as_images, at_rows
from rkm.io.image_set import ImageSet, Rows
from rkm.io.resizing import Shape, unchanged
from rkm.nn.convolutional import MAX_SIDE
from rkm.training import job
from rkm.utils.errors import RKMError


@dataclass(frozen=True)
class ModelImages:
    """Readable images of a set, at a model's size and as they were before resizing."""

    pixels: Tensor  # uint8 (N, H, W, C)
    originals: ImageSet | None  # None if the caller gave only these pixels
    image_set: ImageSet  # the whole set, with its unreadable images
    rows: np.ndarray  # the row of `image_set` that each image came from
    has_channel_axis: bool  # False if results should be (N, H, W), as the caller's array was
    description: str  # such as "200 images as 8×8 grey (none resized)"
    notes: list[str]  # what the user should be told of how the set was read

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: np.ndarray) -> Self:
        """Return the images at these positions among the readable ones."""
        if np.array_equal(indices, np.arange(len(self))):
            return self  # A memory map is then not copied.
        originals = None if self.originals is None else self.originals.take(indices)
        return replace(
            self, pixels=self.pixels[indices], originals=originals, rows=self.rows[indices]
        )

    def names_for_messages(self) -> list[str]:
        """Return each image's file if it has one, and otherwise its row in the caller's set."""
        return [
            str((self.originals and self.originals.path(index)) or f"row {row}")
            for index, row in enumerate(self.rows.tolist())
        ]

    def labels(self, given: Any) -> np.ndarray:
        """Return each readable image's class as text: the one `given`, or else the set's own.

        What is no list of classes, such as the targets of a regression, gives none.
        """
        if given is None:
            return np.array(self.image_set.labels(), object)[self.rows]
        labels = np.asarray(given)
        if labels.ndim != 1:
            return np.full(len(self), "", object)
        if len(labels) != len(self.image_set):
            raise RKMError(
                f"There are {len(self.image_set):,} images but {len(labels):,} labels in y. "
                "Give one for each image, in the same order."
            )
        return labels.astype(str).astype(object)[self.rows]

    def unreadable(self) -> dict[str, str]:
        """Return the name and the cause of each image of the set that could not be read."""
        causes = self.image_set.unreadable
        return {self.image_set.names[row]: causes[row] for row in sorted(causes)}

    def per_image(self, values: np.ndarray, missing: Any) -> np.ndarray:
        """Return a value for each image of the whole set: its own, or else `missing`."""
        return at_rows(values, self.rows, len(self.image_set), missing)

    def per_image_reasons(self, reasons: list[str]) -> list[str]:
        """Return a reason for each image of the whole set: its own, why it is unreadable, or ""."""
        result = self.per_image(np.array(reasons, object), "")
        for row, cause in self.image_set.unreadable.items():
            result[row] = f"unreadable: {cause}"
        return result.tolist()


def read_for_model(
    source: Any,
    originals: Any = None,
    size: int | None = None,
    shape: Shape | None = None,
    bit_depth: int | None = None,
) -> ModelImages:
    """Read images at a fitted model's `shape`, or else with a longer side of `size`.

    `originals` are given only by a caller who has resized the images already. What the user should
    know of the reading is given as warnings.
    """
    is_array = getattr(source, "ndim", 0) > 1
    # `as_image_set` would refuse a nearly black array, which a fitted model must score.
    image_set = Rows(as_images(source), source.ndim == 4) if is_array else _open(source, bit_depth)

    own_originals: ImageSet | None
    if isinstance(image_set, Rows) and _needs_no_resizing(image_set, size, shape):
        resized = unchanged(image_set)
        own_originals = None if is_array else image_set
    elif shape and shape[2] not in (1, 3):
        raise RKMError(
            f"The model was fitted on images of (H, W, C) = {shape}, which are neither grey nor "
            "RGB, so other images cannot be converted for it. Give an array of that shape."
        )
    else:
        resized = job.resize(image_set, size, shape)
        own_originals = resized.originals()
    if originals is not None:
        own_originals = _open(originals, bit_depth)
        if len(own_originals) != len(image_set):
            raise RKMError(
                f"There are {len(image_set):,} images but {len(own_originals):,} originals. "
                "Give one for each image, in the same order."
            )
        own_originals = own_originals.take(resized.rows) if image_set.unreadable else own_originals
    _warn(resized.own_warnings())

    is_grey = resized.images.shape[3] == 1
    omits_axis = False
    if isinstance(image_set, Rows) and image_set.source is None:
        omits_axis = not image_set.has_channel_axis
    return ModelImages(
        pixels=_as_tensor(resized.images),
        originals=own_originals,
        image_set=image_set,
        rows=resized.rows,
        has_channel_axis=not (omits_axis and is_grey),
        description=resized.describe(),
        notes=resized.warnings(),
    )


def _needs_no_resizing(images: Rows, size: int | None, shape: Shape | None) -> bool:
    """Return whether an array is used as it is, with its size and all its channels.

    A new model takes an array in memory so, since results come back in the layout that was given.
    An array file is read as a folder is.
    """
    if shape:
        return images.images.shape[1:] == shape
    longer_side = max(images.images.shape[1:3])
    return images.source is None and longer_side <= MAX_SIDE and size in (None, longer_side)


def _open(source: Any, bit_depth: int | None) -> ImageSet:
    """Return the source's images. A caller who made the set has seen its notes already."""
    images = job.open_images(source, bit_depth)
    if images is not source:
        _warn(images.notes)
    elif images.deep and bit_depth and images.bit_depth != bit_depth:
        raise RKMError(
            f"The model reads 16-bit files at {bit_depth} bits, but this set was opened at another "
            f"depth. Open it with as_image_set(images, bit_depth={bit_depth})."
        )
    return images


def _warn(notes: list[str]) -> None:
    if job.is_main():
        for note in notes:
            warnings.warn(note, stacklevel=2)


def _as_tensor(pixels: np.ndarray) -> Tensor:
    with warnings.catch_warnings():
        # The images are only read, so a read-only memory map needs no copy.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(pixels)
