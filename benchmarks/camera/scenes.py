"""Scenes without noise, and pairs of crops that a simulated camera takes of them.

Most scenes are dead leaves: shapes of all sizes that cover each other, which have the statistics
of photographs. The rest are photos that scikit-image ships.
"""

import string

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageChops, ImageDraw, ImageFont
from skimage import data

from rkm.corruptions.camera import blurred, camera_noise, log_uniform
from rkm.corruptions.operations import blend, recompress_array

# scikit-image gives all of these as CC0 or as free of copyright.
PHOTOS = ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry", "camera", "coins")
TEXTURES = ("brick", "grass", "gravel")
SCENE_SIDE = 768
CROP_SIDE = 64
PAIRS_PER_SCENE = 200
PHOTO_SHARE = 0.3
CLEAN_SHARE = 0.18
# These are the least and the greatest σ, in levels of 255. Even a clean photo has some noise.
NOISE_LEVELS = 2.5, 18
CLEAN_LEVELS = 0.2, 1.5


def training_pairs(count: int, rng: Generator) -> np.ndarray:
    """Return uint8 of shape (count, CROP_SIDE, CROP_SIDE, 6): a noisy crop, then the clean one."""
    photos = [Image.fromarray(getattr(data, name)()).convert("RGB") for name in PHOTOS + TEXTURES]
    pairs = np.empty((count, CROP_SIDE, CROP_SIDE, 6), np.uint8)
    for row, pair in enumerate(pairs):
        if row % PAIRS_PER_SCENE == 0:
            leaves = dead_leaves(photos, rng)
        is_clean = rng.random() < CLEAN_SHARE
        # A camera's own pixels are soft, and those of a photo that was shrunk are sharp.
        is_sharp = rng.random() < (0.75 if is_clean else 0.2)
        is_photo = rng.random() < PHOTO_SHARE
        scene = photos[rng.integers(len(photos))] if is_photo else leaves
        shrinking = (
            log_uniform(1.5, 8, rng) if is_sharp else log_uniform(0.8 + is_photo / 2, 3, rng)
        )
        pair[:] = _photographed(_crop(scene, shrinking, rng), is_sharp, is_clean, rng)
    return pairs


