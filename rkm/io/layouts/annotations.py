"""`Annotations`: all the layouts that a set has, as one."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from posixpath import commonpath, dirname

from rkm.io.labels import CONTAINER, Folders
from rkm.io.layouts.base import MISSING, TWO_SPLITS, Annotation, Layout, Size
from rkm.io.layouts.captions import Captions
from rkm.io.layouts.coco import Coco
from rkm.io.layouts.lists import Lists
from rkm.io.layouts.masks import Masks
from rkm.io.layouts.metadata import Metadata
from rkm.io.layouts.other_files import OtherFiles
from rkm.io.layouts.placement import Placement, own_words
from rkm.io.layouts.tree import Tree
from rkm.io.layouts.voc import Voc
from rkm.io.layouts.words import TRAINVAL, role_in, role_of, with_split_word
from rkm.io.layouts.yolo import Yolo
from rkm.utils.errors import RKMError, parameter, setting
from rkm.utils.progress import plural

# They claim their files in this order. Masks come first, since the others must not see them.
LAYOUTS: dict[str, type[Layout]] = {
    "masks": Masks,
    "metadata": Metadata,
    "coco": Coco,
    "yolo": Yolo,
    "voc": Voc,
    "captions": Captions,
    "lists": Lists,
    "files": OtherFiles,
}
SIBLINGS = ("labels", "annotations", "Annotations", "masks")  # of a folder of images
ALWAYS_READ = (Lists, OtherFiles)  # These only complete another layout, so no choice excludes them.
# An annotation is missing if most images have one. It takes nearly all if the image has one of
# another kind: the Oxford pets all have a mask, and half of them a box.
MOST, NEARLY_ALL = 0.5, 0.9
AUTO = "auto"
FOLDERS = "folders"  # Every image is one to judge, and no file is an annotation.


class Annotations:
    """What a set records of its images. It is false for a set that records nothing.

    `chosen` names the layouts to read, as `layout_names` takes them. A broken or ambiguous file
    raises no error until `check`, since a model can learn from the images all the same.
    """

    def __init__(self, tree: Tree | None = None, chosen: str = AUTO) -> None:
        self.chosen = ",".join(layout_names(chosen))
        # In the end this has only the images to judge, and the unclaimed files.
        self.tree = tree or Tree(Path(), [], ())
        self.layouts: list[Layout] = []
        self._errors: list[RKMError] = []
        self._outside = ""
        if tree and self.chosen != FOLDERS:
            self._recognise(tree)
            self._outside = _annotations_outside(tree.root)
        self.files: dict[str, list[str]] = defaultdict(list)  # each image's own
        for layout in self.layouts:
            for image, files in layout.files.items():
                self.files[image] += files
        self.files = dict(self.files)
        self.claimed = set().union(*(layout.claimed() for layout in self.layouts))
        self.shared_files = {x for each in self.layouts for x in (*each.documents, *each.settings)}
        self.labels = {k: label for layout in self.layouts for k, label in layout.labels.items()}
        self.image_folders = set().union(*(layout.image_folders for layout in self.layouts))
        self.has_drawings = any(x.HAS_BOXES or isinstance(x, Masks) for x in self.layouts)
        # Lists say nothing of one image that could be wrong, unless they put it in two splits.
        self._in_two_splits: dict[str, str] = {}
        self.splits = self._splits()  # each image's, where the layout gives it
        self.can_be_checked = bool(self.splits) or any(each.EXPECTED for each in self.layouts)

    def __bool__(self) -> bool:
        return bool(self.layouts)

    def check(self) -> None:
        """Raise the error of the first file that is broken or can be read in two ways."""
        if self._errors:
            raise RKMError(
                f"{self._errors[0]} To take the set for bare images, give "
                f"{setting('layout', FOLDERS)}."
            )

    def read(self, image: str, size: Size) -> Annotation:
        """Return what is recorded of an image of this upright size, and what is wrong with that."""
        annotation = Annotation(self.tree.root / image, size)
        for layout in self.layouts:
            if layout.lacks(image, NEARLY_ALL if self.has_any(image) else MOST):
                annotation.add_fault(MISSING, f"it has no {layout.EXPECTED}")
            layout.read(image, annotation)
        if image in self._in_two_splits:
            annotation.add_fault(TWO_SPLITS, self._in_two_splits[image])
        return annotation

    def has_any(self, image: str) -> bool:
        """Return whether the image has a file or an entry that is more than its name in a list."""
        return any(image in layout.annotated for layout in self.layouts if layout.EXPECTED)

    def object_classes(self, image: str) -> list[str]:
        """Return the different classes of the image's objects."""
        annotation = Annotation(self.tree.root / image, (1, 1))
        for layout in self.layouts:
            if layout.HAS_BOXES:
                layout.read(image, annotation)
        return sorted({shape.label for shape in annotation.shapes})

    def folders(self, names: Iterable[str]) -> Folders:
        """Return the classes and splits of these images, by their folders and by the layouts."""
        return Folders(names, self.splits, self.image_folders)

    def unlabelled(self, folders: Folders, labels: Mapping[str, str]) -> set[str]:
        """Return those of these images, given with their classes, that a new split must set apart.

        A test set without its labels would be taken for images that show no object.
        """
        layouts = [layout for layout in self.layouts if layout.EXPECTED]
        layouts = [layout for layout in layouts if layout.HAS_BOXES] or layouts
        covered = set().union(*(layout.covered_folders for layout in layouts))
        labelled = {image for image in labels if dirname(image) in covered}
        splits = set(map(folders.split_of, labelled)) - {""}
        labelled.update(image for image in labels if folders.split_of(image) in splits)
        if not any(layout.HAS_BOXES for layout in layouts):
            labelled.update(image for image, label in labels.items() if label)
        labelled = labelled or set(labels)
        if self._has_listed_splits:
            labelled &= self.splits.keys()  # Whoever made the lists has left the others out.
        return labels.keys() - labelled

    def placement(self, folders: Folders, splits: Mapping[str, str], is_list: bool) -> Placement:
        """Return the start of an export's placement, in which the images get these new splits."""
        placement = Placement(splits=dict(splits), is_list=is_list)
        if not (splits and self.layouts):
            return placement
        old = {image: folders.folder_split_of(image) for image in splits}
        placement.words = own_words([*sorted(self.shared_files), *sorted(set(old.values()))])
        if not (is_list or self._is_split_by_lists(folders)):
            placement.old_splits = {image: role_of(split) for image, split in old.items()}
            documents = (name for layout in self.layouts for name in layout.documents)
            own = (name for image in splits for name in self.files.get(image, ()))
            placement.home = commonpath(list(set(map(dirname, (*splits, *documents, *own)))))
        return placement

    def export(self, placement: Placement) -> dict[str, bytes]:
        """Return the content of each file that an export cannot just copy, by its new name."""
        contents: dict[str, bytes] = {}
        for layout in reversed(self.layouts):
            contents |= layout.export(placement)
        return contents

    @cached_property
    def without_image(self) -> list[str]:
        """The files and entries whose images the set lacks."""
        found = []
        for layout in self.layouts:
            found += [*layout.orphans, *layout.unmatched]
            for document, images in layout.documents.items():
                found += [f"entry {at} of {document}" for at, x in enumerate(images, 1) if not x]
        return found

    def describe(self) -> str:
        """Return some lines on what was recognised, which is nothing for bare images."""
        if not self.layouts:
            return self._outside
        lines = [f"Recognised {_joined(list(map(_title, self.layouts)))}."]
        for layout in self.layouts:
            count = len(self.tree.images) - len(layout.annotated)
            if count and layout.EXPECTED:
                example = next(x for x in self.tree.images if x not in layout.annotated)
                verb = "has" if count == 1 else "have"
                lines.append(
                    f"{plural(count, 'image')} {verb} no {layout.EXPECTED}, such as {example!r}."
                )
            lines += layout.notes
        if self.without_image:
            count = len(self.without_image)
            lines.append(
                f"{plural(count, 'annotation')} {'has' if count == 1 else 'have'} no image, such "
                f"as {self.without_image[0]!r}."
            )
        if self.splits:
            counts = Counter(self.splits.values())
            lines.append(
                f"Its splits are {', '.join(f'{x} {n:,}' for x, n in counts.most_common())}."
            )
        return "\n  ".join(lines)

    def as_json(self) -> dict[str, object] | None:
        """Return what `describe` says for a program, or None for bare images."""
        names = [name for name, kind in LAYOUTS.items() if kind in map(type, self.layouts)]
        return {"names": names, "without_image": len(self.without_image)} if names else None

    @cached_property
    def _has_listed_splits(self) -> bool:
        """Whether the layouts divide the set. A `test_failures.txt` of a few images does not."""
        return self.tree.share_of_their_folders(self.splits) > MOST

    def _is_split_by_lists(self, folders: Folders) -> bool:
        """Return whether the splits are given by lists, and not by the images' folders."""
        if self._has_listed_splits:
            listed = {image: role_of(split) for image, split in self.splits.items()}
            by_folder = {image: role_of(folders.folder_split_of(image)) for image in listed}
            return any(
                by_folder[x] == "" or listed[x] not in (by_folder[x], TRAINVAL) for x in listed
            )
        images = (image for x in self.layouts if x.splits_by_lists for image in x.annotated)
        return any(not folders.folder_split_of(image) for image in images)

    def _recognise(self, tree: Tree) -> None:
        names = self.chosen.split(",")
        for name, kind in LAYOUTS.items():
            if not (AUTO in names or name in names or kind in ALWAYS_READ):
                continue
            try:
                layout = kind(tree, name in names)
            except RKMError as error:
                self._errors.append(error)
                continue
            if layout:
                self.layouts.append(layout)
                tree = tree.without(layout.claimed())
                if layout.EXPECTED and name not in names:
                    self._errors += _files_of_two_folders(layout, name)
            elif name in names:
                raise RKMError(
                    f"{setting('layout', name)}: {tree.root} holds no {kind.TITLE} for its images. "
                    "Give the folder that holds both, or name another layout."
                )
        self.tree = tree

    def _splits(self) -> dict[str, str]:
        """Return each image's split. Lists yield to the other layouts, which must agree."""
        splits: dict[str, str] = {}
        origins: dict[str, Layout] = {}
        for layout in self.layouts:
            for image, split in (self._splits_by_names(layout) | layout.splits).items():
                first = origins.setdefault(image, layout)
                roles = {role_of(splits.setdefault(image, split)), role_of(split)} - {TRAINVAL}
                if len(roles) > 1 and not isinstance(layout, Lists):
                    self._errors.append(
                        RKMError(
                            f"The layout is ambiguous: {image!r} is in {splits[image]} by "
                            f"{first.TITLE}, and in {split} by {layout.TITLE}. Choose one with "
                            f"{parameter('layout')}."
                        )
                    )
                    return splits
        return splits

    def _splits_by_names(self, layout: Layout) -> dict[str, str]:
        """Return the splits that the names of documents give, such as `instances_val.json`.

        The plainest name decides: `Main/train.txt` before `Main/cat_val.txt` or `Layout/val.txt`.
        """
        named = [name for name in layout.documents if role_in(name)]
        named.sort(key=lambda x: (role_in(x) == TRAINVAL, "Main/" not in x, len(_family(x))))
        first_documents: dict[str, str] = {}
        for document in named:
            images = set(filter(None, layout.documents[document]))
            others = {
                image: first_documents.setdefault(image, document) for image in sorted(images)
            }
            shared = {
                image: f"{other} and {document}"
                for image, other in others.items()
                if other != document and _family(other) == _family(document)
            }
            # Some sets list all their validation images as test images too, and mean it.
            if role_in(document) != TRAINVAL and 2 * len(shared) <= len(images):
                self._in_two_splits |= shared
        return {image: role_in(document) for image, document in first_documents.items()}


