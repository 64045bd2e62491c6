"""Files in no known format that mirror the images by name, such as KITTI's `label_2/`."""

from functools import cached_property
from posixpath import dirname

from rkm.io.layouts.base import Layout


class OtherFiles(Layout):
    """They go with their images, and are never read."""

    TITLE = "other files named after the images"

    def find(self, is_chosen: bool) -> None:
        for group in self.tree.counterparts(self.tree.others, loosely=True):
            if group.folder and len(group.images) > 1 and group.are_mostly_matched():
                self.add_files(group)

    @cached_property
    def covered_folders(self) -> set[str]:
        """The folders with the most files for an image. A test set lacks those with the labels."""
        most = max(map(len, self.files.values()))
        return {dirname(image) for image, files in self.files.items() if len(files) == most}
