"""Copies planted among photos, and the groups that each tool makes of them with its defaults."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from benchmarks.photos.cases import Case, jpeg, opened
from rkm import Scanner

EACH = 5
Links = Iterable[tuple[str, str]]
Edit = Callable[[Image.Image, Generator], Image.Image]


def _cropped(image: Image.Image, rng: Generator) -> Image.Image:
    margins = rng.uniform(0.05, 0.08, 4) * np.tile(image.size, 2)
    return ImageOps.crop(image, tuple(margins.round().astype(int).tolist()))


KINDS: dict[str, Callable[[Path, Generator], bytes]] = {
    "exact": lambda path, rng: path.read_bytes(),
    "resized": lambda path, rng: jpeg(ImageOps.scale(opened(path), 0.6)),
    "recoded": lambda path, rng: jpeg(opened(path), 40),
    "cropped": lambda path, rng: jpeg(_cropped(opened(path), rng)),
    "mirrored": lambda path, rng: jpeg(ImageOps.mirror(opened(path))),
    "brightened": lambda path, rng: jpeg(ImageEnhance.Brightness(opened(path)).enhance(1.2)),
}


def _shifted(image: Image.Image, rng: Generator) -> Image.Image:
    """Move the picture by 2 to 8% each way, and fill the gap with black or with its edge."""
    across, down = rng.uniform(0.02, 0.08, 2) * rng.choice([-1, 1], 2) * image.size
    order, mode = 1, str(rng.choice(["constant", "nearest"]))
    return Image.fromarray(ndimage.shift(image, (down, across, 0), order=order, mode=mode))


def _stretched(image: Image.Image, rng: Generator) -> Image.Image:
    factor = rng.uniform(1.1, 1.4) ** rng.choice([-1, 1])
    return image.resize((round(image.width * factor), image.height))


def _sharpened(image: Image.Image, rng: Generator) -> Image.Image:
    return image.filter(ImageFilter.UnsharpMask(rng.uniform(1, 3), int(rng.integers(100, 250))))


def _recoloured(image: Image.Image, rng: Generator) -> Image.Image:
    """Turn the hue by up to 45 degrees, and change the saturation and each channel's gamma."""
    hsv = np.array(image.convert("HSV"))
    hsv[..., 0] += np.uint8(rng.integers(-32, 33) % 256)
    image = Image.fromarray(hsv, "HSV").convert("RGB")
    values = np.asarray(ImageEnhance.Color(image).enhance(rng.uniform(0.5, 1.6))) / 255
    return Image.fromarray((255 * values ** rng.uniform(0.7, 1.4, 3)).round().astype(np.uint8))


def _watermarked(image: Image.Image, rng: Generator) -> Image.Image:
    """Add translucent text anywhere, a caption on a bar, or an opaque logo in a corner."""
    marked, (width, height) = image.copy(), image.size
    draw, style = ImageDraw.Draw(marked, "RGBA"), rng.integers(3)
    font = ImageFont.load_default(max(6, min(width, height) * rng.uniform(0.07, 0.14)))
    if style == 0:
        layer = Image.new("L", image.size)
        middle = tuple(rng.uniform(0.3, 0.7, 2) * image.size)
        ImageDraw.Draw(layer).text(middle, "© stock photo", int(rng.integers(90, 230)), font, "mm")
        marked.paste("white", mask=layer)
    elif style == 1:
        draw.rectangle((0, 0.88 * height, width, height), (0, 0, 0, int(rng.integers(128, 256))))
        draw.text((width / 2, 0.94 * height), "example.com", "white", font, "mm")
    else:
        left, top = rng.choice([0.02, 0.8], 2) * image.size
        draw.ellipse((left, top, left + 0.18 * width, top + 0.18 * height), "crimson")
        draw.text((left + 0.09 * width, top + 0.09 * height), "TV", "white", font, "mm")
    return marked


def _turned(image: Image.Image, rng: Generator) -> Image.Image:
    return image.rotate(90 * int(rng.integers(1, 4)), expand=True)


