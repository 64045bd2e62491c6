"""What a writer leaves behind when it is killed."""

import subprocess
import sys
from pathlib import Path

KILLED = """
import os, pathlib, sys
from rkm.utils.atomic import atomic_path
with atomic_path(pathlib.Path(sys.argv[1])) as scratch:
    scratch.write_bytes(b"half")
    print(scratch.parent.name, flush=True)
    os._exit(0)
"""


def left_by_a_kill(path):
    """The scratch folder of a process that ended halfway through writing `path`."""
    command = [sys.executable, "-c", KILLED, path.absolute()]
    name = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    return path.parent / name.strip()
