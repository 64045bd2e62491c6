"""Run the experiments, then write the tables and the figures."""

import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from paper.clones import Project
from paper.outputs import check_tables, write_outputs
from paper.plan import parse_options, plan
from paper.records import load_records, start_records
from paper.results import RESULTS, load_table
from paper.running import Runner
from rkm.utils.errors import RKMError
from stages.support.runner import prepare_process


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse_options(arguments)
    try:
        prepare_process()
        check_tables(options.output)
        if options.keep:
            load_table(options.output)  # A missing table should cost no training.
        if not options.redraw:
            run_experiments(options)
        records = load_records(options.output / "runs")
        if not (records or (options.output / RESULTS).exists()):
            raise RKMError(
                f"{options.output} holds no runs and no table. "
                "Check --output, or run without --redraw."
            )
        keep = options.keep or not records  # A clone has the table, but not its runs.
        write_outputs(records, options.output, not options.no_figures, keep, options.metrics)
    except (RKMError, OSError) as error:
        sys.exit(f"error: {error}")
    failed = [f"  {record.run.label}: {record.error}" for record in records if record.error]
    if failed:
        count = f"{len(failed)} of {len(records)} runs failed; see {options.output}/runs/*/log.txt"
        sys.exit("\n".join([f"error: {count}", *failed, "Run the command again to go on."]))


def run_experiments(options: Namespace) -> None:
    scheme, figures = not options.no_scheme, not options.no_figures
    runs = plan(
        options.datasets,
        options.seeds,
        options.overrides,
        scheme,
        figures,
        options.label,
        options.compare,
        options.name,
    )
    project = Project(Path.cwd())
    code = f"commit {project.commit[:7]}"
    if project.uncommitted:
        code += " with uncommitted changes"
        warning = "Warning: uncommitted changes. The runs see edits, but no untracked (??) files."
        print(warning, *project.uncommitted, sep="\n  ", flush=True)
    with project.claimed():
        records = start_records(options.output / "runs", runs, code)
        Runner(project, records, options.jobs).run()


def interrupt(*_: object) -> None:
    """End the runs and write the table, as Ctrl-C does."""
    # The command `timeout` signals twice, and the second signal must not stop the writing.
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, interrupt)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the same command again to go on.")
