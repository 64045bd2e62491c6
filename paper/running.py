"""Carrying out the runs, several at a time, each as a `dvc exp run` in a clone of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from paper.clones import Project
from paper.plan import MAIN, PLANE, SCHEME, Run
from paper.records import EXCERPT, LOG, REFERENCE_LOG, Record
from rkm.utils.errors import RKMError
from stages.support import files

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
PATH_VARIABLES = ("PYTHONPATH", "RKM_DATA", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME")
INTERRUPTED = "Interrupted."


class Task(NamedTuple):
    work: Callable[[], None]
    after: str | None  # the name of the task whose stages this one reuses, and so waits for


class Runner:
    """Carries out the runs of these records, `jobs` at a time, and fills the records in."""

    def __init__(self, project: Project, records: list[Record], jobs: int) -> None:
        self.project = project
        self.records = records
        self.jobs = min(jobs, len(records))
        self.launcher = Launcher(environment(project.root, self.jobs))
        self.started = time.monotonic()

    def run(self) -> None:
        """Return when all have ended, or on Ctrl-C. The records of unfinished runs then say so."""
        waiting = self._tasks()
        running: dict[Future[None], str] = {}
        with ThreadPoolExecutor(self.jobs) as pool:
            try:
                while waiting or running:
                    unfinished = {*waiting, *running.values()}
                    ready = [name for name in waiting if waiting[name].after not in unfinished]
                    for name in ready[: self.jobs - len(running)]:
                        running[pool.submit(waiting.pop(name).work)] = name
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        del running[future]
                        future.result()
            except KeyboardInterrupt:
                self._say("Interrupted. Run the same command again to go on.")
            finally:
                self.launcher.stop()

    def _tasks(self) -> dict[str, Task]:
        tasks: dict[str, Task] = {}
        runs = [record.run for record in self.records]
        starting_together = Counter(run.dataset for run in runs if run.variant != SCHEME)
        # Runs that start together would each fetch their data set and take its features.
        for record in self.records:
            run = record.run
            if run.variant == MAIN and self.jobs > 1 and starting_together[run.dataset] > 1:
                tasks.setdefault(run.dataset, Task(partial(self._prepare, record), None))
        # A run reuses stages of the first run with its setting, or else of the first with its seed.
        firsts: dict[tuple[object, ...], str] = {}
        for record in self.records:
            run, after = record.run, record.run.dataset
            if run.variant != PLANE:
                for shared in ((run.dataset, run.seed), (run.dataset, run.seed, run.setting)):
                    first = firsts.setdefault(shared, run.label)
                    after = after if first == run.label else first
            tasks[run.label] = Task(partial(self._carry_out, record), after)
        return tasks

    def _prepare(self, record: Record) -> None:
        """Run only the stages that all the runs on this data set share."""
        name = record.run.dataset
        try:
            with self.project.clone() as clone:
                self._launch(clone, record.run, name, record.folder / REFERENCE_LOG, "reference")
        except (RKMError, OSError) as error:
            self._say(f"{name}: left to its runs, after {error}")

    def _carry_out(self, record: Record) -> None:
        run = record.run
        try:
            with self.project.clone() as clone:
                self._launch(clone, run, run.label, record.folder / LOG)
                self.project.fetch(clone, run.experiment)
                record.summary = json.loads((clone / files.SUMMARY).read_bytes())
                with np.load(clone / files.EXCERPT) as excerpt:
                    record.hardware = f"{excerpt['device']}, {processors()} processors"
                if run.variant != SCHEME and run.seed == self.records[0].run.seed:
                    shutil.copyfile(clone / files.EXCERPT, record.folder / EXCERPT)
            record.error = None
        except (RKMError, OSError) as error:
            record.error = str(error)
        record.save()
        if record.error:
            self._say(f"{run.label}: FAILED. {record.error}")
        else:
            done = sum(not other.error for other in self.records)
            self._say(f"{run.label}: done, {done} of {len(self.records)}")

    def _launch(self, clone: Path, run: Run, name: str, log: Path, *targets: str) -> None:
        changes = [f"--set-param={override}" for override in run.overrides]
        arguments = [*targets, f"--name={run.experiment}", *changes]
        self.launcher.run(clone, arguments, log, lambda stage: self._say(f"{name}: {stage}"))

    def _say(self, message: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        # The line and its end are written together, so that two threads' lines do not mix.
        print(f"[{minutes}:{seconds:02}] {message}\n", end="", flush=True)


class Launcher:
    """Runs experiments from any thread, until `stop` ends them all."""

    def __init__(self, variables: dict[str, str]) -> None:
        self.variables = variables
        self.stopped = False
        self._processes: list[subprocess.Popen[str]] = []
        self._lock = threading.Lock()

    def run(
        self, clone: Path, arguments: Sequence[str], log: Path, on_stage: Callable[[str], None]
    ) -> None:
        """Run `dvc exp run` in the clone. If it fails, raise an error that gives the cause."""
        with self._lock:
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
                started = re.match(r"Running stage '(.+)':", line)
                if started:
                    on_stage(started[1])
        if process.returncode:
            raise RKMError(INTERRUPTED if self.stopped else cause(log.read_text(encoding="utf-8")))

    def stop(self) -> None:
        """Kill the runs. That loses little, since training resumes and all writes are atomic."""
        with self._lock:
            self.stopped = True
            for process in self._processes:
                with suppress(psutil.NoSuchProcess):
                    if process.poll() is None:
                        _kill_tree(psutil.Process(process.pid))


def _kill_tree(parent: psutil.Process) -> None:
    parent.suspend()  # Otherwise it could start another stage meanwhile.
    for process in [*parent.children(recursive=True), parent]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def environment(root: Path, jobs: int) -> dict[str, str]:
    """Return the variables for a run in a clone.

    They select this Python, make paths hold from any folder, and share the processors among jobs.
    """
    values = dict(os.environ, RKM_ROOT=str(root), PYTHONUNBUFFERED="1", PYTHONIOENCODING="utf-8")
    values["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{values.get('PATH', '')}"
    values.setdefault("TQDM_MININTERVAL", "10")
    for name in filter(values.get, PATH_VARIABLES):
        paths = (Path(part).expanduser() for part in values[name].split(os.pathsep) if part)
        values[name] = os.pathsep.join(str(path.absolute()) for path in paths)
    if jobs > 1:
        share = max(1, processors() // jobs)
        for name in THREAD_VARIABLES:
            limit = values.get(name, "")
            values[name] = str(min(share, int(limit)) if limit.isdigit() else share)
    return values


def cause(log: str) -> str:
    """Return the failed stage's own error, or else the last thing it printed, or else DVC's."""
    before, _, after = log.rpartition("ERROR: ")
    message = after.strip().partition("\n")[0] if before else log.strip().rpartition("\n")[2]
    failed = re.match(r"failed to reproduce '(.+?)': failed to run: .*, (exited with .+)", message)
    if not failed:
        return message or "DVC ended without a word; it may have been killed."
    stage, ending = failed.groups()
    section = before.rpartition(f"Running stage '{stage}':\n")[2]
    printed = section.partition("\n")[2].strip()  # The first line is the command.
    own_error = re.search(r"^error: (.*)", printed, re.MULTILINE | re.DOTALL)
    if own_error:
        return f"{stage}: {' '.join(own_error[1].split())}"
    raised = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", printed, re.MULTILINE)
    lines = raised or printed.splitlines() or [""]
    return f"{stage} {ending}. {lines[-1]}".strip()
