"""Making an `ImageSet` from whatever a user gives as images."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rkm.io.arrays import as_array, as_images, check_full_range, load_array
from rkm.io.datasets import Items, files_of_dataset
from rkm.io.image_set import MAX_IMAGES, Files, ImageSet, Inspected, Rows, inspect_files
from rkm.io.layouts.annotations import AUTO, Annotations
from rkm.io.layouts.tree import Tree
from rkm.io.listing import list_files, skipped_note
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural

# Pillow images of one size and mode are the rows of an array if they are no larger than this.
# Larger ones are left where they are, since all their pixels at once might not fit in memory.
MAX_STACKED_SIDE = 256


def as_image_set(source: Any, bit_depth: int | None = None, layout: str = AUTO) -> ImageSet:
    """Return the images of `source`, which may be an `ImageSet` already.

    It may also be the path of a folder, .npy or .npz; a list of image files' paths; an array or a
    tensor; a list of Pillow images, arrays or tensors; or a torch or Hugging Face data set.
    `bit_depth` is that of 16-bit images which declare none. None finds it from the set.

    The masks in a folder are no images of the set. `layout` overrides how its annotations are
    recognised, as in `Scanner`.
    """
    if isinstance(source, ImageSet):
        return source
    if isinstance(source, str | os.PathLike):
        return _from_path(Path(source), bit_depth, layout)
    _check_is_a_collection(source)
    # A Hugging Face data set has a `shape` too, which counts its rows and columns.
    if len(getattr(source, "shape", ())) > 1 and not hasattr(source, "features"):
        return _from_array(source)
    files = files_of_dataset(source)
    if files:
        images = _from_paths(files[0], bit_depth)
        images.given_labels = files[1]
        return images
    is_indexed = hasattr(source, "__getitem__") and hasattr(source, "__len__")
    if not is_indexed or isinstance(source, list | tuple) or hasattr(source, "dtype"):
        return _from_list(list(source), bit_depth)
    if not len(source) or isinstance(_first(source), str | os.PathLike):
        return _from_list(list(source), bit_depth)
    return Items(source, bit_depth)


def announced(source: Any, bit_depth: int | None, layout: str = AUTO) -> ImageSet:
    """Call `as_image_set`, and give its notes as warnings unless the caller has made the set."""
    images = as_image_set(source, bit_depth, layout)
    if images is not source:
        for note in images.notes:
            warnings.warn(note, stacklevel=3)
    return images


def _check_is_a_collection(source: Any) -> None:
    if isinstance(source, Image.Image):
        raise RKMError("This is one image, and a set is needed. Wrap it in a list: [image].")
    if isinstance(source, Mapping):
        keys = ", ".join(map(repr, list(source)[:5]))
        raise RKMError(f"This is a dict with the keys {keys}. Give the one that holds the images.")
    if hasattr(source, "batch_sampler"):
        raise RKMError("A DataLoader gives batches, and images are needed. Give its `.dataset`.")
    if not any(hasattr(source, name) for name in ("__iter__", "__getitem__", "shape")):
        raise RKMError(
            f"The type {type(source).__name__} holds no images. Give a folder, a list of paths or "
            "of Pillow images, an array, a tensor or a data set."
        )


def _first(items: Any) -> Any:
    """Return the first item, or None if it is a damaged image. `Items` then reports it."""
    try:
        return items[0]
    except OSError:
        return None


def _from_path(path: Path, bit_depth: int | None, layout: str) -> ImageSet:
    if not path.exists():
        raise RKMError(f"{path} does not exist. Give a folder of images, a .npy or a .npz file.")
    if path.is_dir():
        return _from_folder(path, bit_depth, layout)
    images = _from_array(load_array(path))
    images.source = path
    return images


def _from_array(source: Any) -> Rows:
    array = as_array(source)
    images = as_images(array)
    check_full_range(images)
    return Rows(images, array.ndim == 4)


def _from_list(items: list[Any], bit_depth: int | None) -> ImageSet:
    if not items:
        raise RKMError("The list of images is empty. Give at least one.")
    if all(isinstance(item, str | os.PathLike) for item in items):
        return _from_paths([os.fspath(item) for item in items], bit_depth)
    if all(isinstance(item, list) for item in items):
        return _from_array(items)
    if all(isinstance(item, np.ndarray) and item.shape == items[0].shape for item in items):
        return _from_array(items)
    images = Items(items, bit_depth)
    is_small = images.sizes.max() <= MAX_STACKED_SIDE
    is_uniform = (images.sizes == images.sizes[0]).all() and not (images.deep or images.unreadable)
    if is_small and is_uniform and all(isinstance(item, Image.Image) for item in items):
        return _from_array(items)
    return images


def _from_paths(names: list[str], bit_depth: int | None) -> Files:
    no_image = Inspected("", "it is no image file")
    files = [file or no_image for file in inspect_files(Path(), names)]
    return Files(Path(), names, files, bit_depth, listed=True)


def _from_folder(folder: Path, bit_depth: int | None, layout: str) -> Files:
    closed_folders: dict[str, str] = {}
    notes: list[str] = []
    listed = list_files(folder, closed_folders, notes)
    if len(listed) > MAX_IMAGES:
        raise RKMError(f"{folder} has over {MAX_IMAGES:,} files, the limit. Scan it in parts.")
    files = {name: Inspected("", cause) for name, cause in closed_folders.items()}
    inspected = zip(listed, inspect_files(folder, listed), strict=True)
    files |= {name: file for name, file in inspected if file}
    annotations = Annotations(Tree(folder, listed, files), layout)
    masks = sorted(annotations.claimed.intersection(files))
    if masks:
        count = plural(len(masks), "mask")
        notes.append(f"Took {count} for annotations and not for images, such as {masks[0]!r}.")
        files = {name: file for name, file in files.items() if name not in annotations.claimed}
    others = [name for name in listed if name not in files and name not in annotations.claimed]
    if others:
        notes.append(skipped_note(others))
    if not files:
        message = f"{folder} holds no image. Give a folder of PNG, JPEG or TIFF files."
        raise RKMError(" ".join([message, *notes]))
    names = sorted(files)
    images = Files(folder, names, [files[name] for name in names], bit_depth)
    images.annotate(annotations)
    images.notes += notes
    return images
