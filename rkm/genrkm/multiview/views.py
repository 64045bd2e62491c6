"""The kinds of view: how each is stored as bytes, encoded, decoded and given back."""

import ast
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rkm.io.arrays import as_images, check_full_range, has_channel_axis, like_fitted
from rkm.io.pixels import to_float
from rkm.nn.convolutional import (
    MAX_SIDE,
    N_FEATURES,
    PRELU_SLOPE,
    Architecture,
    build_decoder,
    build_encoder,
    default_channels,
)
from rkm.nn.losses import SSIM, squared_errors, structure_errors
from rkm.utils.errors import RKMError


def as_array(values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise RKMError("The rows differ in size. Bring them to one size first.") from error
    if not array.ndim or not array.size:
        raise RKMError(
            f"Expected a dense array or a list with one entry per sample, but got {values!r:.60}. "
            "Wrap a single sample in a list."
        )
    return array


def as_table(values: Any) -> np.ndarray:
    array = as_array(values)
    try:
        if array.ndim != 2 or array.dtype.kind not in "buifO":
            raise TypeError
        table = array.astype(float)
    except (TypeError, ValueError) as error:
        raise RKMError(
            f"Expected real vectors of shape (N, d), but got {array.dtype} data of shape "
            f"{array.shape}. Wrap one vector as vector[None]; give labels a view of their own."
        ) from error
    if len(bad := np.flatnonzero(~np.isfinite(table).all(1))):
        raise RKMError(f"Vector {bad[0]} has NaN or infinite entries. Remove or fill them in.")
    return table


def as_labels(values: Any) -> list[Hashable]:
    # A list is taken as it is, since NumPy would turn [1, "a"] into strings.
    if not isinstance(values, list | tuple) or not values:
        values = as_array(values).tolist()
    labels = list(map(_plain, values))
    for index, label in enumerate(labels):
        if not isinstance(label, str | bytes | int | float | tuple) or label != label:
            raise RKMError(
                f"Label {index} is {label!r:.60}. Give each sample one string, integer or tuple, "
                "and remove the samples whose label is missing."
            )
    return labels


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, np.generic | Tensor) and not value.ndim:
        return value.item()
    return value


def literal(label: Hashable) -> str:
    try:
        ast.literal_eval(text := repr(label))
    except (ValueError, SyntaxError) as error:
        raise RKMError(f"The label {label!r} is not plain data. Convert it with str.") from error
    return text


# Wider layers hold more classes or columns, and learn mismatches by heart sooner.
LABEL_FEATURES, VECTOR_FEATURES, HIDDEN = 32, 64, 128
# Beside an image's error, which is about 0.05 in a trained model.
LABEL_WEIGHT, VECTOR_WEIGHT = 0.05, 0.1
MAX_DEVIATIONS = 1e6  # a wilder value is clipped, so that float32 squares stay finite


