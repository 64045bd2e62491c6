"""Users' arrays and array files, checked and turned into uint8 images of shape (N, H, W, C)."""

import sys
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from rkm.io.decoding import as_shown
from rkm.io.formats.errors import Unreadable
from rkm.io.formats.opening import turned_upright
from rkm.io.formats.profiles import conversion_for
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError

MIN_SIDE = 8
MAX_COLOURS = 4
ROUNDING = 1e-5  # Floats may stray this far from [0, 1].
CHUNK_VALUES = 2**22  # This many values are converted at a time.


def row_names(count: int) -> list[str]:
    """Return the names of an array's rows: their numbers, padded so that they sort in order."""
    return [f"{row:0{len(str(count - 1))}}" for row in range(count)]


def load_array(path: Path) -> np.ndarray:
    """Open a .npy as a memory map, or read the one array of images from a .npz."""
    if path.suffix.lower() not in (".npy", ".npz"):
        raise RKMError(f"{path} is not a folder, .npy or .npz. For image files, give their folder.")
    try:
        loaded = np.load(path, mmap_mode="c")
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            keys = loaded.files
            if "images" in keys or len(keys) == 1:
                return loaded["images" if "images" in keys else keys[0]]
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise RKMError(
            f"{path} is damaged or holds Python objects. Save one numeric array with numpy.save."
        ) from error
    raise RKMError(f"{path} holds the arrays {keys}. Name the one to use 'images'.")


def as_images(images: ArrayLike, least_side: int = MIN_SIDE) -> np.ndarray:
    """Return uint8 (N, H, W, C) from an array, a tensor, or Pillow images of one size.

    The values may be uint8, bool or floats in [0, 1], and the channel axis may be missing.
    """
    array = as_array(images)
    if array.dtype.kind not in "buif":
        raise RKMError(
            f"Expected an array of pixels, but got {array.dtype} data. Give uint8, or floats "
            "from 0 to 1."
        )
    _check_layout(array.shape, least_side)
    stored = _as_bytes(array)
    return stored if stored.ndim == 4 else stored[..., None]


def is_tensor(value: object) -> bool:
    """Return whether a value is a torch tensor, without the seconds that importing torch takes."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def like_fitted(images: ArrayLike, shape: Sequence[int]) -> np.ndarray:
    """Call `as_images`, and require the (H, W, C) that a model was fitted on."""
    stored = as_images(images)
    if stored.shape[1:] != tuple(shape):
        raise RKMError(
            f"The model was fitted on images of (H, W, C) = {tuple(shape)}, but these are "
            f"{stored.shape[1:]}. Resize or convert them to match."
        )
    return stored


def as_array(images: ArrayLike) -> np.ndarray:
    """Return the values as they are given, with any channels last."""
    if is_tensor(images):
        return _from_tensor(images)
    coloured = _coloured(images)
    try:
        return np.asarray(coloured)
    except ValueError as error:
        raise RKMError("The images differ in size. Resize them to one size first.") from error


def check_full_range(images: np.ndarray) -> None:
    """Refuse a set of 0s and 1s in uint8, which would be learnt as black."""
    if images[0].max() <= 1 and images.max() == 1:
        raise RKMError(
            "The pixels are 0 and 1 on a scale to 255, so all the images are black. "
            "Multiply them by 255."
        )


def _coloured(images: Any) -> Any:
    """Return Pillow images in their true colours, which a palette, CMYK or a profile decides.

    Anything else is returned as it is.
    """
    listed = isinstance(images, list | tuple) or getattr(images, "dtype", None) == np.dtype(object)
    if not listed or not any(isinstance(image, Image.Image) for image in images):
        return images
    copies = [
        turned_upright(x) if isinstance(x, Image.Image) else Image.fromarray(x) for x in images
    ]
    modes = {image.mode for image in copies}
    profiled = any(_needs_converting(image) for image in copies)
    if (
        not profiled
        and len(modes) == 1
        and modes <= {"1", "L", "LA", "RGB", "RGBA", "F", "I", "I;16"}
    ):
        return copies
    try:
        shown = [as_shown(image) for image in copies]
    except Unreadable as error:
        raise RKMError(f"One of the images cannot be used: {error}.") from error
    grey = all(image.mode == "L" for image in shown)
    return shown if grey else [image.convert("RGB") for image in shown]


def _needs_converting(image: Image.Image) -> bool:
    channels = 3 if image.mode in ("RGB", "RGBA") else 1
    return conversion_for(image.info.get("icc_profile"), channels) is not None


def _from_tensor(tensor: Any) -> np.ndarray:
    """Return a tensor's values, with the channels last if they come first, as is usual in torch."""
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16.
        tensor = tensor.float()
    if tensor.ndim == 4 and tensor.shape[1] <= MAX_COLOURS < tensor.shape[3]:
        tensor = tensor.permute(0, 2, 3, 1)
    return tensor.numpy()


