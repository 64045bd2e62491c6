"""The synthetic corruptions from which the scan learns what damage looks like.

Each takes one RGB image of any size, and draws its own strength at random. The range of kinds is
wide on purpose: the more of them the scan has seen, the more it notices of those that it has not.
"""

import string
from functools import partial

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont
from PIL.Image import Resampling

from rkm.corruptions.operations import blend, recompress, speckle, squared_distances
from rkm.corruptions.registry import CORRUPTIONS, HARMLESS, Corruption, register

_corruption = partial(register, CORRUPTIONS.photos)


@_corruption("blurred")
def defocus(image: Image.Image, rng: Generator) -> Image.Image:
    radius = max(0.9, max(image.size) * _log_uniform(rng, 0.006, 0.025))
    return image.filter(ImageFilter.GaussianBlur(radius))


@_corruption("blurred by motion")
def shake(image: Image.Image, rng: Generator) -> Image.Image:
    """Average copies of the image that are shifted along a line."""
    length = max(4, max(image.size) * _log_uniform(rng, 0.025, 0.09))
    angle = rng.uniform(0, np.pi)
    reach = int(length) // 2 + 1
    padded = np.pad(np.asarray(image), ((reach, reach), (reach, reach), (0, 0)), "edge")
    steps = np.linspace(-length / 2, length / 2, round(length) + 1)
    total = np.zeros((image.height, image.width, 3), np.uint16)
    for top, left in np.rint(reach + np.outer(steps, [np.sin(angle), np.cos(angle)])).astype(int):
        total += padded[top : top + image.height, left : left + image.width]
    return _image(total / np.float32(len(steps)))


@_corruption("blurred by enlargement")
def enlarged(image: Image.Image, rng: Generator) -> Image.Image:
    method = (Resampling.BILINEAR, Resampling.BICUBIC, Resampling.LANCZOS)[rng.integers(3)]
    return _shrunk(image, _log_uniform(rng, 4.5, 11)).resize(image.size, method)


@_corruption("pixelated")
def pixelated(image: Image.Image, rng: Generator) -> Image.Image:
    return _shrunk(image, _log_uniform(rng, 3, 16)).resize(image.size, Resampling.NEAREST)


@_corruption("a double image")
def ghost(image: Image.Image, rng: Generator) -> Image.Image:
    values = _values(image)
    angle = rng.uniform(0, 2 * np.pi)
    reach = max(2, max(image.size) * _log_uniform(rng, 0.015, 0.12))
    shift = round(reach * np.sin(angle)), round(reach * np.cos(angle))
    return _image(blend(values, np.roll(values, shift, (0, 1)), rng.uniform(0.35, 0.5)))


@_corruption("oversharpened", fine=True)
def sharpened(image: Image.Image, rng: Generator) -> Image.Image:
    mask = ImageFilter.UnsharpMask(_log_uniform(rng, 1, 4), int(rng.integers(400, 900)), 0)
    return image.filter(mask)


@_corruption("too dark")
def dark(image: Image.Image, rng: Generator) -> Image.Image:
    return _image(_values(image) * _log_uniform(rng, 0.06, 0.3))


@_corruption("overexposed")
def blown(image: Image.Image, rng: Generator) -> Image.Image:
    return _image(_values(image) * _log_uniform(rng, 2.2, 5) + rng.uniform(10, 70))


@_corruption("washed out")
def haze(image: Image.Image, rng: Generator) -> Image.Image:
    kept = rng.uniform(0.12, 0.4) * (1 + rng.uniform(0, 0.6) * _clouds(image, rng, 4))
    return _image(_values(image) * kept + rng.uniform(100, 240) * (1 - kept))


@_corruption("harsh contrast")
def harsh(image: Image.Image, rng: Generator) -> Image.Image:
    return ImageEnhance.Contrast(image).enhance(_log_uniform(rng, 3, 10))


