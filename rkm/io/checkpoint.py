"""Tensors and plain settings in one versioned safetensors file. Reading runs no pickle.

A record's fields are paired with its names by position, so the fields are free to be renamed.
The networks' weights go by their `state_dict` keys, which tests compare with stored models.
"""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError

FORMAT = 7  # the version number of the files that this release writes
MAX_HEADER = 100_000_000  # bytes, as in safetensors
# All settings share one key: several would be written in varying order, changing the file's hash.
METADATA_KEY = "rkm"

Tensors = dict[str, Tensor]


class TooNew(RKMError):
    """A later release wrote the file."""


def write(path: Path, groups: dict[str, Tensors], settings: dict[str, Any]) -> None:
    """Store each tensor as `<group>/<name>`, with the settings as JSON. The write is atomic."""
    tensors = {
        f"{group}/{name}": tensor.detach().cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    settings = settings | {"layout": _layout(tensors)}
    whole = {"format": FORMAT, "checksum": _checksum(tensors, settings), **settings}
    metadata = {METADATA_KEY: json.dumps(whole)}
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(tensors, metadata))


def header(path: Path) -> dict[str, Any]:
    """Return a file's settings alone, without checking them."""
    if not path.is_file():
        raise RKMError(f"There is no model file at {path}. Check the path.")
    with _explaining_damage(path), path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > MAX_HEADER:
            raise ValueError("it has no header")
        return dict(json.loads(json.loads(file.read(length))["__metadata__"][METADATA_KEY]))


def read(path: Path) -> tuple[dict[str, Tensors], dict[str, Any]]:
    """Return the groups of tensors, on the CPU, and the settings that `write` stored."""
    settings = header(path)
    with _explaining_damage(path):
        version = settings.pop("format")
        if version > FORMAT:
            raise TooNew(
                f"{path} has format {version}, and this release of rkm reads up to "
                f"format {FORMAT}. Upgrade rkm."
            )
        # It is read as bytes, since safetensors opens no path that is not UTF-8.
        tensors = {key: tensor.clone() for key, tensor in load(path.read_bytes()).items()}
        if settings.pop("checksum") != _checksum(tensors, settings):
            raise ValueError("its checksum is wrong")
        if settings.pop("layout", None) not in (None, _layout(tensors)):  # Older files have none.
            raise ValueError("the type or shape of a tensor has changed")
    groups: dict[str, Tensors] = {}
    for key, tensor in tensors.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    return groups, settings


@contextmanager
def _explaining_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except TooNew:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise RKMError(
            f"{path} is damaged or was not written by rkm ({' '.join(str(error).split())}). "
            "Restore it from a copy, or train again."
        ) from error


def _layout(tensors: Tensors) -> int:
    """Return the CRC-32 of the types and shapes, which the checksum of the bytes leaves out."""
    described = [(name, str(t.dtype), list(t.shape)) for name, t in sorted(tensors.items())]
    return zlib.crc32(json.dumps(described).encode())


def _checksum(tensors: Tensors, settings: dict[str, Any]) -> int:
    """Return the CRC-32 of the settings, names and tensors. safetensors notices only truncation."""
    checksum = zlib.crc32(json.dumps(settings).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].numpy().data, zlib.crc32(name.encode(), checksum))
    return checksum


Value = TypeVar("Value")

NAMES = {
    # In the group `images`
    "per_image": ("codes", "weights", "scores"),
    # In the group `samples`, of a multi-view model
    "per_sample": ("codes", "classes", "scores"),
    # In the group `detector`, beside `cut` and `scan_weight`: the template, and one of the scorers
    "template": ("median", "surprise", "edges"),
    "code_scorer": ("location", "whitener"),
    "profile_scorer": (
        *("shares", "means", "covariances", "foreign"),
        *("scale", "pixel_mean", "pixel_axes", "quartiles", "counts"),
    ),
    # In the group `detail`
    "code_space": ("mean", "projection", "preimage"),
    "copy_check": ("fingerprints", "threshold"),
    # In the group `scan`, as <check>.<name>, beside `about` and `originals`
    "damaged": ("trusted", "whitener", "lessons", "kinds", "reasons", "medians", "cuts"),
    "low_quality": (),
    "off_topic": (
        *("trusted_keys", "trusted_subjects", "ends", "limits"),
        *("centres", "member_keys", "member_norms"),
        *("weights", "targets", "member_oddities"),
    ),
}


def named(record: str, values: Iterable[Value | None]) -> dict[str, Value]:
    """Pair a record's values with their stored names. A value of None is left out."""
    pairs = zip(NAMES[record], values, strict=True)
    return {name: value for name, value in pairs if value is not None}


def in_order(record: str, saved: Mapping[str, Value]) -> list[Value]:
    """Undo `named`, for a record that leaves out only its last fields."""
    return [saved[name] for name in NAMES[record] if name in saved]