def _check_layout(shape: tuple[int, ...], least_side: int) -> None:
    if len(shape) not in (3, 4):
        remedy = "Reshape flat rows with images.reshape(-1, H, W), or wrap one image as image[None]"
    elif not shape[0]:
        remedy = "The array is empty; pass at least one image"
    elif len(shape) == 4 and not 1 <= shape[3] <= MAX_COLOURS:
        remedy = (
            "For channels-first images, use images.transpose(0, 2, 3, 1)"
            if shape[1] <= MAX_COLOURS
            else f"Keep from 1 to {MAX_COLOURS} channels"
        )
    elif min(shape[1:3]) < least_side:
        remedy = (
            "If this is one image with its channels, wrap it as image[None]"
            if len(shape) == 3 and min(shape) <= MAX_COLOURS
            else f"Enlarge the images to {MIN_SIDE}×{MIN_SIDE} or more"
        )
    else:
        return
    raise RKMError(
        f"Expected images of shape (N, H, W) or (N, H, W, C), with H and W at least {MIN_SIDE}, "
        f"but got {shape}. {remedy}."
    )


def _as_bytes(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return np.ascontiguousarray(array)
    low, high = float(array.min()), float(array.max())
    if array.dtype.kind in "ui":
        raise RKMError(
            f"The range of {array.dtype} pixels is ambiguous (these span {low:g} to {high:g}). "
            "Use images.astype('uint8') for 0 to 255, or divide by the brightest possible value."
        )
    if not np.isfinite([low, high]).all():
        first = next(i for i, image in enumerate(array) if not np.isfinite(image).all())
        raise RKMError(
            f"Image {first} has NaN or infinite pixels. Remove such images, or fill them in "
            "with numpy.nan_to_num."
        )
    if low < -ROUNDING or high > 1 + ROUNDING:
        raise RKMError(
            f"Float pixels must lie in [0, 1], but these span {low:g} to {high:g}. Divide by 255 "
            "if they run to 255, use (images + 1) / 2 for [-1, 1], or images.clip(0, 1) for noise."
        )
    stored = np.empty(array.shape, np.uint8)
    step = max(1, CHUNK_VALUES // array[0].size)
    for start in range(0, len(array), step):
        stored[start : start + step] = np.rint(array[start : start + step].astype(np.float32) * 255)
    return stored


def wants_scan(evidence: str, shape: tuple[int, ...]) -> bool:
    """`auto` leaves only small grey images, (..., H, W, C), to the model's own evidence."""
    return evidence == "scan" or (evidence == "auto" and (shape[-1] >= 3 or max(shape[-3:-1]) > 32))


def write_array(path: Path, array: np.ndarray) -> None:
    """Write a .npy file atomically."""
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        # `np.save` is avoided, because its error on a full disk does not name the cause.
        rows = np.ascontiguousarray(array)
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(rows))
        file.write(rows.data)


def at_rows(values: np.ndarray, rows: np.ndarray, count: int, missing: Any) -> np.ndarray:
    """Return `count` rows that hold `values` at these ascending `rows`, and `missing` elsewhere."""
    if len(rows) == count:
        return values
    result = np.full((count, *values.shape[1:]), missing, values.dtype)
    result[rows] = values
    return result
