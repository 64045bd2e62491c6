"""The folder of per-run results, from which the tables and figures can be drawn again."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from paper.legacy import with_implied
from paper.plan import MAIN, SCHEME, Cell
from rkm.utils.errors import RKMError
from stages.support import files

RECORD, LOG, SUMMARY, EXCERPT = "run.json", "log.txt", "summary.json", "excerpt.npz"
REFERENCE_LOG = "reference.txt"
OWN_FILES = (LOG, REFERENCE_LOG, SUMMARY, EXCERPT, RECORD)  # the record goes last, as the proof


@dataclass
class Record:
    cell: Cell
    folder: Path
    position: int  # in the plan, whose order the tables keep
    code: str
    hardware: str = ""
    error: str | None = "Not finished."
    summary: dict[str, float | None] = field(default_factory=dict)

    def save(self) -> None:
        if not self.error:
            files.write_json(self.folder / SUMMARY, self.summary)
        content = asdict(self)
        del content["folder"], content["summary"]
        files.write_json(self.folder / RECORD, content)


def start_records(runs: Path, cells: list[Cell], code: str) -> list[Record]:
    """Records of unfinished runs, in place of those of the last table."""
    earlier = [path.parent for path in runs.glob(f"*/{RECORD}") if _is_record(path)]
    records = [Record(cell, runs / cell.label, index, code) for index, cell in enumerate(cells)]
    for folder in {record.folder for record in records}.difference(earlier):
        if any((folder / name).exists() for name in OWN_FILES):
            raise RKMError(
                f"{folder} holds files that `make paper` did not write. "
                "Move it away, or choose another --output."
            )
    for folder in earlier:
        for name in OWN_FILES:
            (folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # it holds something else too
            folder.rmdir()
    for record in records:
        record.save()
    if not (runs / ".gitignore").exists():
        (runs / ".gitignore").write_text("*\n")
    return records


def _is_record(path: Path) -> bool:
    """Other programs name their files `run.json` too."""
    try:
        content = json.loads(path.read_bytes())
        return {"dataset", "seed", "variant", "overrides", "params"} == content["cell"].keys()
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False


def load_records(runs: Path) -> list[Record]:
    records = []
    for path in sorted(runs.glob(f"*/{RECORD}")):
        try:
            content = json.loads(path.read_bytes())
            if not _is_record(path):
                continue
            content["cell"]["params"] = with_implied(content["cell"]["params"])
            record = Record(**content | {"cell": Cell(**content["cell"]), "folder": path.parent})
            if not record.error:
                record.summary = json.loads((path.parent / SUMMARY).read_bytes())
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise RKMError(
                f"{path.parent} is damaged ({error}). Remove it, or run without --redraw."
            ) from error
        records.append(record)
    if not records:
        raise RKMError(f"{runs} holds no runs. Check --output, or run without --redraw.")
    _check_alike(records)
    return sorted(records, key=lambda record: record.position)


def _check_alike(records: list[Record]) -> None:
    """Folders may be gathered from several machines, but a mean is over seeds only."""
    firsts: dict[str, Cell] = {}
    for cell in (record.cell for record in records if record.cell.variant in (MAIN, SCHEME)):
        first = firsts.setdefault(cell.dataset, cell)
        free = {"seed", "device", "reweight.scheme" if cell.variant != first.variant else ""}
        own, shared = cell.params, first.params
        if keys := [key for key in own if key not in free and own[key] != shared[key]]:
            raise RKMError(
                f"The runs {first.label} and {cell.label} differ in {', '.join(keys)}, "
                "so they cannot share a table. Remove one, or run without --redraw."
            )
