"""All the cells of a plan, several at a time, each after the run whose stages it reuses."""

import json
import shutil
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import numpy as np

from paper import records
from paper.clones import Project
from paper.experiment import Launcher, environment, processors
from paper.plan import MAIN, SCHEME, Cell
from paper.records import Record
from rkm.utils.errors import RKMError
from stages.support import files

Task = tuple[Callable[[], None], str | None]  # the work, and the task that it waits for


class Runner:
    def __init__(self, project: Project, table: list[Record], jobs: int) -> None:
        self.project, self.table, self.jobs = project, table, min(jobs, len(table))
        self.launcher = Launcher(environment(project.root, self.jobs))
        self.started = time.monotonic()

    def run(self) -> None:
        """Fill in the records. After Ctrl-C, those of unfinished runs still say so."""
        waiting = self._tasks()
        running: dict[Future[None], str] = {}
        with ThreadPoolExecutor(self.jobs) as pool:
            try:
                while waiting or running:
                    unfinished = {*waiting, *running.values()}
                    ready = [name for name, task in waiting.items() if task[1] not in unfinished]
                    for name in ready[: self.jobs - len(running)]:
                        running[pool.submit(waiting.pop(name)[0])] = name
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        del running[future]
                        future.result()
            except KeyboardInterrupt:
                self._say("Interrupted. Run the same command again to go on.")
            finally:
                self.launcher.stop()

    def _tasks(self) -> dict[str, Task]:
        tasks: dict[str, Task] = {}
        counts = Counter(r.cell.dataset for r in self.table if r.cell.variant != SCHEME)
        mains = {(r.cell.dataset, r.cell.seed): r for r in self.table if r.cell.variant == MAIN}
        # Runs that start together would each fetch their data set and take its features.
        for (dataset, _), record in mains.items():
            if self.jobs > 1 and counts[dataset] > 1:
                tasks.setdefault(dataset, (partial(self._prepare, record), None))
        for record in self.table:
            cell = record.cell
            sibling = mains[cell.dataset, cell.seed].cell.label
            after = sibling if cell.variant == SCHEME else cell.dataset
            tasks[cell.label] = partial(self._run_cell, record), after
        return tasks

    def _prepare(self, record: Record) -> None:
        name, log = record.cell.dataset, record.folder / records.REFERENCE_LOG
        try:
            with self.project.clone() as clone:
                self._launch(clone, record.cell, name, log, "reference")
        except (RKMError, OSError) as error:
            self._say(f"{name}: left to its runs, after {error}")

    def _run_cell(self, record: Record) -> None:
        cell = record.cell
        try:
            with self.project.clone() as clone:
                self._launch(clone, cell, cell.label, record.folder / records.LOG)
                self.project.fetch(clone, cell.experiment)
                record.summary = json.loads((clone / files.SUMMARY).read_bytes())
                with np.load(clone / files.EXCERPT) as excerpt:
                    record.hardware = f"{excerpt['device']}, {processors()} processors"
                if cell.variant != SCHEME and cell.seed == self.table[0].cell.seed:
                    shutil.copyfile(clone / files.EXCERPT, record.folder / records.EXCERPT)
            record.error = None
        except (RKMError, OSError) as error:
            record.error = str(error)
        record.save()
        done = f"done, {sum(not other.error for other in self.table)} of {len(self.table)}"
        self._say(f"{cell.label}: {f'FAILED. {record.error}' if record.error else done}")

    def _launch(self, clone: Path, cell: Cell, name: str, log: Path, *targets: str) -> None:
        changes = [f"--set-param={override}" for override in cell.overrides]
        arguments = [*targets, f"--name={cell.experiment}", *changes]
        self.launcher.run(clone, arguments, log, lambda stage: self._say(f"{name}: {stage}"))

    def _say(self, message: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        print(f"[{minutes}:{seconds:02}] {message}\n", end="", flush=True)
