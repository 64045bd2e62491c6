"""The words in paths that name a split, a folder of images, or a folder of annotations."""

import re
from functools import lru_cache

SPLITS = TRAIN, VAL, TEST = "train", "val", "test"
TRAINVAL = "trainval"  # Pascal VOC lists the training and validation images once more as this.
UNASSIGNED = "unassigned"  # A new split sets the images without labels apart under this name.

SPLIT_WORD = re.compile(
    r"(?<![a-z])(trainval|train(ing)?|val(idation|id)?|test-dev|test(ing)?|dev|unassigned)"
    r"(?=annot|set|data|images|labels|masks|(?![a-z]))",
    re.IGNORECASE,
)
IMAGE_WORDS = frozenset({"image", "images", "img", "imgs", "jpeg", "png", "rgb", "input", "sat"})
MASK_WORDS = frozenset(
    {"mask", "masks", "annot", "ann", "annotation", "annotations", "label", "labels", "gt", "gts"}
    | {"groundtruth", "truth", "seg", "segs", "segmentation", "segmentations", "segmaps"}
    | {"trimap", "trimaps", "matte", "mattes", "panoptic", "pixelmaps", "stuffthingmaps"}
)
# These say what kind of annotation a file is, as in `SegmentationClass` and `gtFine_labelIds`.
OTHER_WORDS = frozenset(
    {"dir", "ground", "class", "object", "aug", "fine", "coarse", "ids", "instance"}
    | {"semantic", "color", "polygons", "xml", "xmls", "txt", "text", "caption", "captions"}
)
KIND_WORDS = IMAGE_WORDS | MASK_WORDS | OTHER_WORDS
# Cityscapes and CamVid have these in the names of their images and masks.
_PARTICULAR = re.compile(r"leftImg8bit|TrainIds|_L$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")


def role_of(word: str) -> str:
    """Return TRAIN for `Training`, VAL for `valid` or `seg_val`, and so on."""
    word = word.lower()
    roles = {TRAIN: TRAIN, VAL: VAL, "dev": VAL, TEST: TEST}
    found = split_word_in(word)
    start = found[0] if found else word
    if start in (TRAINVAL, UNASSIGNED):
        return start
    return next((role for prefix, role in roles.items() if start.startswith(prefix)), word)


def split_word_in(path: str) -> re.Match[str] | None:
    """Return the last word that names a split. In `train_val.txt`, `train` is a class."""
    return next(reversed([*SPLIT_WORD.finditer(path)]), None)


@lru_cache(2**16)
def role_in(path: str) -> str:
    """Return the split that a path names, or an empty string."""
    found = split_word_in(path)
    return role_of(found[0]) if found else ""


def are_other_splits(one: str, other: str) -> bool:
    """Return whether both paths name a split, and not the same one."""
    return len({role_in(one), role_in(other)} - {""}) > 1


def family_of(path: str) -> str:
    """Return what the paths share that differ only in their split."""
    return with_split_word(path, "*")


def with_split_word(path: str, word: str) -> str:
    """Return the path with another word for its last split: `val2017` for `train2017`."""
    found = split_word_in(path)
    return path[: found.start()] + word + path[found.end() :] if found else path


@lru_cache(2**16)
def words_of(path: str) -> tuple[str, ...]:
    """Return a path's words in lower case, with one spelling for each split."""
    spaced = SPLIT_WORD.sub(lambda found: f" {role_of(found[0])} ", _PARTICULAR.sub(" ", path))
    return tuple(word.lower() for word in _WORD.findall(spaced))


def is_named_for_images(folder: str) -> bool:
    return any(word.startswith(("image", "img")) for word in words_of(folder))


def signature(path: str) -> tuple[str, ...]:
    """Return the words that `images/train` shares with `labels/train`, or `a` with `a_mask`."""
    return tuple(word for word in words_of(path) if word not in KIND_WORDS)
