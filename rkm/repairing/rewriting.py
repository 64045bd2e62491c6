"""A copy of an image file in which only the colours differ."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from rkm.images import decoding
from rkm.images.decoding import Unreadable
from rkm.repairing.formats import Stored, Unwritable, read_stored


class Original(NamedTuple):
    stored: Stored
    transparent: Any  # a colour, a palette's entry, or the opacity of each entry; or None
    traits: dict[str, object]

    @classmethod
    def read(cls, path: Path) -> Self:
        """May raise Unreadable or Unwritable."""
        with decoding.own_limits(), decoding.opened(path) as image:
            traits = _traits(image)
            try:
                stored = read_stored(path, image)
            except Unwritable as error:
                refusal = error  # raised outside, where it does not count as damage
            else:
                _check_range(stored.samples)
                return cls(stored, image.info.get("transparency"), traits)
        raise refusal

    def colours(self) -> np.ndarray:
        """(H, W, 1, 3 or 4): uint8, uint16, or floats in [0, 1]."""
        samples, count, _, palette, _ = self.stored
        if palette is None:
            return samples[..., :count]
        return palette.take(samples[..., 0], axis=0, mode="clip")

    def write(self, colours: np.ndarray, target: Path) -> None:
        """Opacity stays as it was, and so does the colour of whatever is wholly transparent."""
        old, count, write, palette, premultiplied = self.stored
        samples = old.copy()
        if palette is not None:
            samples[..., 0] = self._entries(colours, palette)
        else:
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
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            raise Unwritable(f"it cannot be written again ({error}); save it as PNG") from error
        with decoding.own_limits(), decoding.opened(target) as image:
            lost = [name for name, value in _traits(image).items() if value != self.traits[name]]
        if lost:
            raise Unwritable(f"its {lost[0]} cannot be written in its format; save it as PNG")

    def _entries(self, colours: np.ndarray, palette: np.ndarray) -> np.ndarray:
        """The nearest opaque entries of the file's own palette. Other pixels keep theirs."""
        old, opaque = self.stored.samples[..., 0], np.ones(256, bool)
        if isinstance(self.transparent, bytes):
            opaque[: len(self.transparent)] = np.frombuffer(self.transparent, np.uint8) == 255
        elif self.transparent is not None:
            opaque[self.transparent] = False
        if not len(entries := np.flatnonzero(opaque[: len(palette)]).astype(np.uint8)):
            return old
        nearest = KDTree(palette[entries]).query
        return np.where(opaque[old], [entries[nearest(row)[1]] for row in colours], old)


def _traits(image: Image.Image) -> dict[str, object]:
    return {
        "size": image.size,
        "transparency": image.has_transparency_data,
        "colour mode": image.mode,
        "colour profile": image.info.get("icc_profile") or None,
    }


def _check_range(samples: np.ndarray) -> None:
    if samples.dtype.kind == "f":
        if not 0 <= samples.min() <= samples.max() <= 1:
            raise Unreadable("its float pixels do not all lie in 0–1; scale them to that")
    elif samples.dtype.kind != "u" or samples.itemsize > 2:
        raise Unreadable("signed or 32-bit pixels have no set range; save it with 8 or 16 bits")
