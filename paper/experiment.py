"""One `dvc exp run` in a clone: its environment, its log and the cause if it fails."""

import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from rkm.utils.errors import RKMError

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
PATH_VARIABLES = ("PYTHONPATH", "RKM_DATA", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME")
INTERRUPTED = "Interrupted."


def processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def environment(root: Path, jobs: int) -> dict[str, str]:
    """This Python, paths that hold from any folder, and each job's share of the processors."""
    values = dict(os.environ, RKM_ROOT=str(root), PYTHONUNBUFFERED="1", PYTHONIOENCODING="utf-8")
    values["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{values.get('PATH', '')}"
    values.setdefault("TQDM_MININTERVAL", "10")
    for name in filter(values.get, PATH_VARIABLES):
        paths = (Path(part).expanduser() for part in values[name].split(os.pathsep) if part)
        values[name] = os.pathsep.join(str(path.absolute()) for path in paths)
    share = max(1, processors() // jobs)
    for name in THREAD_VARIABLES if jobs > 1 else ():
        limit = values.get(name, "")
        values[name] = str(min(share, int(limit)) if limit.isdigit() else share)
    return values


class Launcher:
    """Runs experiments from any thread, until `stop` ends them all."""

    def __init__(self, variables: dict[str, str]) -> None:
        self.variables = variables
        self.stopped = False
        self._processes: list[subprocess.Popen[str]] = []
        self._turn = threading.Lock()

    def run(
        self, clone: Path, arguments: Sequence[str], log: Path, on_stage: Callable[[str], None]
    ) -> None:
        with self._turn:
            if self.stopped:
                raise RKMError(INTERRUPTED)
            process = subprocess.Popen(
                [sys.executable, "-m", "dvc", "exp", "run", *arguments],
                cwd=clone,
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            )
            self._processes.append(process)
        with process, log.open("w", buffering=1, encoding="utf-8") as file:
            for line in process.stdout or ():
                file.write(line)
                if started := re.match(r"Running stage '(.+)':", line):
                    on_stage(started[1])
        if process.returncode:
            raise RKMError(INTERRUPTED if self.stopped else cause(log.read_text(encoding="utf-8")))

    def stop(self) -> None:
        """Training resumes from a recent epoch, and all outputs are written atomically."""
        with self._turn:
            self.stopped = True
            for process in self._processes:
                with suppress(psutil.NoSuchProcess):
                    if process.poll() is None:
                        _kill_tree(psutil.Process(process.pid))


def cause(log: str) -> str:
    """The failed stage's own error, else the last thing that it said, else DVC's error."""
    before, _, verdict = log.rpartition("ERROR: ")
    verdict = verdict.strip().partition("\n")[0] if before else log.strip().rpartition("\n")[2]
    failed = re.match(r"failed to reproduce '(.+?)': failed to run: .*, (exited with .+)", verdict)
    if not failed:
        return verdict or "DVC ended without a word; it may have been killed."
    said = before.rpartition(f"Running stage '{failed[1]}':\n")[2].partition("\n")[2].strip()
    if own := re.search(r"^error: (.*)", said, re.MULTILINE | re.DOTALL):
        return f"{failed[1]}: {' '.join(own[1].split())}"
    raised = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", said, re.MULTILINE)
    return f"{failed[1]} {failed[2]}. {(raised or said.splitlines() or [''])[-1]}".strip()


def _kill_tree(parent: psutil.Process) -> None:
    parent.suspend()  # or it could start another stage meanwhile
    for process in [*parent.children(recursive=True), parent]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
