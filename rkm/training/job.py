"""Sharing one job among the processes that `torchrun` starts, for callers that ignore how many.

Every process runs the same program, and must call these functions in the same order. Outside
`started`, or without `torchrun`, there is one process and each function does the plain thing.
"""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
import torch

from rkm.io import resizing
from rkm.io.arrays import load_array
from rkm.io.image_set import ImageSet, Rows
from rkm.io.layouts.annotations import AUTO
from rkm.io.resizing import Resized, Shape
from rkm.io.sources import as_image_set
from rkm.training import distributed
from rkm.utils.errors import RKMError
from rkm.utils.paths import writing
from rkm.utils.progress import showing

Value = TypeVar("Value")


@contextmanager
def started(device: torch.device) -> Iterator[torch.device]:
    """Join the job that `torchrun` describes, if any, and yield this process's own device.

    Only the main process shows progress bars within the block.
    """
    with distributed.process_group(device) as own_device, ExitStack() as stack:
        if not is_main():
            stack.enter_context(showing(False))
        yield own_device


def is_main() -> bool:
    """Return whether this process prints and writes for the job. Ask within `started`."""
    return distributed.rank() == 0


def run_once(compute: Callable[[], Value]) -> Value:
    """Call `compute` in the main process alone, and return its result in every process.

    `compute` must not itself train, scan or call a function of this module.
    """
    return distributed.broadcast(compute)


def map_parts(task: Callable[[slice], Value], count: int) -> list[Value]:
    """Call `task` on consecutive parts of `count` rows, and return all the results in order.

    Each process takes one part, which is the same at every call. The results must be picklable.
    """
    return distributed.all_gather(task(distributed.shard(count)))


def open_images(source: Any, bit_depth: int | None = None, layout: str = AUTO) -> ImageSet:
    """Do what `as_image_set` does, so that each machine reads a folder or a file only once.

    This raises an error unless all the processes have found the same images.
    """
    if distributed.world_size() == 1 or isinstance(source, ImageSet):
        return as_image_set(source, bit_depth, layout)
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    is_read_once = path is not None and not _can_be_mapped(path)
    # The processes take part in the exchange either way, since their files may differ.
    images = _load_once_per_machine(
        (path, bit_depth, layout),
        lambda: as_image_set(source, bit_depth, layout) if is_read_once else None,
    )
    if images is None:
        images = as_image_set(source, bit_depth, layout)
    if isinstance(images, Rows):
        _check_same(_checksum(images.images), path)
    else:
        _check_same(zlib.crc32("".join(images.hashes).encode()), path)
    return images


def resize(images: ImageSet, side: int | None = None, shape: Shape | None = None) -> Resized:
    """Do what `rkm.io.resizing.resize` does, so that each machine holds one copy of the pixels."""
    if distributed.world_size() == 1:
        return resizing.resize(images, side, shape)

    def load() -> tuple[np.ndarray | None, np.ndarray, list[str], dict[int, str]]:
        resized = resizing.resize(images, side, shape)
        is_unchanged = isinstance(images, Rows) and resized.images is images.images
        pixels = None if is_unchanged else resized.images
        return pixels, resized.rows, resized.notes, images.unreadable

    pixels, rows, notes, unreadable = _load_once_per_machine((images.source, side, shape), load)
    images.unreadable = unreadable
    if pixels is None:
        assert isinstance(images, Rows)
        pixels = images.images
    _check_same((pixels.shape, _checksum(rows)), images.source)
    return Resized(pixels, images, rows, notes)


def _can_be_mapped(source: Path) -> bool:
    """Return whether a file holds the pixels as they are used, so that no copy is needed."""
    if source.suffix.lower() != ".npy" or not source.is_file():
        return False
    array = load_array(source)
    return isinstance(array, np.memmap) and array.dtype == np.uint8 and array.flags.c_contiguous


def _checksum(array: np.ndarray) -> tuple[tuple[int, ...], int]:
    return array.shape, zlib.crc32(array.data)


def _check_same(digest: object, source: Path | None) -> None:
    if len(set(distributed.all_gather(digest))) > 1:
        raise RKMError(
            f"The processes find different images in {source or 'the set'}. Give every machine "
            "the whole set, and the same options; the work is divided for you."
        )


def _load_once_per_machine(request: object, load: Callable[[], Value]) -> Value:
    """Call `load` in one of each machine's processes that make an equal `request`.

    That process writes the result to a temporary file, and all of them map its arrays. The file
    has no name once this returns, so even a job that is killed leaves nothing behind.
    """
    # These are imported here because a single process has no use for them.
    import joblib
    from filelock import FileLock

    # torchrun numbers the machines in GROUP_RANK. Without it, no two processes share a file.
    machine = os.environ.get("GROUP_RANK", f"alone {distributed.rank()}")
    loader = distributed.all_gather((machine, request)).index((machine, request))
    with ExitStack() as stack:
        own_folder = None
        if loader == distributed.rank():
            temporary = TemporaryDirectory(prefix="rkm-", ignore_cleanup_errors=True)
            own_folder = stack.enter_context(temporary)
            # The others wait on a lock, since loading may outlast the process group's timeout.
            lock = stack.enter_context(FileLock(Path(own_folder, "lock")))
        folder = Path(str(distributed.all_gather(own_folder)[loader]))
        if own_folder:
            value = load()
            with writing(folder, "TMPDIR"):
                # The file gets its name only once it is whole, in case this process is killed.
                joblib.dump(value, folder / "partial")
                (folder / "partial").replace(folder / "value")
            lock.release()
        try:
            with FileLock(folder / "lock"):
                value = joblib.load(folder / "value", mmap_mode="c")
        except FileNotFoundError as error:
            raise RKMError(
                f"Process {loader} could not read the images. See its output for the cause."
            ) from error
        distributed.barrier()  # All must have mapped the file before it is removed.
    return value
