"""Telling the kinds of a user's views, and packing them as one uint8 tensor, a row to a sample."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rkm.genrkm.models.base import fewest_images
from rkm.genrkm.multiview.views import Images, Labels, Vectors, View, as_array, as_labels
from rkm.io.image_set import ImageSet, Rows
from rkm.io.pixels import count_distinct
from rkm.io.resizing import Shape, resize
from rkm.io.sources import announced
from rkm.utils.errors import RKMError


def fit_views(data: Sequence[Any], size: int | None = None) -> tuple[list[View], Tensor]:
    """Return a view for each entry of the training data, and the packed rows.

    `size` is the longer edge that images are resized to.
    """
    _check_list(data)
    if len(data) < 2 or any(values is None for values in data):
        raise RKMError(
            "fit needs two or more views and none missing, such as [images, labels]. For images "
            "alone, use RobustGenRKM."
        )
    views, parts = [], {}
    for index, values in enumerate(data):
        with _naming_view(index):
            view, parts[index] = _fit_view(values, size)
        views.append(view)
    if all(isinstance(view, Labels) for view in views):
        raise RKMError("All the views are labels. Add a view of images or of vectors.")
    return views, _side_by_side(views, parts)


def pack(views: Sequence[View], data: Sequence[Any]) -> tuple[Tensor, list[bool]]:
    """Return the packed rows of further data, and which of its views are not None."""
    _check_list(data)
    given = [values is not None for values in data]
    if len(data) != len(views) or not any(given):
        raise RKMError(
            f"The list has {len(data)} views, {sum(given)} of them present. Pass the "
            f"{len(views)} of fit in order, with None for some but not for all."
        )
    parts = {}
    for index, (view, values) in enumerate(zip(views, data, strict=True)):
        if values is not None:
            with _naming_view(index):
                checked = _pixels_like(view, values) if isinstance(view, Images) else values
                parts[index] = view.store(checked)
    return _side_by_side(views, parts), given


def check_trainable(views: Sequence[View], stored: Tensor, n_components: int) -> None:
    """Refuse data that has too few features or samples to span the latent space."""
    features = sum(view.n_features for view in views)
    if n_components > features:
        raise RKMError(
            f"n_components={n_components} is more than the {features} features. Lower it."
        )
    needed = fewest_images(n_components)
    distinct = count_distinct(stored, needed)
    if distinct < needed:
        raise RKMError(
            f"Too few to learn from: only {distinct} different samples. Give at least {needed}, "
            "or lower n_components."
        )


def _side_by_side(views: Sequence[View], parts: dict[int, np.ndarray]) -> Tensor:
    """Join the bytes of each view's stored rows. A view that has no part gets zeros."""
    lengths = [len(part) for part in parts.values()]
    if len(set(lengths)) > 1:
        raise RKMError(
            f"The views have unequal lengths, {lengths}. Give each one entry per sample, in the "
            "same order."
        )
    count = lengths[0]
    blocks = [np.zeros((count, view.n_bytes), np.uint8) for view in views]
    for index, part in parts.items():
        blocks[index] = part.reshape(count, -1).view(np.uint8)
    return torch.from_numpy(np.hstack(blocks))


def _fit_view(values: Any, size: int | None) -> tuple[View, np.ndarray]:
    """Return the view that describes these values, and its stored rows."""
    if not _holds_images(values):
        view = _labels_or_vectors(values)
        return view, view.store(values)
    images = announced(values, None)
    if isinstance(images, Rows) and size is None:
        pixels, resizes = images.images, False
    else:
        pixels, resizes = _resized(images, size, None), True
    omits_axis = isinstance(images, Rows) and not images.has_channel_axis
    return Images.fit(pixels, not omits_axis, resizes, images.bit_depth), pixels


def _labels_or_vectors(values: Any) -> View:
    """Tell the kind by the number of axes, and refuse the forms that could be either."""
    if isinstance(values, list | tuple) and set(map(type, values)) == {tuple}:
        if all(isinstance(part, int | float) for value in values for part in value):
            raise RKMError(
                "Tuples of numbers could be labels or vectors. Pass numpy.array(values) for "
                "vectors, or numpy.fromiter(values, object) for labels."
            )
        return Labels.fit(values)
    array = as_array(values)
    if array.ndim == 2 and (array.shape[1] > 1 or array.dtype.kind == "f"):
        return Vectors.fit(values)
    if array.ndim == 2 or all(isinstance(label, float) for label in as_labels(values)):
        raise RKMError(
            f"{array.dtype} data of shape {array.shape} could be labels or a measurement. Pass "
            "labels with shape (N,), as integers or strings, and a measurement as floats of "
            "shape (N, 1)."
        )
    return Labels.fit(values)


def _holds_images(values: Any) -> bool:
    """Return whether a view's values are meant as images, mostly by their first item."""
    if isinstance(values, ImageSet | str | os.PathLike):
        return True
    if hasattr(values, "batch_sampler"):
        return True  # This is a DataLoader, and `as_image_set` says what to give in its place.
    if getattr(values, "ndim", 1) != 1:
        return values.ndim > 2
    if not hasattr(values, "__getitem__"):
        return False
    try:
        first = next(iter(values), None)
    except OSError:  # A data set's first image is damaged, which is reported by name later.
        return True
    if isinstance(first, str):
        # Strings are labels, unless most of them name files.
        names = {name for name in values if isinstance(name, str)}
        return 2 * sum(map(os.path.isfile, names)) > len(names)
    # A data set's item is an image, a tuple that starts with one, or a dict that holds one.
    if isinstance(first, tuple) and first:
        first = first[0]
    if isinstance(first, list):
        return bool(first) and isinstance(first[0], list | np.ndarray)
    return isinstance(first, Image.Image | os.PathLike | Mapping) or getattr(first, "ndim", 0) > 1


def _pixels_like(view: Images, values: Any) -> np.ndarray:
    """Return further images, resized to the view's shape unless both it and they are arrays."""
    images = announced(values, view.bit_depth)
    if isinstance(images, Rows) and not view.resizes:
        return images.images
    height, width, colours = view.shape
    return _resized(images, None, (height, width, colours))


def _resized(images: ImageSet, side: int | None, shape: Shape | None) -> np.ndarray:
    """Resize all the images. None may be left out, since the other views pair with them by row."""
    resized = resize(images, side, shape)
    if resized.unreadable:
        name, cause = next(iter(resized.unreadable.items()))
        raise RKMError(
            f"The image {name} is unreadable: {cause}. Replace it, or leave its sample out of "
            "every view."
        )
    for note in resized.notes:
        warnings.warn(note, stacklevel=2)
    return resized.images


def _check_list(data: object) -> None:
    if not isinstance(data, list | tuple):
        raise RKMError(
            f"The views came as one {type(data).__name__}. Pass a list with an entry per view, "
            "such as [images, labels]."
        )


@contextmanager
def _naming_view(index: int) -> Iterator[None]:
    try:
        yield
    except RKMError as error:
        raise RKMError(f"View {index}: {error}") from error