def dead_leaves(photos: list[Image.Image], rng: Generator) -> Image.Image:
    """Return a heap of shapes, lines and words, in the colours and textures of these photos."""
    scene = Image.new("RGB", (SCENE_SIDE, SCENE_SIDE), _colour(photos, rng))
    smallest = log_uniform(8, 160, rng)
    for _ in range(int(12_000 / smallest)):
        # The area in shapes of each size is about the same.
        side = int(min(smallest / np.sqrt(1 - rng.random()) * 2, SCENE_SIDE))
        left, top = rng.integers(-side // 2, SCENE_SIDE - side // 2, 2).tolist()
        scene.paste(_surface(side, photos, rng), (left, top), _shape(side, rng))
    return scene


def _colour(photos: list[Image.Image], rng: Generator) -> tuple[int, ...]:
    photo = photos[rng.integers(5)]
    colour = np.array(photo.getpixel(tuple(rng.integers(photo.size).tolist())))
    if rng.random() < 0.3:
        colour = blend(rng.uniform(0, 255, 1), rng.uniform(0, 255, 3), rng.random())
    return tuple(colour.astype(int).tolist())


def _shape(side: int, rng: Generator) -> Image.Image:
    mask = Image.new("L", (side, side))
    draw, kind = ImageDraw.Draw(mask), rng.random()
    points = rng.uniform(0, side, 8).tolist()
    if kind < 0.3:
        draw.ellipse((0, 0, side - 1, rng.uniform(0.3, 1) * (side - 1)), 255)
    elif kind < 0.55:
        draw.polygon(points, 255)
    elif kind < 0.7:
        draw.rectangle((0, 0, side, rng.uniform(0.1, 1) * side), 255)
    elif kind < 0.8:
        draw.line(points[:4], 255, int(log_uniform(2, 16, rng)))
    elif kind < 0.87:
        start, end = rng.uniform(0, 360, 2)
        draw.arc((0, 0, side, side), start, end, 255, int(log_uniform(2, 16, rng)))
    elif kind < 0.93:
        period = int(log_uniform(8, 48, rng))
        for top in range(0, side, period):
            draw.line((0, top, side, top), 255, period // 3)
    else:
        word = "".join(rng.choice(list(string.ascii_letters + string.digits), 8))
        draw.text((0, side / 3), word, 255, ImageFont.load_default(side / 4))
    return mask.rotate(rng.normal(0, 3) if rng.random() < 0.3 else rng.uniform(0, 360))


def _surface(side: int, photos: list[Image.Image], rng: Generator) -> Image.Image:
    """Return a square of one colour, which is shaded and may be textured."""
    knots = rng.integers(2, 5)
    shading = 1 + log_uniform(0.01, 0.3, rng) * rng.standard_normal((knots, knots, 1))
    shaded = (shading * _colour(photos, rng)).clip(0, 255).astype(np.uint8)
    surface = Image.fromarray(shaded).resize((side, side), Image.Resampling.BICUBIC)
    kind = rng.random()
    if kind < 0.55:
        return surface
    if kind < 0.62:
        return ImageChops.multiply(surface, _weave(side, rng))
    photo = photos[rng.integers(len(photos))]
    width, height = (min(limit, side / log_uniform(0.7, 5, rng)) for limit in photo.size)
    left, top = rng.uniform(0, photo.width - width), rng.uniform(0, photo.height - height)
    texture = photo.resize((side, side), box=(left, top, left + width, top + height))
    return Image.blend(surface, texture, log_uniform(0.08, 1, rng))


def _weave(side: int, rng: Generator) -> Image.Image:
    """Return two crossed waves, as in cloth or a mesh. They are as fine as noise, but regular."""
    y, x = np.arange(side, dtype="f")[:, None], np.arange(side, dtype="f")
    rates = 2 * np.pi / log_uniform(4, 16, rng) * rng.uniform(-1, 1, (2, 2)).astype("f")
    waves = sum(rng.random() * (1 + np.sin(down * y + across * x)) / 4 for down, across in rates)
    return Image.fromarray(np.uint8(255 - log_uniform(30, 255, rng) * waves)).convert("RGB")


def _crop(scene: Image.Image, shrinking: float, rng: Generator) -> np.ndarray:
    """Return a shrunken crop in [0, 1], with a random orientation, exposure and hue."""
    side = min(CROP_SIDE * shrinking, *scene.size)
    left, top = (rng.uniform(0, length - side) for length in scene.size)
    box = left, top, left + side, top + side
    crop = scene.resize((CROP_SIDE, CROP_SIDE), Image.Resampling.LANCZOS, box)
    pixels = np.rot90(np.asarray(crop, "f") / 255, int(rng.integers(4)))
    if rng.random() < 0.4:
        pixels = pixels[..., rng.permutation(3)]
    gains = rng.uniform(0.4, 1.4) * rng.uniform(0.85, 1.15, 3).astype("f")
    return pixels ** log_uniform(0.7, 1.5, rng) * gains


def _photographed(crop: np.ndarray, is_sharp: bool, is_clean: bool, rng: Generator) -> np.ndarray:
    """Return the crop with noise and without, after the same lens, sharpening and JPEG.

    A clean crop keeps its faint noise on both sides, so that the two are equal.
    """
    if not is_sharp:
        crop = blurred(crop, log_uniform(0.5, 2.5, rng))
    if rng.random() < 0.5:
        radius = rng.uniform(0.5, 1) if is_sharp else rng.uniform(0.8, 2)
        crop = blend(crop, blurred(crop, radius), -rng.uniform(0.2, 1.2))
    crop = crop.clip(0, 1)
    least, greatest = CLEAN_LEVELS if is_clean else NOISE_LEVELS
    sigma = log_uniform(least, greatest, rng)
    noisy = 255 * crop + sigma * camera_noise(crop, rng)
    both = np.vstack([noisy, noisy if is_clean else 255 * crop])
    if rng.random() < 0.06:
        both = both.mean(2, keepdims=True).repeat(3, 2)
    halves = np.split(np.rint(both).clip(0, 255).astype(np.uint8), 2)
    if rng.random() < 0.8:
        quality = rng.integers(10, 65) if is_clean and rng.random() < 0.1 else rng.integers(65, 99)
        options = {"quality": int(quality), "subsampling": int(rng.choice([0, 1, 2, 2]))}
        halves = [recompress_array(half, **options) for half in halves]
    return np.dstack(halves)