def layout_names(given: object) -> list[str]:
    """Return the layouts that a text such as "yolo" or "voc,masks" names, in a fixed order."""
    names = set(str(given).lower().replace(",", " ").split())
    if names in ({AUTO}, {FOLDERS}):
        return [*names]
    if not names or not names <= LAYOUTS.keys():
        raise RKMError(
            f"{setting('layout', given)} is not valid. Give {AUTO}, {FOLDERS}, or some of "
            f"{', '.join(LAYOUTS)}."
        )
    return [name for name in LAYOUTS if name in names]


def _annotations_outside(root: Path) -> str:
    """Return a sentence if the folder is only the `images/` or `images/train/` of a set."""
    folder = root.absolute()
    for up, container in {"..": folder, "../..": folder.parent}.items():
        for name in SIBLINGS if CONTAINER.fullmatch(container.name) else ():
            if os.path.isdir(container.with_name(name)):  # noqa: PTH112, since it never raises
                return (
                    f"The annotations in {up}/{name} lie outside these images' folder. To check "
                    "and export them too, give the folder that holds both."
                )
    return ""


def _family(document: str) -> str:
    """Return what the documents share that differ only in their split."""
    return with_split_word(document, "*")


def _files_of_two_folders(layout: Layout, name: str) -> Iterator[RKMError]:
    """Yield an error if one annotation file fits images in several folders."""
    owners: dict[str, str] = {}
    for image, files in layout.files.items() if not layout.documents else ():
        for file in files:
            other = owners.setdefault(file, image)
            if dirname(other) != dirname(image):
                yield RKMError(
                    f"The layout is ambiguous: {layout.tree.root / file} fits both {other!r} and "
                    f"{image!r}. Put it in a subfolder named as its image's is, or give "
                    f"{setting('layout', name)} if it belongs to both."
                )
                return


def _title(layout: Layout) -> str:
    """Return a layout's name with its files, as in "YOLO (data.yaml; 106 files in labels)"."""
    own = {file for files in layout.files.values() for file in files}
    parts = [_first_two([*layout.settings, *layout.documents])]
    if own:
        folders = sorted({dirname(file) or "." for file in own})
        parts.append(f"{plural(len(own), 'file')} in {_first_two(folders)}")
    return f"{layout.TITLE} ({'; '.join(filter(None, parts))})"


def _first_two(names: Sequence[str]) -> str:
    return ", ".join([*names[:2], *["…"] * (len(names) > 2)])


def _joined(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]
