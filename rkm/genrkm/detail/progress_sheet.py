"""The sheet of samples that is written while a detail network trains."""

from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.PngImagePlugin import PngInfo

from rkm.io.mosaics import square_mosaic
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError
from rkm.utils.paths import writing

SAMPLES = 36
TITLE = "rkm: samples so far"  # The file carries this, by which a later run may replace it.


def check_replaceable(path: Path) -> None:
    """Refuse a path that holds anything but an earlier sheet."""
    if not path.exists():
        return
    try:
        with Image.open(path, formats=["PNG"]) as image:
            if image.info.get("Title") == TITLE:
                return
    except (UnidentifiedImageError, IsADirectoryError):
        pass
    raise RKMError(
        f"The samples so far would be written to {path}, which holds something else. Move it away."
    )


def write_sheet(path: Path, samples: np.ndarray) -> None:
    """Write uint8 samples as one PNG. A channel beside grey or RGB is left out."""
    check_replaceable(path)
    about = PngInfo()
    about.add_text("Title", TITLE)
    sheet = square_mosaic(samples[..., : 3 if samples.shape[3] >= 3 else 1])
    with writing(path), atomic_path(path) as scratch:
        Image.fromarray(sheet).save(scratch, "PNG", pnginfo=about)
