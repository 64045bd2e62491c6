"""Hugging Face's `imagefolder`: a `metadata.jsonl` or `metadata.csv` with a row for each image.

`file_name` is the image's path from that file's folder. A column such as `mask_file_name` names a
further file of the same row.
"""

from posixpath import basename, dirname

from rkm.io.layouts.lists import RecordLayout
from rkm.io.layouts.records import RecordFile, open_records
from rkm.io.layouts.references import Finder

NAMES = ("metadata.jsonl", "metadata.csv")
FILE_NAME = "file_name"


class Metadata(RecordLayout):
    TITLE = "Hugging Face's metadata"
    EXPECTED = "row in the metadata"

    def find(self, is_chosen: bool) -> None:
        self.records = {}
        names = [name for name in self.tree.ending_in(*NAMES) if basename(name).lower() in NAMES]
        if not names:
            return
        images, any_file = Finder(self.tree, self.tree.images), Finder(self.tree, self.tree.files)
        for name in names:
            file = open_records(self.tree, name)
            keys = [key for key in file.headings if key.endswith(FILE_NAME)]
            if not keys:
                continue
            first = FILE_NAME if FILE_NAME in keys else keys[0]
            file.resolve(dict.fromkeys((first, *keys), any_file) | {first: images})
            self.add_records(file)
            self.image_folders.add(dirname(name))
            self._add_labels(file)
        self.add_further_files()

    def _add_labels(self, file: RecordFile) -> None:
        if "label" in file.headings:
            for image, record in zip(file.images, file.records, strict=True):
                label = file.fields(record).get("label")
                if image and isinstance(label, str | int):
                    self.labels[image] = str(label).strip()
