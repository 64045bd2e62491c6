"""One copy of a set for each machine of a team: in temporary files, which its processes map."""

import os
import pickle
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock

from rkm.utils.errors import RKMError
from rkm.utils.paths import writing

Value = TypeVar("Value")
BLOCK = 2**24  # bytes

_folder: ContextVar[Path | None] = ContextVar("shared_folder", default=None)


def once_a_machine(request: object, load: Callable[[], Value]) -> Value:
    """Of a machine's members with an equal `request`, the first loads, and all get its value.

    Mapped arrays within the value are not copied. The files have no name once this returns.
    """
    from rkm.training import distributed  # which needs torch, as reading images does not

    if distributed.world_size() == 1:
        return load()
    own = os.environ.get("GROUP_RANK", f"alone {distributed.rank()}"), request  # torchrun's node
    leader = distributed.all_gather(own).index(own)
    with ExitStack() as stack:
        made = None
        if leader == distributed.rank():
            made = stack.enter_context(TemporaryDirectory("", "rkm-", ignore_cleanup_errors=True))
            # The others wait on this, since reading may outlast the team's patience.
            lock = stack.enter_context(FileLock(Path(made, "lock")))
        folder = Path(str(distributed.all_gather(made)[leader]))
        if made:
            _store(load, folder)
            lock.release()
        try:
            with FileLock(folder / "lock"), (folder / "value").open("rb") as file:
                value = pickle.load(file)
        except (FileNotFoundError, EOFError, pickle.UnpicklingError) as error:
            raise RKMError(
                f"Process {leader} could not read the images. See its output for the cause."
            ) from error
        distributed.all_gather(None)  # so that all have mapped the files before they go
    return value


def scratch(size: int) -> Path | None:
    """A new folder with room for so many bytes, while loading for a team. Otherwise None."""
    if (folder := _folder.get()) is None:
        return None
    if size > (free := shutil.disk_usage(folder).free):
        raise RKMError(
            f"The processes share the images through {size / 1e9:,.2f} GB in {folder.parent}, "
            f"which has {free / 1e9:,.2f} GB free. Set TMPDIR to a folder with room."
        )
    return Path(mkdtemp(dir=folder))


def empty_images(shape: tuple[int, ...]) -> np.ndarray:
    """uint8, in memory unless they are for a team."""
    if prod(shape) and (folder := scratch(prod(shape))):
        _reserve(folder / "images", prod(shape))
        return np.memmap(folder / "images", np.uint8, "r+", shape=shape)
    return np.empty(shape, np.uint8)


def _reserve(path: Path, size: int) -> None:
    """Write zeros. A full disk raises an error now, where a write to a map would be SIGBUS."""
    with writing(path, "TMPDIR"), path.open("wb") as file:
        for start in range(0, size, BLOCK):
            file.write(bytes(min(BLOCK, size - start)))


def _store(load: Callable[[], object], folder: Path) -> None:
    token = _folder.set(folder)
    try:
        value = load()
    finally:
        _folder.reset(token)
    with writing(folder, "TMPDIR"), (folder / "value").open("wb") as file:
        _ByReference(file).dump(value)


class _ByReference(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray) or not value.flags.c_contiguous or not value.size:
            return NotImplemented
        whole = value
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        if not isinstance(whole, np.memmap):
            return NotImplemented
        offset = whole.offset + value.ctypes.data - whole.ctypes.data
        return np.memmap, (whole.filename, value.dtype, "c", offset, value.shape)
