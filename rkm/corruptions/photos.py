"""Ways to spoil one RGB picture of any size, each at a random strength.

The scan learns damage from these. The range is wide on purpose: the more kinds it has seen, the
more it notices of those that it has not.
"""

import io
import string
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont
from PIL.Image import Image as Picture
from PIL.Image import Resampling

Spoiler = Callable[[Picture, Generator], Picture]


class Corruption(NamedTuple):
    apply: Spoiler
    reason: str
    fine: bool  # whether it lies in single pixels, so that shrinking a large picture hides it


HARMLESS = ""  # the reason of a change that is taught so as to be overlooked
DAMAGES: dict[str, Corruption] = {}


def _damage(reason: str, fine: bool = False) -> Callable[[Spoiler], Spoiler]:
    def listed(apply: Spoiler) -> Spoiler:
        DAMAGES[apply.__name__] = Corruption(apply, reason, fine)
        return apply

    return listed


@_damage("blurred")
def defocus(picture: Picture, rng: Generator) -> Picture:
    radius = max(0.9, max(picture.size) * _spread(rng, 0.006, 0.025))
    return picture.filter(ImageFilter.GaussianBlur(radius))


@_damage("blurred by motion")
def shake(picture: Picture, rng: Generator) -> Picture:
    length, angle = max(4, max(picture.size) * _spread(rng, 0.025, 0.09)), rng.uniform(0, np.pi)
    reach = int(length) // 2 + 1
    padded = np.pad(np.asarray(picture), ((reach, reach), (reach, reach), (0, 0)), "edge")
    steps = np.linspace(-length / 2, length / 2, round(length) + 1)
    total = np.zeros((picture.height, picture.width, 3), np.uint16)
    for top, left in np.rint(reach + np.outer(steps, [np.sin(angle), np.cos(angle)])).astype(int):
        total += padded[top : top + picture.height, left : left + picture.width]
    return _picture(total / np.float32(len(steps)))


@_damage("blurred by enlargement")
def enlarged(picture: Picture, rng: Generator) -> Picture:
    method = (Resampling.BILINEAR, Resampling.BICUBIC, Resampling.LANCZOS)[rng.integers(3)]
    return _shrunk(picture, _spread(rng, 4.5, 11)).resize(picture.size, method)


@_damage("pixelated")
def pixelated(picture: Picture, rng: Generator) -> Picture:
    return _shrunk(picture, _spread(rng, 3, 16)).resize(picture.size, Resampling.NEAREST)


@_damage("a double image")
def ghost(picture: Picture, rng: Generator) -> Picture:
    values, angle = _values(picture), rng.uniform(0, 2 * np.pi)
    reach = max(2, max(picture.size) * _spread(rng, 0.015, 0.12))
    shift = round(reach * np.sin(angle)), round(reach * np.cos(angle))
    return _picture(values + rng.uniform(0.35, 0.5) * (np.roll(values, shift, (0, 1)) - values))


@_damage("oversharpened", fine=True)
def sharpened(picture: Picture, rng: Generator) -> Picture:
    mask = ImageFilter.UnsharpMask(_spread(rng, 1, 4), int(rng.integers(400, 900)), 0)
    return picture.filter(mask)


@_damage("too dark")
def dark(picture: Picture, rng: Generator) -> Picture:
    return _picture(_values(picture) * _spread(rng, 0.06, 0.3))


@_damage("overexposed")
def blown(picture: Picture, rng: Generator) -> Picture:
    return _picture(_values(picture) * _spread(rng, 2.2, 5) + rng.uniform(10, 70))


@_damage("washed out")
def haze(picture: Picture, rng: Generator) -> Picture:
    kept = rng.uniform(0.12, 0.4) * (1 + rng.uniform(0, 0.6) * _clouds(picture, rng, 4))
    return _picture(_values(picture) * kept + rng.uniform(100, 240) * (1 - kept))


@_damage("harsh contrast")
def harsh(picture: Picture, rng: Generator) -> Picture:
    return ImageEnhance.Contrast(picture).enhance(_spread(rng, 3, 10))


@_damage("glare")
def glare(picture: Picture, rng: Generator) -> Picture:
    spot = np.exp(-_distances(picture, rng.uniform(0.1, 0.9, 2)) / _spread(rng, 0.04, 0.2))
    return _picture(_values(picture) + spot * rng.uniform(220, 330) * rng.uniform(0.8, 1, 3))


@_damage("inverted tones")
def inverted(picture: Picture, rng: Generator) -> Picture:
    values, above = _values(picture), rng.choice([0, rng.uniform(70, 160)])
    return _picture(np.where(values >= above, 255 - values, values))


