"""The file from which a killed training stage resumes."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rkm.training.resuming import job_key


@contextmanager
def resume_file(settings: object, inputs: list[Path]) -> Iterator[Path]:
    """A path that only this job, with these settings, inputs and code, will find again.

    It is locked while in use and deleted on success. DVC_ROOT is the user's own workspace even
    under `dvc exp run --temp`, so those runs resume too. RKM_ROOT names it for a run in a clone.
    """
    code = (
        Path(source)
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in ("rkm", "stages", "__main__")
        and (source := getattr(module, "__file__", None))
    )
    key = job_key(settings, map(Path.read_bytes, inputs), code)
    folder = Path(os.getenv("RKM_ROOT") or os.getenv("DVC_ROOT", "."), ".checkpoints")
    folder.mkdir(exist_ok=True)
    path = folder / f"{key}.resume"
    lock = FileLock(path.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        # Killing DVC alone leaves its stage running.
        print("Another process is running this same training. Waiting for it to end.", flush=True)
        lock.acquire()
    try:
        yield path
        path.unlink(missing_ok=True)
    finally:
        lock.release()
