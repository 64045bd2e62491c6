"""The folder `runs/`, with a record of each run, from which tables and figures can be redrawn."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from paper.plan import MAIN, PATH_KEYS, SCHEME, Run
from rkm.utils.errors import RKMError
from stages.support import files
from stages.support.schema import NO_PATH

RECORD, LOG, SUMMARY, EXCERPT = "run.json", "log.txt", "summary.json", "excerpt.npz"
REFERENCE_LOG = "reference.txt"
# The record proves that the other files are ours, so it is removed last.
OWN_FILES = (LOG, REFERENCE_LOG, SUMMARY, EXCERPT, RECORD)
# Runs that differ only in these belong to one setting.
INCIDENTAL = {"seed", "device", "train.snapshot_every"}
# The runs of earlier releases may lack these parameters, and had these values in effect.
IMPLIED: dict[str, Any] = {
    "precision": "float32",
    "data.test_path": None,
    "data.truth": None,
    "data.decisions": None,
    "data.bit_depth": None,
    "contaminate.kind_params": {},
    "contaminate.strength": 1.0,
    "detail.enabled": False,
    **{f"detail.{name}": None for name in ("width", "batch_size", "steps", "mirror")},
    "model.bias_spread": 0.0,
    "train.snapshot_every": None,
    "gen_rkm.model": "gen_rkm",
    "gen_rkm.model_params": {},
    "gen_rkm.sigma": 0.1,
    "gen_rkm.restore_mean": False,
    "gen_rkm.nested_dropout": 0.0,
    "gen_rkm.isomap": 0.0,
    "gen_rkm.rotate": False,
    "reweight.lr_decay": False,
    "reweight.scheme_params": {},
    "evaluate.metric_params": {},
}


@dataclass
class Record:
    """A run, and how it ended."""

    run: Run
    folder: Path
    position: int  # in the plan, whose order the tables keep
    code: str  # the commit that it ran on
    hardware: str = ""
    error: str | None = "Not finished."
    summary: dict[str, float | None] = field(default_factory=dict)

    def save(self) -> None:
        if not self.error:
            files.write_json(self.folder / SUMMARY, self.summary)
        content = {
            "cell": asdict(self.run),
            "position": self.position,
            "code": self.code,
            "hardware": self.hardware,
            "error": self.error,
        }
        files.write_json(self.folder / RECORD, content)


def start_records(parent: Path, runs: list[Run], code: str) -> list[Record]:
    """Replace the records of the last table by those of these runs, which are not yet finished."""
    earlier = [path.parent for path in parent.glob(f"*/{RECORD}") if _is_record(path)]
    records = [Record(run, parent / run.label, index, code) for index, run in enumerate(runs)]
    for folder in {record.folder for record in records}.difference(earlier):
        if any((folder / name).exists() for name in OWN_FILES):
            raise RKMError(
                f"{folder} holds files that `make paper` did not write. "
                "Move it away, or choose another --output."
            )
    for folder in earlier:
        for name in OWN_FILES:
            (folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # It stays if it holds anything else.
            folder.rmdir()
    for record in records:
        record.save()
    if not (parent / ".gitignore").exists():
        (parent / ".gitignore").write_text("*\n")
    return records


def load_records(parent: Path) -> list[Record]:
    records = []
    for path in sorted(parent.glob(f"*/{RECORD}")):
        try:
            content = json.loads(path.read_bytes())
            if not _is_record(path):
                continue
            stored = content.pop("cell")
            run = Run(**stored | {"params": upgraded(stored["params"])})
            record = Record(run, path.parent, **content)
            if not record.error:
                record.summary = json.loads((path.parent / SUMMARY).read_bytes())
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise RKMError(
                f"{path.parent} is damaged ({error}). Remove it, or run without --redraw."
            ) from error
        records.append(record)
    _check_alike([record.run for record in records if record.run.variant in (MAIN, SCHEME)])
    return sorted(records, key=lambda record: record.position)


def upgraded(params: dict[str, Any]) -> dict[str, Any]:
    """Return stored parameters, which may be an earlier release's, as this release has them."""
    missing = {key: value for key, value in IMPLIED.items() if key not in params}
    unset = {key: None for key in PATH_KEYS if params.get(key) in NO_PATH}
    return params | missing | unset


def _is_record(path: Path) -> bool:
    """Tell our files from those of other programs, which name theirs `run.json` too."""
    try:
        content = json.loads(path.read_bytes())
        return {"dataset", "seed", "variant", "overrides", "params"} <= content["cell"].keys()
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False


def _check_alike(runs: list[Run]) -> None:
    """Refuse a mean over more than seeds, as folders gathered from several machines might give."""
    firsts: dict[tuple[str, str | None], Run] = {}
    for run in runs:
        first = firsts.setdefault((run.dataset, run.setting), run)
        free = () if run.variant == first.variant else ("reweight.scheme", "reweight.scheme_params")
        keys = differing_keys(run.params, first.params, free)
        if keys:
            raise RKMError(
                f"The runs {first.label} and {run.label} differ in {', '.join(keys)}, "
                "so they cannot share a table. Remove one, or run without --redraw."
            )


def differing_keys(
    params: dict[str, Any], other: dict[str, Any], free: Iterable[str] = ()
) -> list[str]:
    """Return the parameters that matter in which two runs differ, but for those `free` to."""
    ignored = {*INCIDENTAL, *free}
    if not params.get("detail.enabled"):
        ignored |= {key for key in params if key.startswith("detail.")} - {"detail.enabled"}
    return [key for key in params if key not in ignored and params[key] != other.get(key)]
