"""Printing that no character can stop."""

import io
import sys


def escape_unprintable() -> None:
    """Print an escape for what the output's encoding lacks, as in a redirection on Windows."""
    # Importing DVC, or tqdm on Windows, puts colorama's wrappers in front of the real streams.
    for stream in (sys.__stdout__, sys.__stderr__):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