@_damage("too few tones")
def posterised(picture: Picture, rng: Generator) -> Picture:
    step = 255 / int(rng.integers(1, 6))
    return _picture(np.round(_values(picture) / step) * step)


@_damage("a colour cast")
def cast(picture: Picture, rng: Generator) -> Picture:
    gains = rng.permutation([rng.uniform(0, 0.55), rng.uniform(0.5, 1.1), rng.uniform(1, 1.5)])
    return _picture(_values(picture) * gains + rng.uniform(0, 60) * (gains == gains.max()))


@_damage("wrong colours")
def hues(picture: Picture, rng: Generator) -> Picture:
    order = ([2, 1, 0], [1, 0, 2], [1, 2, 0], [2, 0, 1], [0, 2, 1])[rng.integers(5)]
    return _picture(np.asarray(picture)[..., order])


@_damage("colour fringes")
def fringes(picture: Picture, rng: Generator) -> Picture:
    values = np.array(picture)
    reach = max(1, round(max(picture.size) * _spread(rng, 0.006, 0.03)))
    axis = int(rng.integers(2))
    for channel, shift in ((0, reach), (2, -reach)):
        values[..., channel] = np.roll(values[..., channel], shift, axis)
    return _picture(values)


@_damage("noisy", fine=True)
def noise(picture: Picture, rng: Generator) -> Picture:
    shape = picture.height, picture.width, rng.choice([1, 3, 3])
    return _picture(_values(picture) + rng.standard_normal(shape, "f") * _spread(rng, 15, 70))


@_damage("noisy", fine=True)
def grain(picture: Picture, rng: Generator) -> Picture:
    clumps = [_clouds(picture, rng, round(max(picture.size) / _spread(rng, 1.5, 4))) for _ in "RGB"]
    return _picture(
        _values(picture) + np.dstack(clumps[: rng.choice([1, 3])]) * rng.uniform(40, 90)
    )


@_damage("noisy with speckles", fine=True)
def speckles(picture: Picture, rng: Generator) -> Picture:
    shape = picture.height, picture.width, rng.choice([1, 3])
    draws, share = rng.random(shape, "f"), _spread(rng, 0.01, 0.15)
    return _picture(np.where(draws < share, 255 * (draws < share / 2), np.asarray(picture)))


@_damage("noisy or dithered", fine=True)
def dithered(picture: Picture, rng: Generator) -> Picture:
    if rng.random() < 0.25:  # band by band, or black-and-white photos would pass for dithered
        return Image.merge("RGB", [band.convert("1").convert("L") for band in picture.split()])
    palette = _shrunk(picture, 8).quantize(int(rng.integers(4, 12)))
    return picture.quantize(palette=palette).convert("RGB")


@_damage("heavy JPEG blocks", fine=True)
def jpeg(picture: Picture, rng: Generator) -> Picture:
    picture.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(2, 11)))
    return Image.open(file).convert("RGB")


@_damage("striped", fine=True)
def stripes(picture: Picture, rng: Generator) -> Picture:
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    y, x = np.ogrid[: picture.height, : picture.width]
    phase = (y * np.cos(angle) + x * np.sin(angle)) * 2 * np.pi / _spread(rng, 2.5, 30)
    wave = np.sin(phase.astype("f") + 1)[..., None]
    wave = np.sign(wave) if rng.random() < 0.5 else wave
    return _picture(_values(picture) * (1 + wave * rng.uniform(0.15, 0.5)))


