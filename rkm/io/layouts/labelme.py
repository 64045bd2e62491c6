"""The path by which a LabelMe file names its image. Otherwise such a file is just a sidecar."""

import json
import re
from contextlib import suppress
from pathlib import Path

IMAGE_PATH = re.compile(rb'("imagePath"\s*:\s*)("(?:[^"\\]|\\.)*")')


def image_path_in(file: Path) -> str | None:
    """Return the path as it is written, or None for another kind of file."""
    found = IMAGE_PATH.search(file.read_bytes())
    if found:
        with suppress(ValueError):
            return json.loads(found[2].decode(errors="replace"))
    return None


def with_image_path(file: Path, path: str) -> bytes:
    """Return the file's content with this path, and all else as it is."""
    return IMAGE_PATH.sub(lambda found: found[1] + json.dumps(path).encode(), file.read_bytes(), 1)