@dataclass(frozen=True)
class View(ABC):
    """The fields of a subclass are plain settings, which a saved model holds as JSON."""

    kind: ClassVar[str]
    n_features: ClassVar[int]

    @property
    @abstractmethod
    def n_bytes(self) -> int:
        """The width of a stored row."""

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """The width of a decoded row."""

    @abstractmethod
    def store(self, values: Any) -> np.ndarray:
        """The user's values, checked, as an array whose bytes are the stored rows."""

    @abstractmethod
    def prepare(self, stored: Tensor) -> Tensor:
        """What the encoder takes."""

    @abstractmethod
    def networks(self) -> tuple[nn.Module, nn.Module]:
        """A new encoder, and a decoder to (N, n_outputs)."""

    @abstractmethod
    def errors(self, batch: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Per row, the error that is minimised and the mean squared error."""

    @abstractmethod
    def present(self, outputs: Tensor) -> np.ndarray:
        """Decoded rows in the user's terms."""


@dataclass(frozen=True)
class Images(View):
    kind, n_features = "images", N_FEATURES
    shape: list[int]  # (H, W, C)
    channel_axis: bool
    channels: list[int]
    mean_pixel: float

    @classmethod
    def fit(cls, values: Any) -> "Images":
        images = as_images(values)
        check_full_range(images)
        _, height, width, colours = images.shape
        if max(height, width) > MAX_SIDE:
            raise RKMError(f"The images are over {MAX_SIDE} pixels on a side. Shrink them.")
        channels, mean_pixel = default_channels(height, width), float(images.mean()) / 255
        return cls([height, width, colours], has_channel_axis(values), list(channels), mean_pixel)

    @property
    def n_bytes(self) -> int:
        return math.prod(self.shape)

    @property
    def n_outputs(self) -> int:
        return self.n_bytes

    def store(self, values: Any) -> np.ndarray:
        return like_fitted(values, self.shape)

    def prepare(self, stored: Tensor) -> Tensor:
        return to_float(stored.unflatten(1, self.shape))

    def networks(self) -> tuple[nn.Module, nn.Module]:
        height, width, colours = self.shape
        architecture = Architecture(height, width, colours, tuple(self.channels), 0)
        decoder = build_decoder(architecture, self.mean_pixel)
        return build_encoder(architecture), decoder.append(_Pixels())

    def errors(self, batch: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        images = outputs.unflatten(1, self.shape).permute(0, 3, 1, 2)
        squares = squared_errors(batch, images)
        return squares + structure_errors(batch, images, SSIM), squares

    def present(self, outputs: Tensor) -> np.ndarray:
        images = outputs.numpy().reshape(-1, *self.shape)
        return np.ascontiguousarray(images if self.channel_axis else images[..., 0])


@dataclass(frozen=True)
class Labels(View):
    kind, n_features, n_bytes = "labels", LABEL_FEATURES, 4
    literals: list[str]  # each class as Python source, since JSON has no tuples or bytes

    @classmethod
    def fit(cls, values: Any) -> "Labels":
        labels = as_labels(values)
        classes = set(labels)
        if len(classes) < 2:
            raise RKMError("All the labels are the same. Give two classes or more.")
        if 2 * len(classes) > len(labels):
            raise RKMError(
                f"There are {len(classes)} classes among {len(labels)} labels, too many to learn. "
                "Merge classes, or pass a measurement as floats of shape (N, 1)."
            )
        return cls(sorted(map(literal, classes)))

    @property
    def n_outputs(self) -> int:
        return len(self.literals)

    def store(self, values: Any) -> np.ndarray:
        positions = {ast.literal_eval(text): i for i, text in enumerate(self.literals)}
        try:
            return np.array([positions[label] for label in as_labels(values)], "<i4")
        except KeyError as error:
            known = ", ".join(self.literals[:10]) + ", …" * (len(self.literals) > 10)
            raise RKMError(
                f"The label {error} was not among those of fit. Use one of: {known}."
            ) from error

    def prepare(self, stored: Tensor) -> Tensor:
        return _reinterpret(stored, torch.int32)[:, 0].long()

    def networks(self) -> tuple[nn.Module, nn.Module]:
        return _Embedding(self.n_outputs), _perceptron(self.n_features, self.n_outputs)

    def errors(self, batch: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        squares = (outputs.softmax(1) - _one_hot(batch, self.n_outputs)).square().mean(1)
        return LABEL_WEIGHT * cross_entropy(outputs, batch, reduction="none"), squares

    def present(self, outputs: Tensor) -> np.ndarray:
        classes = [ast.literal_eval(text) for text in self.literals]
        table = np.fromiter(classes, object)
        if len(types := set(map(type, classes))) == 1 and types < {bool, int, float, str}:
            table = np.array(classes)
        return table[outputs.argmax(1).numpy()]


@dataclass(frozen=True)
class Vectors(View):
    kind, n_features = "vectors", VECTOR_FEATURES
    means: list[float]
    deviations: list[float]  # zero for a constant column

    @classmethod
    def fit(cls, values: Any) -> "Vectors":
        table = as_table(values)
        deviations = np.where(np.ptp(table, axis=0) > 0, table.std(0), 0)
        if not deviations.any():
            raise RKMError("All the vectors are the same. Leave this view out.")
        return cls(table.mean(0).tolist(), deviations.tolist())

    @property
    def n_bytes(self) -> int:
        return 4 * self.n_outputs

    @property
    def n_outputs(self) -> int:
        return len(self.means)

    def store(self, values: Any) -> np.ndarray:
        table, deviations = as_table(values), np.array(self.deviations)
        if table.shape[1] != self.n_outputs:
            raise RKMError(
                f"The model was fitted on vectors of {self.n_outputs} numbers, but these have "
                f"{table.shape[1]}. Pass the same columns."
            )
        standard = (table - self.means) / np.where(deviations > 0, deviations, np.inf)
        return standard.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS).astype("<f4", order="C")

    def prepare(self, stored: Tensor) -> Tensor:
        return _reinterpret(stored, torch.float32)

    def networks(self) -> tuple[nn.Module, nn.Module]:
        sizes = self.n_outputs, self.n_features
        return _perceptron(*sizes), _perceptron(*reversed(sizes))

    def errors(self, batch: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        squares = (batch - outputs).square().mean(1)
        return VECTOR_WEIGHT * squares, squares

    def present(self, outputs: Tensor) -> np.ndarray:
        return outputs.double().numpy() * self.deviations + self.means


KINDS: dict[str, Any] = {view.kind: view for view in (Images, Labels, Vectors)}


def fit_view(values: Any) -> View:
    """Tell the kind from the values: three or four axes, two numeric axes, or one."""
    if isinstance(values, list | tuple) and set(map(type, values)) == {tuple}:
        if all(isinstance(part, int | float) for value in values for part in value):
            raise RKMError(
                "Tuples of numbers could be labels or vectors. Pass numpy.array(values) for "
                "vectors, or numpy.fromiter(values, object) for labels."
            )
        return Labels.fit(values)
    array = as_array(values)
    if array.ndim > 2:
        return Images.fit(values)
    if array.ndim == 2 and (array.shape[1] > 1 or array.dtype.kind == "f"):
        return Vectors.fit(values)
    if array.ndim == 2 or all(isinstance(label, float) for label in as_labels(values)):
        raise RKMError(
            f"{array.dtype} data of shape {array.shape} could be labels or a measurement. Pass "
            "labels with shape (N,), as integers or strings, and a measurement as floats of "
            "shape (N, 1)."
        )
    return Labels.fit(values)


def _reinterpret(stored: Tensor, dtype: torch.dtype) -> Tensor:
    """The copy aligns the bytes, which may start anywhere in a row."""
    return stored.clone(memory_format=torch.contiguous_format).view(dtype)


def _one_hot(classes: Tensor, count: int) -> Tensor:
    return (classes[:, None] == torch.arange(count, device=classes.device)).float()


def _perceptron(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, HIDDEN), nn.PReLU(init=PRELU_SLOPE), nn.Linear(HIDDEN, outputs)
    )


class _Embedding(nn.Module):
    """A product with one-hot rows, whose gradient is repeatable on a GPU."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(count, LABEL_FEATURES) / LABEL_FEATURES**0.5)

    def forward(self, classes: Tensor) -> Tensor:
        return _one_hot(classes, len(self.table)) @ self.table


class _Pixels(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.permute(0, 2, 3, 1).flatten(1)