@_damage("streaked")
def streaks(picture: Picture, rng: Generator) -> Picture:
    values = np.array(picture)
    lines = values.swapaxes(0, rng.integers(2))
    for start in rng.integers(len(lines), size=rng.integers(2, 4 + len(lines) // 20)):
        lines[start : start + rng.integers(1, 2 + len(lines) // 100)] = _colour(rng)
    return _picture(values)


@_damage("scratched or scribbled on")
def scratches(picture: Picture, rng: Generator) -> Picture:
    marked, colour = picture.copy(), _colour(rng)
    for _ in range(rng.integers(4, 25)):
        points = rng.random((rng.integers(2, 4), 2)) * picture.size
        width = max(1, round(max(picture.size) * _spread(rng, 0.002, 0.012)))
        ImageDraw.Draw(marked).line(points.ravel().tolist(), colour, width)
    return marked


@_damage("torn into shifted bands")
def torn(picture: Picture, rng: Generator) -> Picture:
    values, tint = _values(picture), rng.choice([0, 40])
    for top in rng.integers(picture.height, size=rng.integers(3, 14)):
        band = values[top : top + max(1, round(picture.height * _spread(rng, 0.02, 0.3)))]
        band[:] = np.roll(band, rng.integers(picture.width), 1) + rng.normal(0, tint, 3)
    return _picture(values)


@_damage("blocks out of place")
def scrambled(picture: Picture, rng: Generator) -> Picture:
    side = max(2, round(min(picture.size) / _spread(rng, 3, 16)))
    corners = [
        (x, y) for x in range(0, picture.width, side) for y in range(0, picture.height, side)
    ]
    moved = rng.permutation(corners)[: max(4, round(len(corners) * _spread(rng, 0.15, 1)))].tolist()
    result = picture.copy()
    for (x, y), target in zip(moved, moved[1:] + moved[:1], strict=True):
        result.paste(picture.crop((x, y, x + side, y + side)), tuple(target))
    return result


@_damage("warped")
def warped(picture: Picture, rng: Generator) -> Picture:
    cells, side = round(_spread(rng, 10, 60)), max(picture.size)
    reach = max(1.5, side / cells * rng.uniform(0.6, 1.2))
    y, x = (
        (grid + reach * _clouds(picture, rng, cells)[..., 0])
        .round()
        .clip(0, grid.max())
        .astype(int)
        for grid in np.ogrid[: picture.height, : picture.width]
    )
    return _picture(np.asarray(picture)[y, x])


@_damage("cut off")
def cut_off(picture: Picture, rng: Generator) -> Picture:
    values = np.array(picture)
    lines = np.rot90(values, rng.choice([0, 0, 0, 1, 3]))
    fill = (128, 128, 128) if rng.random() < 0.5 else _colour(rng)
    lines[round(len(lines) * rng.uniform(0.15, 0.75)) :] = fill
    return _picture(values)


@_damage("partly covered")
def covered(picture: Picture, rng: Generator) -> Picture:
    marked, count, colour = picture.copy(), rng.choice([1, 1, 3, 12]), _colour(rng)
    pen = ImageDraw.Draw(marked)
    shape = pen.rectangle if rng.random() < 0.75 else pen.ellipse
    for _ in range(count):
        size = rng.uniform(0.28, 0.6, 2) / np.sqrt(count) * picture.size
        corner = rng.random(2) * (picture.size - size)
        shape([*corner, *(corner + size)], colour)
    return marked


@_damage("stained")
def stained(picture: Picture, rng: Generator) -> Picture:
    blots = _clouds(picture, rng, round(_spread(rng, 8, 80))) - rng.uniform(0.3, 0.6)
    cover, values = (blots * _spread(rng, 5, 30)).clip(0, rng.uniform(0.7, 1)), _values(picture)
    return _picture(values + cover * (np.array(_colour(rng), "f") - values))


@_damage("watermarked")
def watermark(picture: Picture, rng: Generator) -> Picture:
    side = max(picture.size)
    words, font = _words(rng), _font(side * _spread(rng, 0.035, 0.13))
    pitch = np.array(font.getbbox(words)[2:]) * (rng.uniform(1.1, 1.7), rng.uniform(1.4, 3.5))
    ImageDraw.Draw(tile := Image.new("L", (int(pitch[0]), int(pitch[1])))).text(
        (0, 0), words, round(255 * rng.uniform(0.35, 0.85)), font
    )
    sheet = np.tile(np.asarray(tile), [2 * side // length + 1 for length in tile.size[::-1]])
    ink = Image.fromarray(sheet[: 2 * side, : 2 * side]).rotate(
        rng.choice([0, rng.uniform(-45, 45)])
    )
    ink = ink.crop((side // 2, side // 2, side // 2 + picture.width, side // 2 + picture.height))
    colour = "white" if rng.random() < 0.7 else _colour(rng)
    return Image.composite(Image.new("RGB", picture.size, colour), picture, ink)


@_damage("blank, or a placeholder")
def placeholder(picture: Picture, rng: Generator) -> Picture:
    field = _colour(rng) if rng.random() < 0.4 else (int(rng.integers(190, 256)),) * 3
    card = Image.new("RGB", picture.size, field)
    if rng.random() < 0.8:
        ink = (int(rng.integers(0, 140)) + 115 * (sum(field) < 380),) * 3
        centre = tuple(rng.uniform(0.4, 0.6, 2) * picture.size)
        font = _font(picture.width * _spread(rng, 0.025, 0.1))
        ImageDraw.Draw(card).text(centre, f"{_words(rng)} {_words(rng)}", ink, font, "mm")
    return card


@_damage("oversaturated")
def saturated(picture: Picture, rng: Generator) -> Picture:
    values = _values(picture)
    grey = values.mean(2, keepdims=True)
    return _picture(grey + (values - grey) * _spread(rng, 3.5, 10))


@_damage("dark towards the edges")
def vignette(picture: Picture, rng: Generator) -> Picture:
    away = np.sqrt(_distances(picture, rng.uniform(0.4, 0.6, 2))) - rng.uniform(0.1, 0.3)
    return _picture(_values(picture) * (1 - away / rng.uniform(0.15, 0.4)).clip(0.02, 1))


@_damage("tilted, with blank corners")
def tilted(picture: Picture, rng: Generator) -> Picture:
    angle, whole = rng.uniform(12, 78), rng.random() < 0.3
    fill = (0, 0, 0) if rng.random() < 0.6 else _colour(rng)
    turned = picture.rotate(angle - 90 * (angle > 45), Resampling.BILINEAR, whole, fillcolor=fill)
    return turned.resize(picture.size)


@_damage("smeared flat")
def smeared(picture: Picture, rng: Generator) -> Picture:
    small = _shrunk(picture, max(1, max(picture.size) / _spread(rng, 120, 300)))
    kind = (ImageFilter.MedianFilter, ImageFilter.MaxFilter, ImageFilter.MinFilter)[rng.integers(3)]
    return small.filter(kind(5)).resize(picture.size)


@_damage("only outlines are left")
def outlines(picture: Picture, rng: Generator) -> Picture:
    values = _values(picture)
    edges = (values - np.roll(values, (1, 1), (0, 1))) * _spread(rng, 1, 4)
    return _picture((128 + edges, abs(edges), 255 - abs(edges))[rng.integers(3)])


@_damage("overlaid with lines")
def hatched(picture: Picture, rng: Generator) -> Picture:
    y, x = np.ogrid[: picture.height, : picture.width]
    pitch, first = (
        max(3, max(picture.size) / _spread(rng, 6, 40)),
        rng.choice([0, rng.uniform(0, 3)]),
    )
    cover = np.zeros((picture.height, picture.width), bool)
    for angle in (first, first + np.pi / 2)[: rng.integers(1, 3)]:
        cover |= (y * np.sin(angle) + x * np.cos(angle)) % pitch < max(
            1, pitch / rng.uniform(6, 20)
        )
    if rng.random() < 0.4:  # broken into dashes, as rain is
        cover &= _clouds(picture, rng, 30)[..., 0] > 0
    values = _values(picture)
    values[cover] += rng.uniform(0.5, 1) * (_colour(rng) - values[cover])
    return _picture(values)


@_damage(HARMLESS)
def plain_background(picture: Picture, rng: Generator) -> Picture:
    """A subject before a backdrop or the sky, which would otherwise pass for a covered one."""
    inside = rng.uniform(0.2, 0.42) - np.sqrt(_distances(picture, rng.uniform(0.35, 0.65, 2)))
    inside += 0.12 * _clouds(picture, rng, 12)
    kept = (inside * max(picture.size) / _spread(rng, 1, 8)).clip(0, 1)
    backdrop = np.array(_colour(rng), "f") + _clouds(picture, rng, 2) * rng.choice([0, 0, 15])
    return _picture(backdrop + kept * (_values(picture) - backdrop))


def _spread(rng: Generator, low: float, high: float) -> float:
    """Uniform in the logarithm, so that mild cases are as common as strong ones."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _values(picture: Picture) -> np.ndarray:
    return np.array(picture, np.float32)


def _picture(values: np.ndarray) -> Picture:
    return Image.fromarray((values + np.float32(0.5)).clip(0, 255).astype(np.uint8))


def _shrunk(picture: Picture, factor: float) -> Picture:
    width, height = (max(2, round(length / factor)) for length in picture.size)
    return picture.resize((width, height), Resampling.BICUBIC)


def _clouds(picture: Picture, rng: Generator, cells: int) -> np.ndarray:
    """A smooth random field in about [-1, 1], (H, W, 1), with `cells` along the longer side."""
    width, height = (max(2, cells * length // max(picture.size)) for length in picture.size)
    coarse = Image.fromarray(rng.uniform(-1, 1, (height, width)).astype(np.float32))
    return np.asarray(coarse.resize(picture.size, Resampling.BICUBIC))[..., None]


def _distances(picture: Picture, centre: np.ndarray) -> np.ndarray:
    """Squared, (H, W, 1), with each side as the unit along it."""
    y, x = (np.linspace(0, 1, n) - c for n, c in zip(picture.size[::-1], centre, strict=True))
    return (y[:, None] ** 2 + x**2).astype(np.float32)[..., None]


def _colour(rng: Generator) -> tuple[int, ...]:
    """Black, white, a grey or any colour."""
    options = [0] * 3, [255] * 3, [int(rng.integers(256))] * 3, rng.integers(0, 256, 3).tolist()
    return tuple(options[rng.integers(4)])


def _words(rng: Generator) -> str:
    letters = string.ascii_uppercase if rng.random() < 0.5 else string.ascii_lowercase
    return "".join(rng.choice(list(letters), rng.integers(5, 12)))


def _font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(max(7, size))
