"""Converting colours from an embedded ICC profile to sRGB, with Little CMS."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
MODES = {1: "L", 3: "RGB", 4: "CMYK"}  # by the number of channels
SPACES = {1: "gray", 3: "rgb", 4: "cmyk"}

# These are the x and y of red, green and blue under a D65 white, by their numbers in ITU-T H.273.
PRIMARIES = {
    1: ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06)),  # sRGB
    9: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)),  # Display P3
}
D65 = 0.3127, 0.329
GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0}  # These transfer curves are plain powers.
LIKE_SRGB = (1, 2, 6, 13, 14, 15)  # Viewers show these curves as sRGB's. 2 is unspecified.


class Conversion:
    """A conversion from one profile to sRGB with the perceptual intent, as viewers make it.

    Grey stays grey, and CMYK becomes RGB. Threads may share one.
    """

    def __init__(self, profile: bytes, channels: int) -> None:
        self._profile, self._channels = profile, channels
        if channels == 1:
            # An optimised transform of grey, as Pillow's is, is up to 10 levels off in the shadows.
            ramp = np.arange(65536, dtype=np.uint16).reshape(256, 256, 1)
            self._greys = self._exactly(ramp)[..., 1].ravel()
        else:
            self._transform = ImageCms.buildTransform(
                io.BytesIO(profile), io.BytesIO(SRGB), MODES[channels], "RGB"
            )
        self.is_identity = channels != 4 and self._largest_change() <= 1

    def of_image(self, image: Image.Image) -> Image.Image:
        """Convert an image of 8 bits, whose mode is L, RGB or CMYK."""
        if self._channels == 1:
            return image.point(self._greys[::257].tolist())
        return self._transform.apply(image)

    def of_samples(self, samples: np.ndarray) -> np.ndarray:
        """Convert uint16 (H, W, channels) to uint8 (H, W, 1 or 3), rounding only at the end."""
        return self._greys[samples] if self._channels == 1 else self._exactly(samples)

    def _exactly(self, samples: np.ndarray) -> np.ndarray:
        import imagecodecs

        return imagecodecs.cms_transform(
            np.ascontiguousarray(samples[..., 0] if self._channels == 1 else samples),
            self._profile,
            SRGB,
            colorspace=SPACES[self._channels],
            planar=False,
            outcolorspace="rgb",
            outdtype=np.uint8,
            flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE if self._channels == 1 else 0,
        )

    def _largest_change(self) -> int:
        """Return the most levels by which a colour changes. Variants of sRGB differ by one."""
        levels = np.arange(0, 256, 1 if self._channels == 1 else 15, dtype=np.uint8)
        grid = np.stack(np.meshgrid(*[levels] * self._channels), axis=-1)
        probe = Image.frombytes(MODES[self._channels], (grid[..., 0].size, 1), grid.tobytes())
        return int(np.abs(np.asarray(self.of_image(probe), int) - np.asarray(probe)).max())


def conversion_for(profile: object, channels: int) -> Conversion | None:
    """Return the conversion for a profile, or None if the colours are to stay as they are.

    They stay without a profile, and with one that is sRGB, damaged or made for other channels.
    """
    conversion = _built(profile, channels) if isinstance(profile, bytes) and profile else None
    return None if conversion is None or conversion.is_identity else conversion


@lru_cache(32)
def named_profile(primaries: int, curve: int) -> bytes | None:
    """Return an ICC profile for a colour space that a file names by the numbers of H.273.

    It is None for sRGB, and for the curves of high dynamic range, which no such profile holds.
    """
    corners = PRIMARIES.get(primaries, PRIMARIES[1])
    if curve not in GAMMAS and (curve not in LIKE_SRGB or corners == PRIMARIES[1]):
        return None
    import imagecodecs

    coded = np.linspace(0, 1, 1024)
    srgb = np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    linear = coded ** GAMMAS[curve] if curve in GAMMAS else srgb
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=(*D65, 1.0),
        primaries=[value for corner in corners for value in (*corner, 1.0)],
        transferfunction=np.rint(linear * 65535).astype(np.uint16),
    )


def is_usable(profile: object, channels: int) -> bool:
    """Return whether a profile can be read, and describes this many channels."""
    return isinstance(profile, bytes) and _built(profile, channels) is not None


@lru_cache(32)  # The files of a set mostly carry the same few profiles.
def _built(profile: bytes, channels: int) -> Conversion | None:
    try:
        return Conversion(profile, channels)
    except (ImageCms.PyCMSError, OSError, RuntimeError, ValueError):
        return None
