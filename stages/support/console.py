"""Printing that no character can stop."""

import io
import sys


def escape_unprintable() -> None:
    """Print an escape for what the output's encoding lacks, as in a redirection on Windows."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
