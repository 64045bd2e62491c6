"""The splits that a set's layouts give, and how a new split replaces them."""

from collections.abc import Mapping, Sequence
from posixpath import commonpath, dirname

from rkm.io.labels import Folders
from rkm.io.layouts.base import Layout
from rkm.io.layouts.lists import Lists
from rkm.io.layouts.placement import Placement, own_words
from rkm.io.layouts.tree import Tree
from rkm.io.layouts.words import TRAINVAL, family_of, role_in, role_of
from rkm.utils.errors import RKMError, parameter
from rkm.utils.progress import plural


class Splits:
    """Each image's split by the layouts. Lists yield to the other layouts, which must agree."""

    def __init__(self, layouts: Sequence[Layout], tree: Tree) -> None:
        self.by_image: dict[str, str] = {}
        self.in_two: dict[str, str] = {}  # the two lists of each image that is in both by mistake
        self.notes: list[str] = []
        self.errors: list[RKMError] = []
        self._layouts = layouts
        origins: dict[str, Layout] = {}
        for layout in layouts:
            for image, split in (self._by_documents(layout) | layout.splits).items():
                first, known = (
                    origins.setdefault(image, layout),
                    self.by_image.setdefault(image, split),
                )
                agree = len({role_of(known), role_of(split)} - {TRAINVAL}) < 2
                if not (agree or self.errors or isinstance(layout, Lists)):
                    self.errors.append(
                        RKMError(
                            f"The layout is ambiguous: {image!r} is in {known} by {first.TITLE}, "
                            f"and in {split} by {layout.TITLE}. Choose one with "
                            f"{parameter('layout')}."
                        )
                    )
        # A `test_failures.txt` of a few images does not divide the set.
        self._divide_the_set = tree.share_of_their_folders(self.by_image) > 1 / 2

    def unlabelled(self, folders: Folders, labels: Mapping[str, str]) -> set[str]:
        """Return those of these images, given with their classes, that a new split must set apart.

        A test set without its labels would be taken for images that show no object.
        """
        layouts = [layout for layout in self._layouts if layout.EXPECTED or layout.files]
        layouts = [layout for layout in layouts if layout.HAS_BOXES] or layouts
        covered = set().union(*(layout.covered_folders for layout in layouts))
        labelled = {image for image in labels if dirname(image) in covered}
        splits = set(map(folders.split_of, labelled)) - {""}
        labelled.update(image for image in labels if folders.split_of(image) in splits)
        has_classes = len(set(labels.values()) - {""}) > 1
        if has_classes and not any(layout.HAS_BOXES for layout in layouts):
            labelled.update(image for image, label in labels.items() if label)
        labelled = labelled or set(labels)
        labelled = labelled.difference(*(x.unlabelled for x in self._layouts)) or labelled
        if self._divide_the_set:
            labelled &= self.by_image.keys()  # Whoever made the lists has left the others out.
        return labels.keys() - labelled

    def placement(self, folders: Folders, splits: Mapping[str, str], is_list: bool) -> Placement:
        """Return the start of an export's placement, in which the images get these new splits."""
        placement = Placement(splits=dict(splits), is_list=is_list)
        if not (splits and self._layouts):
            return placement
        old = {image: folders.folder_split_of(image) for image in splits}
        documents = sorted(name for layout in self._layouts for name in layout.documents)
        placement.words = own_words([*documents, *sorted(set(old.values()))])
        if not (is_list or self._are_by_lists(folders)):
            placement.old_splits = {image: role_of(split) for image, split in old.items()}
            own = (
                x
                for layout in self._layouts
                for image in splits
                for x in layout.files.get(image, ())
            )
            placement.home = commonpath(list(set(map(dirname, (*splits, *documents, *own)))))
            if placement.home in set(
                map(dirname, splits)
            ):  # That may be a class, such as `10_dog`.
                placement.home = dirname(placement.home)
        return placement

    def _are_by_lists(self, folders: Folders) -> bool:
        """Return whether the splits are given by lists, and not by the images' folders."""
        if self._divide_the_set:
            listed = {image: role_of(split) for image, split in self.by_image.items()}
            by_folder = {image: role_of(folders.folder_split_of(image)) for image in listed}
            return any(
                by_folder[x] == "" or listed[x] not in (by_folder[x], TRAINVAL) for x in listed
            )
        images = (image for x in self._layouts if x.splits_by_lists for image in x.annotated)
        return any(not folders.folder_split_of(image) for image in images)

    def _by_documents(self, layout: Layout) -> dict[str, str]:
        """Return the splits that the names of documents give, such as `instances_val.json`.

        The plainest name decides: `Main/train.txt` before `Main/cat_val.txt` or `Layout/val.txt`.
        """
        named = [name for name in layout.documents if role_in(name)]
        named.sort(key=lambda x: (role_in(x) == TRAINVAL, "Main/" not in x, len(family_of(x))))
        first_documents: dict[str, str] = {}
        for document in named:
            images = set(filter(None, layout.documents[document]))
            shared = {}
            for image in sorted(images):
                first = first_documents.setdefault(image, document)
                if first != document and family_of(first) == family_of(document):
                    shared[image] = f"{first} and {document}"
            if role_in(document) == TRAINVAL:
                continue
            # Some sets list all their validation images as test images too, and mean it.
            if 2 * len(shared) <= len(images):
                self.in_two |= shared
            else:
                count = plural(len(shared), "image")
                self.notes.append(
                    f"{min(shared.values())} share {count}, and so are not independent."
                )
        return {image: role_in(document) for image, document in first_documents.items()}
