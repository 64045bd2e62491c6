"""Images that Python objects hold: Pillow images, and torch or Hugging Face data sets.

Data sets are recognised by what they offer, so neither `torchvision` nor `datasets` is imported.
"""

import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from PIL import Image

from rkm.io import decoding
from rkm.io.arrays import as_images, is_tensor, row_names
from rkm.io.bit_depth import choose_depth
from rkm.io.content import Content, content_of
from rkm.io.decoding import Opened
from rkm.io.formats.errors import Unreadable, cause_of
from rkm.io.formats.opening import of_image, turned_upright
from rkm.io.formats.samples import Samples
from rkm.io.image_set import ImageSet, pixel_hash
from rkm.utils.errors import RKMError
from rkm.utils.progress import progress

IMAGE_KEYS = ("image", "img", "pixel_values")
LABEL_KEYS = ("label", "labels", "fine_label")
REPEATED = 16  # This many items are read twice, to notice a transform that is random.

# A data set need not be safe for threads, and a Pillow image that is still in its file is not.
_one_item_at_a_time = threading.Lock()


class Items(ImageSet):
    """The items of a sequence, each an image, a tuple that starts with one, or a dict with one.

    The sequence is read once to hash its images and to note their sizes and labels. No pixels are
    kept, so it is read again whenever an image is needed.
    """

    def __init__(self, items: Any, bit_depth: int | None) -> None:
        super().__init__(row_names(len(items)))
        self.items, self.indices = items, np.arange(len(items))
        self.sizes = np.zeros((len(items), 2), int)
        self.hashes, labels = [""] * len(items), [""] * len(items)
        rows = progress(
            "list", len(items), "image", iterable=range(len(items)), delay=1, leave=False
        )
        with decoding.own_limits():
            for row in rows:
                try:
                    image, labels[row] = self._fetch(row)
                except Unreadable as error:
                    self.unreadable[row] = str(error)
                    continue
                self.sizes[row], self.hashes[row] = image.size, _hash_of(image)
                if isinstance(of_image(image), Samples):
                    self.deep.add(row)
            self._check_repeatable()
        self.given_labels = labels
        deep_images = [partial(self._samples, row) for row in sorted(self.deep)]
        self.bit_depth, self.notes = choose_depth(deep_images, bit_depth)

    def take(self, rows: np.ndarray) -> Self:
        part = super().take(rows)
        part.indices = self.indices[rows]
        return part

    def open(self, row: int, least_side: int | None = None) -> AbstractContextManager[Opened]:
        image = decoding.as_shown(self._fetch(row)[0], self.bit_depth)
        return nullcontext(Opened(image, image.size))

    def content(self, row: int) -> Content:
        return content_of(of_image(self._fetch(row)[0]))

    def _hash(self, row: int) -> str:
        return _hash_of(self._fetch(row)[0])

    def _samples(self, row: int) -> Samples:
        samples = of_image(self._fetch(row)[0])
        assert isinstance(samples, Samples)
        return samples

    def _fetch(self, row: int) -> tuple[Image.Image, str]:
        """Return an upright copy of one item's image, and the item's label."""
        index = int(self.indices[row])
        with _one_item_at_a_time:
            try:
                image, label = _image_and_label(self.items[index])
                return _as_pillow(image), _label_name(self.items, label)
            except OSError as error:  # Pillow raises this for a damaged file.
                raise Unreadable(cause_of(error)) from error
            except RKMError as error:
                raise RKMError(f"Item {index} cannot be used. {error}") from error

    def _check_repeatable(self) -> None:
        for row in range(min(len(self), REPEATED)):
            with suppress(Unreadable):
                if self._hash(row) != self.hashes[row]:
                    raise RKMError(
                        f"The data set gives another image each time that item {row} is read. "
                        "Take the random augmentations out of its transform."
                    )


def files_of_dataset(dataset: Any) -> tuple[list[str], list[str]] | None:
    """Return the paths and classes of an `ImageFolder` without a transform, and otherwise None.

    Reading those files directly keeps what torchvision's loader drops, such as 16-bit samples.
    """
    loader = getattr(getattr(dataset, "loader", None), "__module__", "")
    is_plain = type(dataset).__name__ == "ImageFolder" and loader.startswith("torchvision.")
    if not is_plain or dataset.transform or dataset.target_transform:
        return None
    paths = [str(path) for path, _ in dataset.samples]
    return paths, [_label_name(dataset, label) for _, label in dataset.samples]


def _image_and_label(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        label = next((item[key] for key in LABEL_KEYS if key in item), None)
        return item[_image_key(item)], label
    if isinstance(item, tuple):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def _image_key(item: Mapping[str, Any]) -> str:
    keys = [key for key in IMAGE_KEYS if key in item][:1]
    keys = keys or [key for key, value in item.items() if isinstance(value, Image.Image)]
    if len(keys) != 1:
        raise RKMError(
            f"It has the columns {', '.join(map(str, item))}. "
            "Name the one that holds the images `image`."
        )
    return keys[0]


def _as_pillow(image: Any) -> Image.Image:
    if isinstance(image, Image.Image):
        return turned_upright(image)
    if not (is_tensor(image) or isinstance(image, np.ndarray)):
        raise RKMError(
            f"It has the type {type(image).__name__}. Give a Pillow image, an array or a tensor."
        )
    return decoding.from_pixels(as_images(image[None], least_side=1)[0])


def _label_name(dataset: Any, label: Any) -> str:
    """Return a label as text. It is empty unless it is a name or a class's number."""
    if getattr(label, "shape", None) in ((), (1,)):
        label = label.item()
    if not isinstance(label, Integral):
        return label if isinstance(label, str) else ""
    number = int(label)
    names = _class_names(dataset)
    if not names:
        return str(number)
    return str(names[number]) if 0 <= number < len(names) else ""  # Hugging Face's -1 is no label.


def _class_names(dataset: Any) -> Any:
    features = getattr(dataset, "features", None)
    if isinstance(features, Mapping):
        column = next((features[key] for key in LABEL_KEYS if key in features), None)
        return getattr(column, "names", None)
    if hasattr(dataset, "dataset"):  # torch's `Subset`
        return _class_names(dataset.dataset)
    if getattr(dataset, "target_transform", None):  # The numbers may then mean other classes.
        return None
    return list(getattr(dataset, "classes", ()))


def _hash_of(image: Image.Image) -> str:
    """Return the hash that the image would have as a row of an array."""
    plain = of_image(image)
    if isinstance(plain, Samples):
        return pixel_hash(plain.colours)
    if image.mode not in ("L", "LA", "RGB", "RGBA") or image.info.keys() & {
        "icc_profile",
        "transparency",
    }:
        image = decoding.as_shown(image.copy())
    return pixel_hash(np.atleast_3d(np.asarray(image)))
