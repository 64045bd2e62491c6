"""Small sets of real pixels, cut from the two photographs that scikit-learn ships."""

import zlib

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_image

from benchmarks.photos.planted import COMMON

PLANTED = ("dark", "defocus", "noise", "placeholder")


def crops(count, side=64, name="china.jpg", seed=0):
    """Half-size, so that the source's JPEG blocks are gone, and from its textured lower part."""
    photo = np.asarray(Image.fromarray(load_sample_image(name)).reduce(2))
    corners = np.random.default_rng(seed).integers((90, 0), (214 - side, 320 - side), (count, 2))
    return np.array([photo[top : top + side, left : left + side] for top, left in corners])


def tilted_crops(count, seed=0):
    """Crops that each have an angle of their own, so that none is a shifted copy of another."""
    larger = enumerate(map(Image.fromarray, crops(count, 92, seed=seed)))
    tilted = (image.rotate(7 * (row + seed / 4), Image.BICUBIC) for row, image in larger)
    return np.array([image.crop((14, 14, 78, 78)) for image in tilted])


def corrupted(image, kind):
    enlarged = COMMON[kind](Image.fromarray(image).resize((256, 256), 0), np.random.default_rng(0))
    if kind == "defocus":  # at this size, the benchmark's radius would be under a pixel
        return np.asarray(Image.fromarray(image).reduce(6).resize(image.shape[:2]))
    return np.asarray(enlarged.resize(image.shape[:2], 0))


def write_album(folder, count=60):
    folder.mkdir()
    kinds = dict(enumerate(PLANTED))
    for row, image in enumerate(crops(count)):
        pixels = corrupted(image, kinds[row]) if row in kinds else image
        Image.fromarray(pixels).save(folder / f"{row:02}.png")
    return {f"{row:02}.png": kind for row, kind in kinds.items()}


def write_tiny_backbone(folder):
    from transformers import Dinov2Config, Dinov2Model

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    network = Dinov2Model(Dinov2Config(**sizes, image_size=224, patch_size=28))
    for name, weights in network.named_parameters():
        if weights.ndim > 1:
            draws = np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.1, weights.shape)
            weights.data = torch.from_numpy(draws).float()
    network.save_pretrained(folder)
    return folder


def plates(plate, disc, side=512, count=150):
    """A disc on a plate, at nearly one place and exposure. The first three are scratched."""
    rng, (y, x), images = np.random.default_rng(plate), np.ogrid[:512, :512], []
    for index in range(count):
        row, column = 256 + rng.uniform(-3, 3, 2)
        is_in_disc = (y - row) ** 2 + (x - column) ** 2 < 60**2
        image = np.where(is_in_disc, disc, plate) + rng.normal(0, 3)
        if index < 3:
            scratch = (abs(y - 40 - 30 * index - x / 5) < 2) & (abs(x - 250) < 120)
            image[scratch] += 80 if plate < 128 else -80
        noisy = (image + rng.normal(0, 4, image.shape)).clip(0, 255).round().astype(np.uint8)
        images.append(Image.fromarray(noisy).resize((side, side), Image.Resampling.BICUBIC))
    return np.array(images)
