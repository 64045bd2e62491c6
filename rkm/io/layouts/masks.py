"""Masks: images that annotate other images, in a mirroring folder or named like `a_mask.png`."""

import re
from posixpath import dirname

import numpy as np
from PIL.Image import Resampling

from rkm.io import decoding
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.labels import CONTAINER
from rkm.io.layouts.base import UNPARSABLE, WRONG_MASK, Annotation, Layout
from rkm.io.layouts.tree import Counterparts, shared_depth, spread_sample, stem_of
from rkm.io.layouts.words import MASK_WORDS, SPLITS, is_named_for_images, signature, words_of

SUFFIX = re.compile(
    r"([-_.](masks?|mask_\d+|seg|segmentation|gt|label|trimap|matte)|(^|/)mask([-_][^/]+)?)\.\w+$",
    re.IGNORECASE,
)
SAMPLE = 5  # This many files of a folder are opened to see whether they are masks.
# In a mask, at least this share of the pixels equal their neighbour. A photo's noise prevents that.
MIN_FLAT_SHARE = 0.7
SIDE = 256  # That is measured on this many rows, at most.
MIN_DIFFERENCE = 8  # A mask differs from its image by this many grey levels, and a copy does not.


class Masks(Layout):
    TITLE = "masks"
    EXPECTED = "mask"

    def find(self, is_chosen: bool) -> None:
        whole = self.tree
        folders = list(whole.by_folder)
        shared = min((shared_depth(folder, folders[0]) for folder in folders), default=0)
        # The folders that hold the whole set, such as `segmentation/`, say nothing of a file.
        named = {x for x in folders if _is_named_for_masks(x.split("/")[shared:])}
        in_folders = [name for folder in sorted(named) for name in whole.by_folder[folder]]
        by_suffix = [x for x in whole.images if SUFFIX.search(x) and dirname(x) not in named]
        jpegs = {stem_of(x) for x in whole.images if x.lower().endswith((".jpg", ".jpeg"))}
        twins = [x for x in whole.images if x.endswith(".png") and stem_of(x) in jpegs]
        twins = [x for x in twins if dirname(x) not in named]
        if not (in_folders or by_suffix or twins):
            return
        rest = whole.without({*in_folders, *by_suffix, *twins})
        for candidates in (in_folders, by_suffix, twins):
            for group in rest.counterparts(candidates, loosely=True):
                if (is_chosen and candidates is not twins) or self._are_masks(group):
                    self.add_files(group)
        self.tree = whole.without(self.claimed())

    def read(self, image: str, annotation: Annotation) -> None:
        for name in self.files.get(image, ()):
            try:
                with decoding.decoded(self.tree.root / name) as opened:
                    annotation.check_size(opened.size, name, WRONG_MASK)
            except (Unreadable, NotAnImage) as error:
                annotation.add_fault(UNPARSABLE, f"{name}: {error or 'it is no image'}")
            else:
                annotation.masks.append(self.tree.root / name)

    def _are_masks(self, group: Counterparts) -> bool:
        """Return whether the files are masks, and no class of photos such as `mask/1.jpg`."""
        sample = spread_sample(list(group.images.items()), SAMPLE)
        # Whatever mirrors `images/` under such a name is an annotation, be it a matte or a photo.
        mirrors_images = all(_has_a_container_apart(images[0], mask) for mask, images in sample)
        has_plain_name = set(signature(group.folder)) <= set(SPLITS)  # unlike `with_mask`
        if mirrors_images and has_plain_name and group.are_mostly_matched():
            return True
        votes = [self._looks_like_a_mask(mask, images[0]) for mask, images in sample]
        return (mirrors_images or group.are_mostly_matched()) and 2 * sum(votes) > len(votes)

    def _looks_like_a_mask(self, mask: str, image: str) -> bool:
        """Return whether a file is flat, and is either far flatter than its image or alone grey."""
        try:
            with decoding.own_limits():
                (pixels, mode), (image_pixels, image_mode) = map(self._rows_of, (mask, image))
        except (Unreadable, NotAnImage):
            return False
        if (
            pixels.shape == image_pixels.shape
            and abs(pixels - image_pixels).mean() < MIN_DIFFERENCE
        ):
            return False
        share, image_share = ((x[:, 1:] == x[:, :-1]).mean() for x in (pixels, image_pixels))
        is_flatter = 1 - share <= (1 - image_share) / 2
        return bool(share >= MIN_FLAT_SHARE and (is_flatter or mode == "L" != image_mode))

    def _rows_of(self, name: str) -> tuple[np.ndarray, str]:
        """Return some of an image's rows in grey, and its mode."""
        with decoding.decoded(self.tree.root / name) as (image, _, _):
            size = max(image.width, 2), min(image.height, SIDE)
            return np.asarray(image.resize(size, Resampling.NEAREST).convert("L"), int), image.mode


def _has_a_container_apart(image: str, mask: str) -> bool:
    """Return whether the image lies in a folder such as `images`, and the mask does not."""
    own = set(dirname(image).split("/")) - set(dirname(mask).split("/"))
    return any(map(CONTAINER.fullmatch, own))


def _is_named_for_masks(folders: list[str]) -> bool:
    """Return whether the innermost of these folders that names a kind of file names masks."""
    for folder in reversed(folders):
        if MASK_WORDS.intersection(words_of(folder)):
            return True
        if is_named_for_images(folder):
            break
    return False
