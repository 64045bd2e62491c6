"""A copy of an image file in which only the colours differ."""

from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
from PIL import Image

from rkm.io import decoding
from rkm.io.formats.errors import Unreadable
from rkm.io.formats.opening import pillow_image, profile_of
from rkm.repair.main_formats import (
    COLOURS,
    PALETTES,
    Stored,
    Unwritable,
    read_jpeg,
    read_png,
    read_tiff,
    several_frames,
    written_mode,
    wrong_depth,
)
from rkm.repair.other_formats import read_other

REFUSED = {
    "HEIF": "HEIC cannot be written; convert it to JPEG or PNG",
    "GIF": "a GIF's 256 colours would show the repair as bands; convert it to PNG",
}


class Original(NamedTuple):
    stored: Stored
    transparent: Any  # the colour that stands for it, or None
    traits: dict[str, object]
    gain: float = 1.0  # that brings samples which do not fill their type to its range
    is_grey_palette: bool = False

    @classmethod
    def read(cls, path: Path, bit_depth: int | None = None) -> Self:
        """May raise Unreadable or Unwritable."""
        with decoding.own_limits():
            deep = decoding.deep_samples(path)
            white = deep.white(bit_depth) if deep else None
            del deep
            with decoding.reading(path) as file:
                try:
                    image = _opened(file, bool(white))
                    traits, stored = _traits(image, file), read_stored(path, image)
                except Unwritable as error:
                    refusal = error  # raised outside, where it does not count as damage
                else:
                    gain = 65535 / white if white and stored.samples.dtype == np.uint16 else 1.0
                    if stored.samples.dtype.kind == "i":
                        raise Unreadable("signed pixels cannot be repaired; save it with 16 bits")
                    if image.mode in PALETTES:
                        is_grey = (stored.samples[..., :3] == stored.samples[..., :1]).all()
                        return cls(stored, None, traits, is_grey_palette=bool(is_grey))
                    return cls(stored, image.info.get("transparency"), traits, gain)
        raise refusal

    def colours(self) -> np.ndarray:
        """(H, W, 1, 3 or 4): uint8, uint16, or floats in [0, 1]."""
        count = 1 if self.is_grey_palette else self.stored.colours
        return _scaled(self.stored.samples[..., :count], self.gain)

    def write(self, colours: np.ndarray, target: Path) -> None:
        """Opacity stays as it was, and so does the colour of whatever is wholly transparent."""
        old, count, write, premultiplied = self.stored
        samples, colours = old.copy(), _scaled(colours, 1 / self.gain)
        samples[..., :count] = colours
        if premultiplied:
            np.minimum(colours, old[..., count : count + 1], out=samples[..., :count])
        if self.transparent is not None:
            samples[(samples == self.transparent).all(2), 0] ^= 1  # or it would turn clear
            np.copyto(samples, old, where=(old == self.transparent).all(2, keepdims=True))
        elif old.shape[2] > count and self.traits["transparency"]:
            np.copyto(samples, old, where=old[..., count : count + 1] == 0)
        try:
            write(samples, target)
        except Exception as error:  # encoders raise many types on odd metadata
            if isinstance(error, MemoryError | Unwritable) or getattr(error, "errno", None):
                raise
            raise Unwritable(f"it cannot be written again ({error}); save it as PNG") from error
        with decoding.own_limits(), decoding.reading(target) as file:
            traits = _traits(pillow_image(file), file)
            lost = [name for name, value in traits.items() if value != self.traits[name]]
        if lost:
            raise Unwritable(f"its {lost[0]} cannot be written in its format; save it as PNG")


def read_stored(path: Path, image: Image.Image) -> Stored:
    """`image` is the file as Pillow has opened it, not yet loaded."""
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise several_frames()
    if image.format in REFUSED:
        raise Unwritable(REFUSED[image.format])
    if written_mode(image) not in COLOURS and image.format != "TIFF":
        raise wrong_depth()
    readers = {"JPEG": read_jpeg, "MPO": read_jpeg, "PNG": read_png, "TIFF": read_tiff}
    return readers.get(str(image.format), read_other)(path, image)


def _traits(image: Image.Image, file: BinaryIO) -> dict[str, object]:
    return {
        "size": image.size,
        "transparency": image.has_transparency_data,
        "colour mode": written_mode(image),
        "colour profile": profile_of(image, file),
    }


def _opened(file: BinaryIO, deep: bool) -> Image.Image:
    try:
        return pillow_image(file, ended=True)
    except Exception as error:
        if not deep:
            raise
        raise Unwritable("its kind of TIFF cannot be written; save it with 8 or 16 bits") from error


def _scaled(samples: np.ndarray, gain: float) -> np.ndarray:
    if gain == 1:
        return samples
    return np.rint(np.arange(65536) * gain).clip(max=65535).astype(np.uint16)[samples]
