"""Files in no known format that mirror the images by name, such as KITTI's `label_2/`."""

from rkm.io.layouts.base import Layout


class OtherFiles(Layout):
    """They go with their images, and are never read."""

    TITLE = "other files named after the images"

    def find(self, is_chosen: bool) -> None:
        for group in self.tree.counterparts(self.tree.others):
            if group.folder and len(group.images) > 1 and group.are_mostly_matched():
                self.add_files(group)
