"""Copies planted among photos, and the groups that each tool makes of them with its defaults."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance, ImageOps
from scipy.cluster.hierarchy import DisjointSet

from benchmarks.photos.cases import Case, jpeg, opened
from rkm import Scanner

EACH = 5
Links = Iterable[tuple[str, str]]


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


def figures(photos: list[Path], peers: bool, rng: Generator) -> Iterator[dict[str, Any]]:
    """Yield each tool's figures. A copy is found if it shares a group with its source.

    `others` is the number of photos that a tool would drop as copies of another photo, and
    `false_flags` is their share.
    """
    kinds = np.array([*KINDS] * EACH)
    sources = rng.permutation(len(photos))[: len(kinds)]
    files = [path.read_bytes() for path in photos]
    files += [KINDS[kind](photos[row], rng) for kind, row in zip(kinds, sources, strict=True)]
    with TemporaryDirectory() as scratch:
        paths = Case("", "duplicate", files, []).write(Path(scratch), rng)
        scanner, names = Scanner().fit(paths), [path.name for path in paths]
        kept = [Path(path).name for path in scanner.table_["duplicate_of"]]
        tools: dict[str, Links] = {"rkm": [x for x in zip(names, kept, strict=True) if x[1]]}
        if peers:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                tools["CleanVision"] = _cleanvision(paths)
                tools |= _imagededup(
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
        overall = {"recall": found.mean(), "others": others, "false_flags": others / len(photos)}
        yield row | {"kind": "all"} | overall
        yield from (row | {"kind": kind, "recall": found[kinds == kind].mean()} for kind in KINDS)


def _cleanvision(paths: list[Path]) -> Links:
    from cleanvision import Imagelab

    lab, kinds = Imagelab(filepaths=list(map(str, paths))), ("exact_duplicates", "near_duplicates")
    lab.find_issues({kind: {} for kind in kinds}, verbose=False)
    sets = [each for kind in kinds for each in lab.info[kind]["sets"]]
    return [(Path(each[0]).name, Path(path).name) for each in sets for path in each]


def _imagededup(folder: Path, embeddings: dict[str, np.ndarray]) -> dict[str, Links]:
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