@_corruption("glare")
def glare(image: Image.Image, rng: Generator) -> Image.Image:
    spot = np.exp(
        -_squared_distances(image, rng.uniform(0.1, 0.9, 2)) / _log_uniform(rng, 0.04, 0.2)
    )
    return _image(_values(image) + spot * rng.uniform(220, 330) * rng.uniform(0.8, 1, 3))


@_corruption("inverted tones")
def inverted(image: Image.Image, rng: Generator) -> Image.Image:
    """Invert all tones, or only the bright ones."""
    values = _values(image)
    above = rng.choice([0, rng.uniform(70, 160)])
    return _image(np.where(values >= above, 255 - values, values))


@_corruption("too few tones")
def posterised(image: Image.Image, rng: Generator) -> Image.Image:
    step = 255 / int(rng.integers(1, 6))
    return _image(np.round(_values(image) / step) * step)


@_corruption("a colour cast")
def cast(image: Image.Image, rng: Generator) -> Image.Image:
    gains = rng.permutation([rng.uniform(0, 0.55), rng.uniform(0.5, 1.1), rng.uniform(1, 1.5)])
    return _image(_values(image) * gains + rng.uniform(0, 60) * (gains == gains.max()))


@_corruption("wrong colours")
def hues(image: Image.Image, rng: Generator) -> Image.Image:
    """Put the colour channels in another order."""
    order = ([2, 1, 0], [1, 0, 2], [1, 2, 0], [2, 0, 1], [0, 2, 1])[rng.integers(5)]
    return _image(np.asarray(image)[..., order])


@_corruption("colour fringes")
def fringes(image: Image.Image, rng: Generator) -> Image.Image:
    """Shift red and blue in opposite directions, as chromatic aberration does."""
    values = np.array(image)
    reach = max(1, round(max(image.size) * _log_uniform(rng, 0.006, 0.03)))
    axis = int(rng.integers(2))
    for channel, shift in ((0, reach), (2, -reach)):
        values[..., channel] = np.roll(values[..., channel], shift, axis)
    return _image(values)


@_corruption("noisy", fine=True)
def noise(image: Image.Image, rng: Generator) -> Image.Image:
    shape = image.height, image.width, rng.choice([1, 3, 3])
    return _image(_values(image) + rng.standard_normal(shape, "f") * _log_uniform(rng, 15, 70))


@_corruption("noisy", fine=True)
def grain(image: Image.Image, rng: Generator) -> Image.Image:
    """Add noise in clumps of a few pixels, like the grain of film."""
    clumps = [
        _clouds(image, rng, round(max(image.size) / _log_uniform(rng, 1.5, 4))) for _ in "RGB"
    ]
    channels = rng.choice([1, 3])
    return _image(_values(image) + np.dstack(clumps[:channels]) * rng.uniform(40, 90))


@_corruption("noisy with speckles", fine=True)
def speckles(image: Image.Image, rng: Generator) -> Image.Image:
    shape = image.height, image.width, rng.choice([1, 3])
    draws = rng.random(shape, "f")
    return _image(speckle(np.asarray(image), draws, _log_uniform(rng, 0.01, 0.15)))


@_corruption("noisy or dithered", fine=True)
def dithered(image: Image.Image, rng: Generator) -> Image.Image:
    if rng.random() < 0.25:
        # Each channel is dithered by itself, or black-and-white photos would pass for dithered.
        return Image.merge("RGB", [band.convert("1").convert("L") for band in image.split()])
    palette = _shrunk(image, 8).quantize(int(rng.integers(4, 12)))
    return image.quantize(palette=palette).convert("RGB")


@_corruption("heavy JPEG blocks", fine=True)
def jpeg(image: Image.Image, rng: Generator) -> Image.Image:
    return recompress(image, quality=int(rng.integers(2, 11)))


@_corruption("striped", fine=True)
def stripes(image: Image.Image, rng: Generator) -> Image.Image:
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    y, x = np.ogrid[: image.height, : image.width]
    phase = (y * np.cos(angle) + x * np.sin(angle)) * 2 * np.pi / _log_uniform(rng, 2.5, 30)
    wave = np.sin(phase.astype("f") + 1)[..., None]
    wave = np.sign(wave) if rng.random() < 0.5 else wave
    return _image(_values(image) * (1 + wave * rng.uniform(0.15, 0.5)))


