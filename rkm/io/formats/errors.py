"""The errors that say why a file gives no pixels."""

import re

from rkm.utils.memory import is_out_of_memory

CONVERT = "convert it to PNG or JPEG"
# With these words Pillow, tifffile and their codecs say that a file is valid but beyond them.
UNSUPPORTED = re.compile(
    r"unsupported|not supported|cannot handle|not available|unknown pixel mode|not a valid \w+$"
    r"|requires the|does not support",
    re.IGNORECASE,
)


class Unreadable(Exception):
    """A file that should be an image but gives no pixels. The message is the cause."""


class NotAnImage(Exception):
    """A file that neither is an image nor is named like one."""


def cause_of(error: Exception) -> str:
    """Put a decoder's failure into plain words. Decoders raise errors of many types."""
    if is_out_of_memory(error):
        return "there is too little memory to decode it; free some, or shrink it"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    words = " ".join(str(error).split()) or type(error).__name__
    if isinstance(error, NotImplementedError) or UNSUPPORTED.search(words):
        return f"this variant of its format is not supported ({words}); {CONVERT}"
    return f"it is damaged ({words})"
