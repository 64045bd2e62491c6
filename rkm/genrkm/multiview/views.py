"""The kinds of view, and how each is stored as bytes, encoded, decoded and given back."""

import ast
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rkm.io.arrays import like_fitted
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

# Wider layers hold more classes or columns, but memorise mismatches sooner.
LABEL_FEATURES = 32
VECTOR_FEATURES = 64
HIDDEN = 128
# These weigh the errors against an image's, which is about 0.05 in a trained model.
LABEL_WEIGHT = 0.05
VECTOR_WEIGHT = 0.1
MAX_DEVIATIONS = 1e6  # A wilder value is clipped, so that its square is finite in float32.


@dataclass(frozen=True)
class View(ABC):
    """One aspect of the samples. A subclass's fields are plain settings, saved as JSON."""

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
        """Check the values, and return an array whose bytes are the stored rows."""

    @abstractmethod
    def prepare(self, stored: Tensor) -> Tensor:
        """Turn stored rows into the batch that the encoder takes."""

    @abstractmethod
    def networks(self) -> tuple[nn.Module, nn.Module]:
        """Return a new encoder, and a decoder to (N, n_outputs)."""

    @abstractmethod
    def errors(self, batch: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return for each row the error that is minimised, and the mean squared error."""

    @abstractmethod
    def present(self, outputs: Tensor) -> np.ndarray:
        """Return decoded rows in the form in which the user gave the view."""


@dataclass(frozen=True)
class Images(View):
    """Images of one shape, stored as uint8."""

    kind = "images"
    n_features = N_FEATURES

    shape: list[int]  # (H, W, C)
    channel_axis: bool  # False if results have the shape (N, H, W)
    channels: list[int]  # of the encoder's convolutions
    mean_pixel: float
    # Whether the training images went through resizing. If not, later arrays must match `shape`.
    resizes: bool = False
    bit_depth: int | None = None  # of 16-bit files that declare none, as found in training

    @classmethod
    def fit(
        cls, images: np.ndarray, channel_axis: bool, resizes: bool, bit_depth: int | None
    ) -> "Images":
        """Describe uint8 training images of shape (N, H, W, C)."""
        _, height, width, colours = images.shape
        if max(height, width) > MAX_SIDE:
            raise RKMError(
                f"The images are over {MAX_SIDE} pixels on a side. Shrink them, as with size=64."
            )
        shape = [height, width, colours]
        channels = list(default_channels(height, width))
        return cls(shape, channel_axis, channels, float(images.mean()) / 255, resizes, bit_depth)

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
        return build_encoder(architecture), decoder.append(_FlatPixels())

    def errors(self, batch: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        images = outputs.unflatten(1, self.shape).permute(0, 3, 1, 2)
        squares = squared_errors(batch, images)
        return squares + structure_errors(batch, images, SSIM), squares

    def present(self, outputs: Tensor) -> np.ndarray:
        images = outputs.numpy().reshape(-1, *self.shape)
        return np.ascontiguousarray(images if self.channel_axis else images[..., 0])


@dataclass(frozen=True)
class Labels(View):
    """One class for each sample, stored as its number in int32."""

    kind = "labels"
    n_features = LABEL_FEATURES
    n_bytes = 4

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
                "Merge classes, or pass a measurement as floats of shape (N, 1). If these are "
                "paths of images, check that the files exist."
            )
        return cls(sorted(map(_literal, classes)))

    @property
    def n_outputs(self) -> int:
        return len(self.literals)

    def store(self, values: Any) -> np.ndarray:
        positions = {ast.literal_eval(text): i for i, text in enumerate(self.literals)}
        try:
            return np.array([positions[label] for label in as_labels(values)], "<i4")
        except KeyError as error:
            known = ", ".join(self.literals[:10])
            if len(self.literals) > 10:
                known += ", …"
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
        types = set(map(type, classes))
        has_numpy_type = len(types) == 1 and types < {bool, int, float, str}
        table = np.array(classes) if has_numpy_type else np.fromiter(classes, object)
        return table[outputs.argmax(1).numpy()]


@dataclass(frozen=True)
class Vectors(View):
    """Rows of numbers, stored as standard scores in float32."""

    kind = "vectors"
    n_features = VECTOR_FEATURES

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
        table = as_table(values)
        if table.shape[1] != self.n_outputs:
            raise RKMError(
                f"The model was fitted on vectors of {self.n_outputs} numbers, but these have "
                f"{table.shape[1]}. Pass the same columns."
            )
        deviations = np.array(self.deviations)
        standard = (table - self.means) / np.where(deviations > 0, deviations, np.inf)
        return standard.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS).astype("<f4", order="C")

    def prepare(self, stored: Tensor) -> Tensor:
        return _reinterpret(stored, torch.float32)

    def networks(self) -> tuple[nn.Module, nn.Module]:
        encoder = _perceptron(self.n_outputs, self.n_features)
        return encoder, _perceptron(self.n_features, self.n_outputs)

    def errors(self, batch: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        squares = (batch - outputs).square().mean(1)
        return VECTOR_WEIGHT * squares, squares

    def present(self, outputs: Tensor) -> np.ndarray:
        return outputs.double().numpy() * self.deviations + self.means


KINDS: dict[str, Any] = {view.kind: view for view in (Images, Labels, Vectors)}


def split_rows(views: Sequence[View], stored: Tensor) -> tuple[Tensor, ...]:
    """Return each view's part of the packed rows."""
    return stored.split([view.n_bytes for view in views], 1)


def classes_of(views: Sequence[View], stored: Tensor) -> Tensor:
    """Return the number of each row's class, with a column for each view of labels."""
    parts = zip(views, split_rows(views, stored), strict=True)
    columns = [view.prepare(part)[:, None] for view, part in parts if isinstance(view, Labels)]
    no_columns = stored[:, :0].long()  # There may be no such view.
    return torch.cat([no_columns, *columns], 1)


def as_array(values: Any) -> np.ndarray:
    """Return the user's values as an array with at least one row."""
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
    """Return the user's vectors as finite floats of shape (N, d)."""
    array = as_array(values)
    message = (
        f"Expected real vectors of shape (N, d), but got {array.dtype} data of shape "
        f"{array.shape}. Wrap one vector as vector[None]; give labels a view of their own."
    )
    if array.ndim != 2 or array.dtype.kind not in "buifO":
        raise RKMError(message)
    try:
        table = array.astype(float)
    except (TypeError, ValueError) as error:
        raise RKMError(message) from error
    bad = np.flatnonzero(~np.isfinite(table).all(1))
    if len(bad):
        raise RKMError(f"Vector {bad[0]} has NaN or infinite entries. Remove or fill them in.")
    return table


def as_labels(values: Any) -> list[Hashable]:
    """Return the user's labels as plain Python values."""
    # A list is taken as it is, since NumPy would turn [1, "a"] into strings.
    if not isinstance(values, list | tuple) or not values:
        values = as_array(values).tolist()
    labels = list(map(_plain, values))
    for index, label in enumerate(labels):
        is_plain = isinstance(label, str | bytes | int | float | tuple)
        if not is_plain or label != label:  # Only NaN differs from itself.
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


def _literal(label: Hashable) -> str:
    text = repr(label)
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError) as error:
        raise RKMError(f"The label {label!r} is not plain data. Convert it with str.") from error
    return text


def _reinterpret(stored: Tensor, dtype: torch.dtype) -> Tensor:
    """Read bytes as numbers. The copy aligns them, since they may start anywhere in a row."""
    return stored.clone(memory_format=torch.contiguous_format).view(dtype)


def _one_hot(classes: Tensor, count: int) -> Tensor:
    return (classes[:, None] == torch.arange(count, device=classes.device)).float()


def _perceptron(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, HIDDEN), nn.PReLU(init=PRELU_SLOPE), nn.Linear(HIDDEN, outputs)
    )


class _Embedding(nn.Module):
    """An embedding as a product with one-hot rows, so that its gradient is repeatable on a GPU."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(count, LABEL_FEATURES) / LABEL_FEATURES**0.5)

    def forward(self, classes: Tensor) -> Tensor:
        return _one_hot(classes, len(self.table)) @ self.table


class _FlatPixels(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.permute(0, 2, 3, 1).flatten(1)
