"""The corruptions that the benchmark plants among photos.

They share no code with `rkm.corruptions`, from which the scan learns, so that the benchmark is an
independent test. The scan knows the COMMON kinds, in another implementation. The DEVELOPMENT kinds
guided its design, and most resemble one of its synthetic corruptions. The HELD_OUT kinds are
unknown to it, and were first scored once the design was fixed.
"""

import io
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from scipy import fft, ndimage, signal

Corrupt = Callable[[Image.Image, Generator], Image.Image]


def defocus(image: Image.Image, rng: Generator) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(max(image.size) * rng.uniform(0.008, 0.016)))


def shake(image: Image.Image, rng: Generator) -> Image.Image:
    half = max(2, round(max(image.size) * rng.uniform(0.03, 0.06) / 2))
    line = np.zeros((2 * half + 1, 2 * half + 1))
    line[half] = 1
    line = ndimage.rotate(line, rng.uniform(0, 180), reshape=False, order=1)
    padded = np.pad(_array(image), ((half, half), (half, half), (0, 0)), "reflect")
    return _image(signal.fftconvolve(padded, line[..., None] / line.sum(), "valid"))


def dark(image: Image.Image, rng: Generator) -> Image.Image:
    return _image(_array(image) * rng.uniform(0.1, 0.25))


def blown(image: Image.Image, rng: Generator) -> Image.Image:
    return _image(_array(image) * rng.uniform(2.5, 4) + 40)


def noise(image: Image.Image, rng: Generator) -> Image.Image:
    return _image(rng.normal(_array(image), rng.uniform(20, 40)))


def jpeg(image: Image.Image, rng: Generator) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(rng.integers(3, 9)))
    return Image.open(file)


def upscaled(image: Image.Image, rng: Generator) -> Image.Image:
    return ImageOps.scale(image, 1 / rng.uniform(5, 8)).resize(image.size)


def cut_off(image: Image.Image, rng: Generator) -> Image.Image:
    values = _array(image)
    values[round(image.height * rng.uniform(0.3, 0.7)) :] = 128
    return _image(values)


def placeholder(image: Image.Image, rng: Generator) -> Image.Image:
    card = Image.new("RGB", image.size, tuple(rng.integers(215, 250, 3).tolist()))
    text = str(rng.choice(["Image not available", "404 Not Found", "This photo was removed"]))
    font = ImageFont.load_default(max(6, image.width / rng.uniform(14, 24)))
    ImageDraw.Draw(card).text((card.width / 2, card.height / 2), text, "gray", font, "mm")
    return card


def watermark(image: Image.Image, rng: Generator) -> Image.Image:
    size = max(6, round(max(image.size) / rng.uniform(10, 20)))
    font = ImageFont.load_default(size)
    ink = Image.new("L", image.size)
    pen = ImageDraw.Draw(ink)
    for top in range(0, image.height, 3 * size):
        for left in range(-int(rng.integers(4 * size)), image.width, 8 * size):
            pen.text((left, top), "© stock photo", 128, font)
    return Image.composite(Image.new("RGB", image.size, "white"), image, ink)


