"""Tensors and plain settings in one versioned safetensors file. Reading runs no pickle."""

import json
import zlib
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from rkm.runtime.atomic import atomic_path
from rkm.runtime.errors import RKMError

# A file has the lowest format that knows its groups, so that older releases open all they can.
FORMAT_OF_GROUP = {"scan": 2, "detail": 3, "repair": 3}
FORMAT = max(FORMAT_OF_GROUP.values())
# All settings share one key: several would be written in varying order, changing the file's hash.
METADATA_KEY = "rkm"

Tensors = dict[str, Tensor]


def write(path: Path, groups: dict[str, Tensors], settings: dict[str, Any]) -> None:
    """Store each tensor as `<group>/<name>`."""
    tensors = {
        f"{group}/{name}": tensor.detach().cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    version = max(
        (since for group, since in FORMAT_OF_GROUP.items() if groups.get(group)), default=1
    )
    header = {"format": version, "checksum": _checksum(tensors, settings), **settings}
    metadata = {METADATA_KEY: json.dumps(header)}
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(tensors, metadata))


def read(path: Path) -> tuple[dict[str, Tensors], dict[str, Any]]:
    """The groups and settings that `write` stored, on the CPU."""
    if not path.is_file():
        raise RKMError(f"There is no model file at {path}. Check the path.")
    try:
        with safe_open(path, framework="pt") as file:
            settings = json.loads((file.metadata() or {})[METADATA_KEY])
            if (version := settings.pop("format")) > FORMAT:
                raise RKMError(
                    f"{path} has format {version}, and this release of rkm reads up to "
                    f"format {FORMAT}. Upgrade rkm."
                )
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        if settings.pop("checksum") != _checksum(tensors, settings):
            raise SafetensorError("its checksum is wrong")
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise RKMError(
            f"{path} is damaged or was not written by rkm ({error}). "
            "Restore it from a copy, or train again."
        ) from error
    groups: dict[str, Tensors] = {}
    for key, tensor in tensors.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    return groups, settings


def _checksum(tensors: Tensors, settings: dict[str, Any]) -> int:
    """CRC-32 of the settings, then each name and tensor. safetensors notices only truncation."""
    checksum = zlib.crc32(json.dumps(settings).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].numpy().data, zlib.crc32(name.encode(), checksum))
    return checksum
