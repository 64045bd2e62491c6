"""A text file for each image, beside it or in a folder that mirrors the images' own."""

from posixpath import dirname

from rkm.io.layouts.base import UNPARSABLE, Annotation, Layout
from rkm.io.layouts.words import SPLITS, words_of

SUFFIXES = (".txt", ".caption", ".cap")
FOLDERS = {"caption", "captions", "text", "texts", "txt", "prompts", "descriptions"}


class Captions(Layout):
    TITLE = "caption files"
    EXPECTED = "caption file"

    def find(self, is_chosen: bool) -> None:
        for group in self.tree.counterparts(self.tree.ending_in(*SUFFIXES)):
            if (
                is_chosen
                or not group.folder
                or FOLDERS.issuperset(set(words_of(group.folder)) - set(SPLITS))
            ):
                # A text beside the images that is named after none may be a licence or a list.
                apart = [name for name in group.orphans if dirname(name) not in self.tree.by_folder]
                self.add_files(group._replace(orphans=apart if group.folder else []))
        # A few texts among many images are notes, which go with their images all the same.
        if not (is_chosen or self.annotated_share > 1 / 2):
            self.files, self.orphans = {}, []

    def read(self, image: str, annotation: Annotation) -> None:
        for name in self.files.get(image, ()):
            try:
                annotation.caption = self.tree.read_text(name, "strict").strip()
            except UnicodeError:
                annotation.add_fault(UNPARSABLE, f"{name} is not text in UTF-8")
            except OSError as error:
                annotation.add_fault(UNPARSABLE, f"{name}: {error.strerror}")
