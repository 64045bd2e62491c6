"""Run the experiments, then write the tables and the figures."""

import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from paper import archive
from paper.clones import Project
from paper.figures import draw_figures, figure_links
from paper.options import parse_options
from paper.outputs import PAGE, check_tables, own_figures
from paper.plan import plan
from paper.records import Record, load_records, start_records
from paper.results import gather
from paper.running import Runner
from paper.tables import as_markdown
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError
from stages.support.console import escape_unprintable


def main(arguments: Sequence[str] | None = None) -> None:
    escape_unprintable()
    options = parse_options(arguments)
    try:
        check_tables(options.output)
        if options.keep:
            archive.load_table(options.output)  # so that a missing one costs no training
        if not options.redraw:
            run_experiments(options)
        records = load_records(options.output / "runs")
        write_outputs(records, options.output, not options.no_figures, options.keep)
    except (RKMError, OSError) as error:
        sys.exit(f"error: {error}")
    if failed := [f"  {r.cell.label}: {r.error}" for r in records if r.error]:
        count = f"{len(failed)} of {len(records)} runs failed; see {options.output}/runs/*/log.txt"
        sys.exit("\n".join([f"error: {count}", *failed, "Run the command again to go on."]))


def run_experiments(options: Namespace) -> None:
    scheme, figures = not options.no_scheme, not options.no_figures
    cells = plan(options.datasets, options.seeds, options.overrides, scheme, figures, options.label)
    project = Project(Path.cwd())
    code = f"commit {project.commit[:7]}"
    if project.uncommitted:
        code += " with uncommitted changes"
        warning = "Warning: uncommitted changes. The runs see edits, but no untracked (??) files."
        print(warning, *project.uncommitted, sep="\n  ", flush=True)
    with project.claimed():
        Runner(project, start_records(options.output / "runs", cells, code), options.jobs).run()


def write_outputs(records: list[Record], folder: Path, figures: bool, keep: bool) -> None:
    results, settings = gather(records), archive.settings_of(records)
    if keep:
        earlier, described = archive.load_table(folder)
        results = [result for result in earlier if result.dataset not in settings] + results
        settings = described | settings
    if not (figures or keep):
        for path in own_figures(folder):  # they show the runs of the table that is replaced
            path.unlink()
    links = draw_figures(records, folder, keep) if figures else figure_links(own_figures(folder))
    tables = {
        archive.RESULTS: archive.as_csv(results),
        archive.SETTINGS: archive.as_json(settings),
        PAGE: as_markdown(results, settings, records, links),
    }
    for name, text in tables.items():
        with atomic_path(folder / name) as scratch:
            scratch.write_text(text, encoding="utf-8", newline="\n")
    print(f"Wrote {folder / PAGE} and table.csv.")


def interrupt(*_: object) -> None:
    """End the runs and write the table, as Ctrl-C does. Once only: `timeout` signals twice."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, interrupt)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the same command again to go on.")
