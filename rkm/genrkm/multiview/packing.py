"""From the user's list of views to one uint8 tensor with a row per sample."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rkm.genrkm.models.base import fewest_images
from rkm.genrkm.multiview.views import Labels, View, fit_view
from rkm.io.pixels import count_distinct
from rkm.utils.errors import RKMError


def fit_views(data: Sequence[Any]) -> list[View]:
    _check_list(data)
    if len(data) < 2 or any(values is None for values in data):
        raise RKMError(
            "fit needs two or more views and none missing, such as [images, labels]. For images "
            "alone, use RobustGenRKM."
        )
    views = []
    for index, values in enumerate(data):
        with _naming(index):
            views.append(fit_view(values))
    if all(isinstance(view, Labels) for view in views):
        raise RKMError("All the views are labels. Add a view of images or of vectors.")
    return views


def pack(views: Sequence[View], data: Sequence[Any]) -> tuple[Tensor, list[bool]]:
    """The views' bytes side by side, zero for a view that is None, and which ones are given."""
    _check_list(data)
    given = [values is not None for values in data]
    if len(data) != len(views) or not any(given):
        raise RKMError(
            f"The list has {len(data)} views, {sum(given)} of them present. Pass the "
            f"{len(views)} of fit in order, with None for some but not for all."
        )
    parts = {}
    for index in np.flatnonzero(given).tolist():
        with _naming(index):
            rows = views[index].store(data[index])
        parts[index] = rows.reshape(len(rows), -1).view(np.uint8)
    count, *others = lengths = [len(part) for part in parts.values()]
    if any(length != count for length in others):
        raise RKMError(
            f"The views have unequal lengths, {lengths}. Give each one entry per sample, in the "
            "same order."
        )
    blocks = [parts.get(i, np.zeros((count, v.n_bytes), np.uint8)) for i, v in enumerate(views)]
    return torch.from_numpy(np.hstack(blocks)), given


def check_trainable(views: Sequence[View], stored: Tensor, n_components: int) -> None:
    if n_components > (features := sum(view.n_features for view in views)):
        raise RKMError(
            f"n_components={n_components} is more than the {features} features. Lower it."
        )
    needed = fewest_images(n_components)
    if (distinct := count_distinct(stored, needed)) < needed:
        raise RKMError(
            f"Too few to learn from: only {distinct} different samples. Give at least {needed}, "
            "or lower n_components."
        )


def _check_list(data: object) -> None:
    if not isinstance(data, list | tuple):
        raise RKMError(
            f"The views came as one {type(data).__name__}. Pass a list with an entry per view, "
            "such as [images, labels]."
        )


@contextmanager
def _naming(index: int) -> Iterator[None]:
    try:
        yield
    except RKMError as error:
        raise RKMError(f"View {index}: {error}") from error