@_corruption("streaked")
def streaks(image: Image.Image, rng: Generator) -> Image.Image:
    values = np.array(image)
    lines = values.swapaxes(0, rng.integers(2))
    for start in rng.integers(len(lines), size=rng.integers(2, 4 + len(lines) // 20)):
        lines[start : start + rng.integers(1, 2 + len(lines) // 100)] = _colour(rng)
    return _image(values)


@_corruption("scratched or scribbled on")
def scratches(image: Image.Image, rng: Generator) -> Image.Image:
    marked = image.copy()
    colour = _colour(rng)
    for _ in range(rng.integers(4, 25)):
        points = rng.random((rng.integers(2, 4), 2)) * image.size
        width = max(1, round(max(image.size) * _log_uniform(rng, 0.002, 0.012)))
        ImageDraw.Draw(marked).line(points.ravel().tolist(), colour, width)
    return marked


@_corruption("torn into shifted bands")
def torn(image: Image.Image, rng: Generator) -> Image.Image:
    values = _values(image)
    tint = rng.choice([0, 40])
    for top in rng.integers(image.height, size=rng.integers(3, 14)):
        band = values[top : top + max(1, round(image.height * _log_uniform(rng, 0.02, 0.3)))]
        band[:] = np.roll(band, rng.integers(image.width), 1) + rng.normal(0, tint, 3)
    return _image(values)


@_corruption("blocks out of place")
def scrambled(image: Image.Image, rng: Generator) -> Image.Image:
    side = max(2, round(min(image.size) / _log_uniform(rng, 3, 16)))
    corners = [(x, y) for x in range(0, image.width, side) for y in range(0, image.height, side)]
    moved = rng.permutation(corners)[
        : max(4, round(len(corners) * _log_uniform(rng, 0.15, 1)))
    ].tolist()
    result = image.copy()
    for (x, y), target in zip(moved, moved[1:] + moved[:1], strict=True):
        result.paste(image.crop((x, y, x + side, y + side)), tuple(target))
    return result


@_corruption("warped")
def warped(image: Image.Image, rng: Generator) -> Image.Image:
    """Move each pixel by a smooth random field."""
    cells = round(_log_uniform(rng, 10, 60))
    reach = max(1.5, max(image.size) / cells * rng.uniform(0.6, 1.2))

    def displaced(grid: np.ndarray) -> np.ndarray:
        moved = grid + reach * _clouds(image, rng, cells)[..., 0]
        return moved.round().clip(0, grid.max()).astype(int)

    y, x = np.ogrid[: image.height, : image.width]
    return _image(np.asarray(image)[displaced(y), displaced(x)])


@_corruption("cut off")
def cut_off(image: Image.Image, rng: Generator) -> Image.Image:
    values = np.array(image)
    lines = np.rot90(values, rng.choice([0, 0, 0, 1, 3]))
    fill = (128, 128, 128) if rng.random() < 0.5 else _colour(rng)
    lines[round(len(lines) * rng.uniform(0.15, 0.75)) :] = fill
    return _image(values)


@_corruption("partly covered")
def covered(image: Image.Image, rng: Generator) -> Image.Image:
    count = rng.choice([1, 1, 3, 12])
    colour = _colour(rng)
    marked = image.copy()
    pen = ImageDraw.Draw(marked)
    shape = pen.rectangle if rng.random() < 0.75 else pen.ellipse
    for _ in range(count):
        size = rng.uniform(0.28, 0.6, 2) / np.sqrt(count) * image.size
        corner = rng.random(2) * (image.size - size)
        shape([*corner, *(corner + size)], colour)
    return marked


@_corruption("stained")
def stained(image: Image.Image, rng: Generator) -> Image.Image:
    blots = _clouds(image, rng, round(_log_uniform(rng, 8, 80))) - rng.uniform(0.3, 0.6)
    cover = (blots * _log_uniform(rng, 5, 30)).clip(0, rng.uniform(0.7, 1))
    return _image(blend(_values(image), np.array(_colour(rng), "f"), cover))


@_corruption("watermarked")
def watermark(image: Image.Image, rng: Generator) -> Image.Image:
    """Repeat a half-transparent word over the whole image, sometimes at a slant."""
    side = max(image.size)
    word = _word(rng)
    font = _font(side * _log_uniform(rng, 0.035, 0.13))
    pitch = np.array(font.getbbox(word)[2:]) * (rng.uniform(1.1, 1.7), rng.uniform(1.4, 3.5))
    tile = Image.new("L", (int(pitch[0]), int(pitch[1])))
    ImageDraw.Draw(tile).text((0, 0), word, round(255 * rng.uniform(0.35, 0.85)), font)
    # The sheet is twice as large as the image, so that it still covers it after a rotation.
    sheet = np.tile(np.asarray(tile), [2 * side // length + 1 for length in tile.size[::-1]])
    angle = rng.choice([0, rng.uniform(-45, 45)])
    ink = Image.fromarray(sheet[: 2 * side, : 2 * side]).rotate(angle)
    ink = ink.crop((side // 2, side // 2, side // 2 + image.width, side // 2 + image.height))
    colour = "white" if rng.random() < 0.7 else _colour(rng)
    return Image.composite(Image.new("RGB", image.size, colour), image, ink)


@_corruption("blank, or a placeholder")
def placeholder(image: Image.Image, rng: Generator) -> Image.Image:
    field = _colour(rng) if rng.random() < 0.4 else (int(rng.integers(190, 256)),) * 3
    card = Image.new("RGB", image.size, field)
    if rng.random() < 0.8:
        ink = (int(rng.integers(0, 140)) + 115 * (sum(field) < 380),) * 3
        centre = tuple(rng.uniform(0.4, 0.6, 2) * image.size)
        font = _font(image.width * _log_uniform(rng, 0.025, 0.1))
        ImageDraw.Draw(card).text(centre, f"{_word(rng)} {_word(rng)}", ink, font, "mm")
    return card


@_corruption("oversaturated")
def saturated(image: Image.Image, rng: Generator) -> Image.Image:
    values = _values(image)
    grey = values.mean(2, keepdims=True)
    return _image(blend(grey, values, _log_uniform(rng, 3.5, 10)))


@_corruption("dark towards the edges")
def vignette(image: Image.Image, rng: Generator) -> Image.Image:
    away = np.sqrt(_squared_distances(image, rng.uniform(0.4, 0.6, 2))) - rng.uniform(0.1, 0.3)
    return _image(_values(image) * (1 - away / rng.uniform(0.15, 0.4)).clip(0.02, 1))


@_corruption("tilted, with blank corners")
def tilted(image: Image.Image, rng: Generator) -> Image.Image:
    angle = rng.uniform(12, 78)
    expand = rng.random() < 0.3
    fill = (0, 0, 0) if rng.random() < 0.6 else _colour(rng)
    turned = image.rotate(angle - 90 * (angle > 45), Resampling.BILINEAR, expand, fillcolor=fill)
    return turned.resize(image.size)


@_corruption("smeared flat")
def smeared(image: Image.Image, rng: Generator) -> Image.Image:
    small = _shrunk(image, max(1, max(image.size) / _log_uniform(rng, 120, 300)))
    kind = (ImageFilter.MedianFilter, ImageFilter.MaxFilter, ImageFilter.MinFilter)[rng.integers(3)]
    return small.filter(kind(5)).resize(image.size)


@_corruption("only outlines are left")
def outlines(image: Image.Image, rng: Generator) -> Image.Image:
    values = _values(image)
    edges = (values - np.roll(values, (1, 1), (0, 1))) * _log_uniform(rng, 1, 4)
    return _image((128 + edges, abs(edges), 255 - abs(edges))[rng.integers(3)])


@_corruption("overlaid with lines")
def hatched(image: Image.Image, rng: Generator) -> Image.Image:
    y, x = np.ogrid[: image.height, : image.width]
    pitch = max(3, max(image.size) / _log_uniform(rng, 6, 40))
    first = rng.choice([0, rng.uniform(0, 3)])
    cover = np.zeros((image.height, image.width), bool)
    for angle in (first, first + np.pi / 2)[: rng.integers(1, 3)]:
        thickness = max(1, pitch / rng.uniform(6, 20))
        cover |= (y * np.sin(angle) + x * np.cos(angle)) % pitch < thickness
    if rng.random() < 0.4:
        # Break the lines into dashes, like rain.
        cover &= _clouds(image, rng, 30)[..., 0] > 0
    values = _values(image)
    values[cover] += rng.uniform(0.5, 1) * (_colour(rng) - values[cover])
    return _image(values)


@_corruption("cut off")
def truncated(image: Image.Image, rng: Generator) -> Image.Image:
    """Leave the lower rows grey, as a decoder does with a JPEG file that ends early."""
    values = np.array(image)
    values[round(image.height * rng.uniform(0.2, 0.85)) :] = 128
    return _image(values)


@_corruption(HARMLESS)
def plain_background(image: Image.Image, rng: Generator) -> Image.Image:
    """Put the centre before a backdrop or a sky, which must not pass for a covered image."""
    inside = rng.uniform(0.2, 0.42) - np.sqrt(_squared_distances(image, rng.uniform(0.35, 0.65, 2)))
    inside += 0.12 * _clouds(image, rng, 12)
    kept = (inside * max(image.size) / _log_uniform(rng, 1, 8)).clip(0, 1)
    backdrop = np.array(_colour(rng), "f") + _clouds(image, rng, 2) * rng.choice([0, 0, 15])
    return _image(blend(backdrop, _values(image), kept))


def _drift(levels: int, image: Image.Image, rng: Generator) -> Image.Image:
    """Add a few grey levels to every pixel, as the changing light does under a fixed camera."""
    return Image.fromarray((np.asarray(image, np.int16) + levels).clip(0, 255).astype(np.uint8))


CORRUPTIONS.drifts.update(
    (f"drift{levels:+}", Corruption(partial(_drift, levels), HARMLESS))
    for levels in (-12, -8, -5, -2, 2, 5, 8, 12)
)


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    """Draw uniformly in the logarithm, so that mild cases are as common as strong ones."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _values(image: Image.Image) -> np.ndarray:
    return np.array(image, np.float32)


def _image(values: np.ndarray) -> Image.Image:
    return Image.fromarray((values + np.float32(0.5)).clip(0, 255).astype(np.uint8))


def _shrunk(image: Image.Image, factor: float) -> Image.Image:
    width, height = (max(2, round(length / factor)) for length in image.size)
    return image.resize((width, height), Resampling.BICUBIC)


def _clouds(image: Image.Image, rng: Generator, cells: int) -> np.ndarray:
    """Return a smooth random field of shape (H, W, 1), with values in about [-1, 1].

    It is interpolated from a grid that has `cells` along the longer side.
    """
    width, height = (max(2, cells * length // max(image.size)) for length in image.size)
    coarse = Image.fromarray(rng.uniform(-1, 1, (height, width)).astype(np.float32))
    return np.asarray(coarse.resize(image.size, Resampling.BICUBIC))[..., None]


def _squared_distances(image: Image.Image, centre: np.ndarray) -> np.ndarray:
    return squared_distances(image.height, image.width, *centre).astype(np.float32)


def _colour(rng: Generator) -> tuple[int, ...]:
    """Draw black, white, a grey or any colour, with equal chances."""
    options = [0] * 3, [255] * 3, [int(rng.integers(256))] * 3, rng.integers(0, 256, 3).tolist()
    return tuple(options[rng.integers(4)])


def _word(rng: Generator) -> str:
    letters = string.ascii_uppercase if rng.random() < 0.5 else string.ascii_lowercase
    return "".join(rng.choice(list(letters), rng.integers(5, 12)))


def _font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(max(7, size))
