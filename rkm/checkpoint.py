"""Tensors and plain settings in one versioned safetensors file. Reading runs no pickle."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from rkm.atomic import atomic_path
from rkm.errors import RKMError

FORMAT = 1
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
    metadata = {METADATA_KEY: json.dumps({"format": FORMAT, **settings})}
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(tensors, metadata))


def read(path: Path) -> tuple[dict[str, Tensors], dict[str, Any]]:
    """The groups and settings that `write` stored, on the CPU."""
    groups: dict[str, Tensors] = {}
    try:
        with safe_open(path, framework="pt") as file:
            settings = json.loads((file.metadata() or {})[METADATA_KEY])
            if (version := settings.pop("format")) > FORMAT:
                raise RKMError(
                    f"{path} has format {version}, and this release of rkm reads up to "
                    f"format {FORMAT}. Upgrade rkm."
                )
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    except (SafetensorError, KeyError, json.JSONDecodeError) as error:
        raise RKMError(
            f"{path} is damaged or was not written by rkm ({error}). "
            "Restore it from a copy, or delete it and train again."
        ) from error
    return groups, settings
