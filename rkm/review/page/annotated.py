"""What the page shows of an annotated set: each image's boxes and masks, and its caption."""

import io
from collections import Counter
from functools import lru_cache

import numpy as np

from rkm.io.layouts.base import Annotation
from rkm.io.layouts.drawing import overlay
from rkm.review.page.gallery import THUMBNAIL_SIDE, EncodedImage, Gallery, Unavailable

MAX_CAPTION = 2_000  # characters
MAX_CACHED_CAPTIONS = 2_000
MAX_OBJECT_CLASSES = 8


class Annotated:
    """The annotations of a reviewed set by their rows. Several threads may ask at once."""

    def __init__(self, gallery: Gallery) -> None:
        self.gallery = gallery
        self.reviewed = gallery.reviewed
        # Every card is asked for again after each decision.
        self.caption = lru_cache(MAX_CACHED_CAPTIONS)(self._caption)

    def drawing(self, row: int, side: int) -> EncodedImage | None:
        """Return a transparent PNG in the image's proportions, or None if nothing is drawn."""
        annotation = self._read(row)
        if not annotation:
            return None
        width, height = (max(1, round(x * side / max(annotation.size))) for x in annotation.size)
        sheet = overlay(annotation, (width, height))
        if sheet is None:
            return None
        file = io.BytesIO()
        sheet.save(file, "png", compress_level=1)
        return EncodedImage(file.getvalue(), "image/png")

    def details(self, row: int) -> dict[str, str]:
        """Return the row's `caption`, and its `objects` as a text such as "3 cat, 1 dog"."""
        annotation = self._read(row)
        if not annotation:
            return {}
        counts = Counter(shape.label for shape in annotation.shapes)
        named = [f"{count:,} {label}" for label, count in counts.most_common(MAX_OBJECT_CLASSES)]
        more = ", …" * (len(counts) > MAX_OBJECT_CLASSES)
        return {"caption": annotation.caption[:MAX_CAPTION], "objects": ", ".join(named) + more}

    def _caption(self, row: int) -> str:
        return self.details(row).get("caption", "")

    def _read(self, row: int) -> Annotation | None:
        reviewed = self.reviewed
        if not (reviewed.annotations and reviewed.present[row]):
            return None
        size = reviewed.table.sizes[row]
        if not (np.isfinite(size).all() and size.all()) or reviewed.known_fault(row):
            try:
                size = self.gallery.decoded(row, THUMBNAIL_SIDE).size
            except Unavailable:
                return None
        return reviewed.annotations.read(reviewed.names[row], (int(size[0]), int(size[1])))
