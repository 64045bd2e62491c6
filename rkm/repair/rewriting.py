"""`Original`, which writes a copy of an image file in which only the colours differ.

This file holds what is the same for all formats: transparency, bit depth, and the check that the
copy has lost nothing. The formats' own readers are in `jpeg_png_tiff` and `other_formats`.
"""

from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
from PIL import Image

from rkm.io import decoding
from rkm.io.formats.errors import Unreadable
from rkm.io.formats.opening import pillow_image, profile_of
from rkm.repair.jpeg_png_tiff import read_jpeg, read_png, read_tiff
from rkm.repair.other_formats import read_other
from rkm.repair.stored_pixels import (
    COLOURS,
    PALETTES,
    Stored,
    Unwritable,
    several_frames,
    written_mode,
    wrong_depth,
)

READERS = {"JPEG": read_jpeg, "MPO": read_jpeg, "PNG": read_png, "TIFF": read_tiff}
REFUSED = {
    "HEIF": "HEIC cannot be written; convert it to JPEG or PNG",
    "GIF": "a GIF's 256 colours would show the repair as bands; convert it to PNG",
}


class Original(NamedTuple):
    """An image file that has been read, so that it can be written again with other colours."""

    stored: Stored
    transparent: Any  # the colour that stands for transparency, or None
    traits: dict[str, object]  # what the copy must share with the file, such as its profile
    gain: float = 1.0  # This factor makes 12-bit data, for example, fill the range of uint16.
    is_grey_palette: bool = False

    @classmethod
    def read(cls, path: Path, bit_depth: int | None = None) -> Self:
        """Read a file. This may raise Unreadable or Unwritable."""
        with decoding.own_limits():
            deep = decoding.deep_samples(path)
            white = deep.white(bit_depth) if deep else None
            del deep  # These samples may be large, and the format's reader decodes its own.
            with decoding.reading(path) as file:
                try:
                    image = _opened(file, bool(white))
                    return cls._of(path, image, _traits(image, file), white)
                except Unwritable as error:
                    refusal = error  # Within `reading`, any error would count as damage.
        raise refusal

    @classmethod
    def _of(
        cls, path: Path, image: Image.Image, traits: dict[str, object], white: float | None
    ) -> Self:
        stored = _read_stored(path, image)
        samples = stored.samples
        if samples.dtype.kind == "i":
            raise Unreadable("signed pixels cannot be repaired; save it with 16 bits")
        if image.mode in PALETTES:
            is_grey = (samples[..., :3] == samples[..., :1]).all()
            return cls(stored, None, traits, is_grey_palette=bool(is_grey))
        gain = 65535 / white if white and samples.dtype == np.uint16 else 1.0
        return cls(stored, image.info.get("transparency"), traits, gain)

    def colours(self) -> np.ndarray:
        """Return the 1, 3 or 4 colour channels, (H, W, C): uint8, uint16, or floats in [0, 1]."""
        count = 1 if self.is_grey_palette else self.stored.colours
        return _scaled(self.stored.samples[..., :count], self.gain)

    def write(self, colours: np.ndarray, target: Path) -> None:
        """Write the file with these colours, and read it back to see that nothing was lost."""
        samples = self._samples_with(_scaled(colours, 1 / self.gain))
        try:
            self.stored.write(samples, target)
        except Exception as error:  # Encoders raise errors of many types on odd metadata.
            if isinstance(error, MemoryError | Unwritable) or getattr(error, "errno", None):
                raise
            raise Unwritable(f"it cannot be written again ({error}); save it as PNG") from error
        with decoding.own_limits(), decoding.reading(target) as file:
            traits = _traits(pillow_image(file), file)
            lost = [name for name, value in traits.items() if value != self.traits[name]]
        if lost:
            raise Unwritable(f"its {lost[0]} cannot be written in its format; save it as PNG")

    def _samples_with(self, colours: np.ndarray) -> np.ndarray:
        """Return all the new samples. Opacity stays, and so do wholly transparent pixels."""
        old, count = self.stored.samples, self.stored.colours
        opacity = old[..., count : count + 1]
        samples = old.copy()
        samples[..., :count] = colours
        if self.stored.premultiplied:
            np.minimum(colours, opacity, out=samples[..., :count])
        if self.transparent is not None:
            # A pixel that has come to the transparent colour is moved off it by one level.
            samples[(samples == self.transparent).all(2), 0] ^= 1
            np.copyto(samples, old, where=(old == self.transparent).all(2, keepdims=True))
        elif opacity.size and self.traits["transparency"]:
            np.copyto(samples, old, where=opacity == 0)
        return samples


def _read_stored(path: Path, image: Image.Image) -> Stored:
    """Call the format's reader. `image` is the file as Pillow has opened it, not yet loaded."""
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise several_frames()
    if image.format in REFUSED:
        raise Unwritable(REFUSED[image.format])
    if written_mode(image) not in COLOURS and image.format != "TIFF":
        raise wrong_depth()
    return READERS.get(str(image.format), read_other)(path, image)


def _traits(image: Image.Image, file: BinaryIO) -> dict[str, object]:
    return {
        "size": image.size,
        "transparency": image.has_transparency_data,
        "colour mode": written_mode(image),
        "colour profile": profile_of(image, file),
    }


def _opened(file: BinaryIO, deep: bool) -> Image.Image:
    """Open a file with Pillow. A `deep` one that only rkm's own decoder reads is Unwritable."""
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