EDITS: dict[str, Edit] = {
    "shifted": _shifted,
    "stretched": _stretched,
    "sharpened": _sharpened,
    "recoloured": _recoloured,
    "watermarked": _watermarked,
    "turned": _turned,
    "flipped": lambda image, rng: ImageOps.flip(image),
}


def _several(count: int) -> Edit:
    """Return an edit that makes this many of the others, and then shrinks the image."""

    def edit(image: Image.Image, rng: Generator) -> Image.Image:
        choices = [_cropped, *EDITS.values()]
        for index in np.sort(rng.permutation(len(choices))[:count]):
            image = choices[index](image, rng)
        return ImageOps.scale(image, rng.uniform(0.7, 1))

    return edit


EDITED_KINDS = EDITS | {f"{count} edits": _several(count) for count in (2, 3, 4)}


def figures(photos: list[Path], peers: bool, rng: Generator) -> Iterator[dict[str, Any]]:
    """Yield each tool's figures. A copy is found if it shares a group with its source.

    `others` is the number of photos that a tool would drop as copies of another photo, and
    `false_flags` is their share. The kind "all" sums up `KINDS`, and "edited" `EDITED_KINDS`.
    """
    kinds = np.array([*KINDS] * EACH + [*EDITED_KINDS] * EACH)[: len(photos)]
    sources = rng.permutation(len(photos))[: len(kinds)]
    is_plain = np.isin(kinds, [*KINDS])
    files = [path.read_bytes() for path in photos]
    files += [_copy(photos[row], kind, rng) for kind, row in zip(kinds, sources, strict=True)]
    with TemporaryDirectory() as scratch:
        paths = Case("", "duplicate", files, []).write(Path(scratch), rng)
        scanner, names = Scanner("duplicate").fit(paths), [path.name for path in paths]
        kept = [Path(path).name for path in scanner.table_["duplicate_of"]]
        tools: dict[str, Links] = {"rkm": [x for x in zip(names, kept, strict=True) if x[1]]}
        if peers:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                tools["CleanVision"] = cleanvision_links(paths)
                tools |= imagededup_links(
                    Path(scratch), dict(zip(names, scanner.embeddings_, strict=True))
                )
    for tool, links in tools.items():
        sets = DisjointSet(names)
        for link in links:
            sets.merge(*link)
        groups = np.array([sets[name] for name in names])
        found, others = (
            groups[len(photos) :] == groups[sources],
            len(photos) - len({*groups[: len(photos)]}),
        )
        row = {"case": f"{len(kinds)} copies", "tool": tool}
        dropped = {"others": others, "false_flags": others / len(photos)}
        yield row | {"kind": "all", "recall": found[is_plain].mean()} | dropped
        masks = {"edited": ~is_plain} | {kind: kinds == kind for kind in kinds}
        for kind, mask in masks.items():
            if mask.any():
                yield row | {"kind": kind, "recall": found[mask].mean()}


def _copy(path: Path, kind: str, rng: Generator) -> bytes:
    if kind in KINDS:
        return KINDS[kind](path, rng)
    return jpeg(EDITED_KINDS[kind](opened(path), rng), 85)


def cleanvision_links(paths: list[Path]) -> Links:
    from cleanvision import Imagelab

    lab, kinds = Imagelab(filepaths=list(map(str, paths))), ("exact_duplicates", "near_duplicates")
    lab.find_issues({kind: {} for kind in kinds}, verbose=False)
    sets = [each for kind in kinds for each in lab.info[kind]["sets"]]
    return [(Path(each[0]).name, Path(path).name) for each in sets for path in each]


def imagededup_links(folder: Path, embeddings: dict[str, np.ndarray]) -> dict[str, Links]:
    """Return imagededup's pairs by perceptual hash, and by cosine on the scan's embeddings."""
    from imagededup.methods import CNN, PHash
    from imagededup.utils import CustomModel
    from torch import nn

    given = CNN(verbose=False, model_config=CustomModel("given", nn.Identity(), nn.Identity()))
    found = {
        "imagededup, hash": PHash(verbose=False).find_duplicates(str(folder)),
        "imagededup, embeddings": given.find_duplicates(encoding_map=embeddings),
    }
    return {
        tool: [(name, other) for name, others in pairs.items() for other in others]
        for tool, pairs in found.items()
    }
