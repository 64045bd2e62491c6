"""Dirty sets with a known truth, made from folders of photos."""

import io
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageOps

from benchmarks.photos.planted import COMMON, DEVELOPMENT, HELD_OUT, Corrupt
from rkm.io.sources import as_image_set

OFF_TOPIC = "off topic"


class Case(NamedTuple):
    name: str
    check: str  # the check that should find what is planted
    files: list[bytes]
    kinds: list[str]  # empty for a clean file
    folders: list[str] | None = None

    def write(self, folder: Path, rng: Generator) -> list[Path]:
        """Write the files under random names, so that no name gives the truth away."""
        places = zip(
            self.folders or [""] * len(self.files), rng.permutation(len(self.files)), strict=True
        )
        paths = [folder / place / f"{number:07}.jpg" for place, number in places]
        for path, content in zip(paths, self.files, strict=True):
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        return paths


def photos_in(folder: Path) -> list[Path]:
    images = as_image_set(folder)
    return [folder / n for row, n in enumerate(images.names) if row not in images.unreadable]


def damage_cases(photos: list[Path], rng: Generator) -> Iterator[Case]:
    for name, kinds, share in (
        ("common kinds", COMMON, 0.1),
        ("development kinds", DEVELOPMENT, 0.1),
        ("held-out kinds", HELD_OUT, 0.1),
        ("35% damaged", COMMON, 0.35),
    ):
        yield _damaged(name, photos, kinds, share, rng)


def clean_case(photos: list[Path]) -> Case:
    return Case("nothing planted", "off_topic", [*map(_recoded, photos)], [""] * len(photos))


def off_topic_case(photos: list[Path], others: list[Path], rng: Generator) -> Case:
    return _mixed("2% off topic", [*map(_recoded, photos)], [*map(_recoded, others)], 0.02, rng)


def one_class_cases(photos: list[Path], rng: Generator) -> Iterator[Case]:
    """Mix some of the other classes into each subfolder. One source needs no recoding."""
    content = {path: path.read_bytes() for path in photos}
    for folder in sorted({path.parent for path in photos}):
        own = [file for path, file in content.items() if path.parent == folder]
        others = [file for path, file in content.items() if path.parent != folder]
        for share in (0.05, 0.1, 0.2):
            yield _mixed(f"one class, {share:.0%} others", own, others, share, rng)


def label_cases(photos: list[Path], rng: Generator) -> Iterator[Case]:
    files = [path.read_bytes() for path in photos]
    names, own = np.unique([path.parent.name for path in photos], return_inverse=True)
    for share in (0.02, 0.15):
        moved = rng.permutation(len(photos)) < round(share * len(photos))
        folders = names[(own + moved * rng.integers(1, len(names), len(own))) % len(names)]
        kinds = np.where(moved, "moved", "").tolist()
        yield Case(f"{share:.0%} in a wrong folder", "wrong_label", files, kinds, folders.tolist())


def defect_case(name: str, clean: list[Path], defective: list[Path]) -> Case:
    files = [path.read_bytes() for path in clean + defective]
    return Case(name, "defect", files, [""] * len(clean) + ["defective"] * len(defective))


def size_case(photos: list[Path], rng: Generator) -> Case:
    sizes = [(320, 240)] * 220 + [(24, 18)] * 5 + [(1200, 60)] * 5
    chosen = zip(rng.permutation(len(photos)), sizes, strict=False)
    files = [jpeg(opened(photos[row]).resize(size)) for row, size in chosen]
    return Case("ten odd sizes", "odd_size", files, [""] * 220 + ["odd"] * 10)


def _damaged(
    name: str, photos: list[Path], corruptions: dict[str, Corrupt], share: float, rng: Generator
) -> Case:
    files, kinds = [*map(_recoded, photos)], [""] * len(photos)
    for index, row in enumerate(rng.permutation(len(photos))[: round(share * len(photos))]):
        kinds[row] = list(corruptions)[index % len(corruptions)]
        files[row] = jpeg(corruptions[kinds[row]](opened(photos[row]), rng))
    return Case(name, "damaged", files, kinds)


def _mixed(name: str, own: list[bytes], others: list[bytes], share: float, rng: Generator) -> Case:
    count = max(1, round(len(own) * share / (1 - share)))
    outliers = [others[row] for row in rng.permutation(len(others))[:count]]
    return Case(name, "off_topic", own + outliers, [""] * len(own) + [OFF_TOPIC] * len(outliers))


@cache
def _recoded(path: Path) -> bytes:
    return jpeg(opened(path))


def opened(path: Path) -> Image.Image:
    with Image.open(path) as image:
        return ImageOps.exif_transpose(image).convert("RGB")


def jpeg(image: Image.Image, quality: int = 90) -> bytes:
    """Encode the pixels alone, without any metadata."""
    file = io.BytesIO()
    Image.fromarray(np.asarray(image.convert("RGB"))).save(file, "JPEG", quality=quality)
    return file.getvalue()
