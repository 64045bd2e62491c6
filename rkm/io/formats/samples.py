"""Samples of more than 8 bits, and the 8-bit image that they stand for."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from rkm.io.formats.errors import Unreadable
from rkm.io.formats.profiles import MODES, conversion_for, is_usable

FULL = 16  # bits
OVERSHOOT = 0.01  # Floats may stray this far from [0, 1], as rounding and resampling leave them.


class Samples(NamedTuple):
    """The values of one image as its file stores them, with what is needed to show them."""

    colours: np.ndarray  # (H, W, 1, 3 or 4): grey, RGB or CMYK
    opacity: np.ndarray | None = None  # (H, W)
    declared: int | None = None  # the value that is white by the format's specification
    inverted: bool = False  # whether 0 is white
    premultiplied: bool = False
    claimed: int | None = None  # the white that a tag suggests, which some writers then scale past
    profile: bytes | None = None  # ICC

    @classmethod
    def with_opacity(cls, values: np.ndarray, declared: int | None = None) -> "Samples":
        """Split grey or RGB values from their opacity, which is a second or fourth channel."""
        values = np.atleast_3d(values)
        if values.shape[2] % 2:
            return cls(values, None, declared)
        return cls(values[..., :-1], values[..., -1], declared)

    def own_white(self) -> float | None:
        """Return the value that is white, or None if only the rest of the set can tell."""
        values = self.colours
        low, high = values.min().item(), values.max().item()
        if values.dtype.kind == "f":
            if not np.isfinite([low, high]).all():
                raise Unreadable("it has NaN or infinite pixels; fill them in")
            if low < -OVERSHOOT or high > 1 + OVERSHOOT:
                raise Unreadable(f"its float pixels span {low:g} to {high:g}; scale them to 0–1")
            return 1.0
        if values.itemsize > 2 or values.dtype.kind == "c" or low < 0:
            raise Unreadable(
                "negative or 32-bit pixels have no set range; save it with 8 or 16 bits"
            )
        if self.declared:
            return self.declared
        if values.itemsize == 1:
            return 255
        # A profile gives a colour to every value of the type.
        described = not self.claimed and is_usable(self.profile, values.shape[2])
        return 2**FULL - 1 if described else None

    def white(self, bit_depth: int | None) -> float:
        """Return the value that is white in a set of this depth, whatever the pixels hold."""
        own = self.own_white()
        if own:
            return own
        if self.claimed and bit_depth != FULL:
            return self.claimed
        return 2 ** (bit_depth or FULL) - 1

    def to_image(self, bit_depth: int | None) -> Image.Image:
        """Return an 8-bit image on white: grey, sRGB or, without a profile, CMYK."""
        white = self.white(bit_depth)
        opaque = white
        if (
            self.opacity is not None
            and self.opacity.dtype.kind != "f"
            and self.opacity.max() > white
        ):
            opaque = np.iinfo(self.opacity.dtype).max
        height, width, count = self.colours.shape
        conversion = conversion_for(self.profile, count)
        count = min(count, 3) if conversion else count
        pixels = np.empty((height, width, count), np.uint8)
        paper = int(count != 4)  # In CMYK, white is the absence of ink.
        for top in range(0, len(pixels), 256):
            shades = (self.colours[top : top + 256].astype(np.float32) / white).clip(0, 1)
            shades = 1 - shades if self.inverted else shades
            if self.opacity is not None:
                cover = self.opacity[top : top + 256, :, None].astype(np.float32) / opaque
                cover = np.nan_to_num(cover).clip(0, 1)
                if self.premultiplied:
                    shades = (shades / np.maximum(cover, 1e-6)).clip(0, 1)
            if conversion:
                shades = conversion.of_samples(np.rint(shades * 65535).astype(np.uint16)) / 255
            if self.opacity is not None:
                shades = shades * cover + paper * (1 - cover)
            pixels[top : top + 256] = np.rint(shades.clip(0, 1) * 255)
        return Image.frombytes(MODES[count], (width, height), pixels.data)