def rain(image: Image.Image, rng: Generator) -> Image.Image:
    drops = (rng.random(image.size[::-1]) < rng.uniform(0.004, 0.01)).astype(float)
    length = max(3, max(image.size) // 20)
    streaks = ndimage.uniform_filter1d(drops, length, 0) * length
    slanted = ndimage.rotate(streaks, rng.uniform(-25, 25), reshape=False, order=1, mode="wrap")
    return _image(_array(image) + 130 * slanted[..., None])


def vignette(image: Image.Image, rng: Generator) -> Image.Image:
    radius, _ = _polar(image)
    return _image(_array(image) * np.exp(-((radius / rng.uniform(0.25, 0.35)) ** 3))[..., None])


def oil_paint(image: Image.Image, rng: Generator) -> Image.Image:
    side = max(3, round(max(image.size) * rng.uniform(0.018, 0.03)) | 1)
    return image.filter(ImageFilter.MedianFilter(side))


def embossed(image: Image.Image, rng: Generator) -> Image.Image:
    return image.filter(ImageFilter.EMBOSS if rng.random() < 0.5 else ImageFilter.CONTOUR)


def interlaced(image: Image.Image, rng: Generator) -> Image.Image:
    values = _array(image)
    values[::2] = np.roll(values[::2], 1 + round(image.width * rng.uniform(0.01, 0.04)), 1)
    return _image(values)


def swirled(image: Image.Image, rng: Generator) -> Image.Image:
    radius, angle = _polar(image)
    return _resampled(image, radius, angle + rng.uniform(4, 8) * np.exp(-radius / 0.2))


def garish(image: Image.Image, rng: Generator) -> Image.Image:
    return ImageEnhance.Color(image).enhance(rng.uniform(4, 8))


def fenced(image: Image.Image, rng: Generator) -> Image.Image:
    y, x = np.indices(image.size[::-1])
    pitch = max(image.size) / rng.uniform(6, 14)
    wire = np.minimum((x + y) % pitch, (x - y) % pitch) < max(1, pitch / 12)
    return _image(np.where(wire[..., None], rng.uniform(20, 160), _array(image)))


def tilted(image: Image.Image, rng: Generator) -> Image.Image:
    return image.rotate(rng.choice([-1, 1]) * rng.uniform(15, 45), Image.Resampling.BICUBIC)


def ringing(image: Image.Image, rng: Generator) -> Image.Image:
    kept = np.hypot(fft.fftfreq(image.height)[:, None], fft.fftfreq(image.width))
    kept = kept < rng.uniform(25, 45) / max(image.size)
    return _image(
        fft.ifft2(fft.fft2(_array(image), axes=(0, 1)) * kept[..., None], axes=(0, 1)).real
    )


def frosted(image: Image.Image, rng: Generator) -> Image.Image:
    grid = np.indices(image.size[::-1])
    reach = max(image.size) * rng.uniform(0.006, 0.015)
    return _at(image, *(grid + rng.normal(0, reach, grid.shape)))


def zoomed(image: Image.Image, rng: Generator) -> Image.Image:
    radius, angle = _polar(image)
    factors = np.linspace(1, rng.uniform(0.7, 0.85), 16)
    return _image(np.mean([_array(_resampled(image, radius * f, angle)) for f in factors], 0))


def snow(image: Image.Image, rng: Generator) -> Image.Image:
    flakes = Image.new("L", image.size)
    pen = ImageDraw.Draw(flakes)
    for centre in rng.random((rng.integers(200, 500), 2)) * image.size:
        pen.circle(tuple(centre), max(image.size) * rng.uniform(0.002, 0.009), 230)
    white = Image.new("RGB", image.size, "white")
    return Image.composite(white, image, flakes.filter(ImageFilter.GaussianBlur(0.8)))


def shadowed(image: Image.Image, rng: Generator) -> Image.Image:
    radius, angle = _polar(image)
    side = radius * np.cos(angle - rng.uniform(0, 2 * np.pi)) > rng.uniform(-0.1, 0.05)
    return _image(_array(image) * np.where(side, rng.uniform(0.1, 0.25), 1)[..., None])


def kaleidoscope(image: Image.Image, rng: Generator) -> Image.Image:
    radius, angle = _polar(image)
    wedge = np.pi / rng.integers(2, 6)
    return _resampled(image, radius, abs(angle % (2 * wedge) - wedge))


def dragged(image: Image.Image, rng: Generator) -> Image.Image:
    """Repeat one row to the end, as a stalled scanner does."""
    y, x = np.indices(image.size[::-1])
    return _at(image, np.minimum(y, image.height * rng.uniform(0.3, 0.7)), x)


def bit_rot(image: Image.Image, rng: Generator) -> Image.Image:
    """Set one of the high bits to zero."""
    return _image(np.asarray(image) & np.uint8(255 - rng.choice([32, 64, 128])))


def overflow(image: Image.Image, rng: Generator) -> Image.Image:
    return _image(_array(image) * rng.uniform(1.4, 2.2) % 256)


def bayer(image: Image.Image, rng: Generator) -> Image.Image:
    """Show a sensor's mosaic that was never turned into colour."""
    y, x = np.indices(image.size[::-1])
    return _image(_array(image)[y, x, y % 2 + x % 2][..., None].repeat(3, 2))


def sheared(image: Image.Image, rng: Generator) -> Image.Image:
    """Read the rows with the wrong length."""
    y, x = np.indices(image.size[::-1])
    return _at(image, y, (x + y * rng.integers(1, 4)) % image.width)


def _named(*kinds: Corrupt) -> dict[str, Corrupt]:
    return {kind.__name__: kind for kind in kinds}


COMMON = _named(defocus, shake, dark, blown, noise, jpeg, upscaled, cut_off, placeholder, watermark)
DEVELOPMENT = _named(
    rain, vignette, oil_paint, embossed, interlaced, swirled, garish, fenced, tilted, ringing
)
HELD_OUT = _named(
    frosted, zoomed, snow, shadowed, kaleidoscope, dragged, bit_rot, overflow, bayer, sheared
)


def _array(image: Image.Image) -> np.ndarray:
    return np.array(image, float)


def _image(values: np.ndarray) -> Image.Image:
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))


def _polar(image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's distance from the centre, in units of the longer side, and its angle."""
    y, x = np.indices(image.size[::-1])
    offset = (x - image.width / 2 + 1j * (y - image.height / 2)) / max(image.size)
    return abs(offset), np.angle(offset)


def _resampled(image: Image.Image, radius: np.ndarray, angle: np.ndarray) -> Image.Image:
    offset = radius * max(image.size) * np.exp(1j * angle)
    return _at(image, offset.imag + image.height / 2, offset.real + image.width / 2)


def _at(image: Image.Image, y: np.ndarray, x: np.ndarray) -> Image.Image:
    """Return the image sampled at these coordinates, which are mirrored at its edges."""
    planes = _array(image).transpose(2, 0, 1)
    return _image(
        np.dstack([ndimage.map_coordinates(p, [y, x], order=1, mode="mirror") for p in planes])
    )
