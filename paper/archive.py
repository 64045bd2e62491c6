"""What a table's folder keeps in Git, from which later runs add to the table."""

import csv
import io
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from paper.legacy import with_implied
from paper.plan import MAIN
from paper.records import Record
from paper.results import Result
from rkm.utils.errors import RKMError
from stages.support.schema import UNSET

RESULTS, SETTINGS = "table.csv", "settings.json"
PATHS = ("data.path", "data.test_path", "data.truth", "data.decisions", "contaminate.path")


@dataclass(frozen=True)
class Settings:
    """How one data set was run."""

    params: dict[str, Any]
    seeds: list[int]
    hardware: str
    code: str


def settings_of(records: list[Record]) -> dict[str, Settings]:
    found = {}
    for name in dict.fromkeys(r.cell.dataset for r in records if r.cell.variant == MAIN):
        own = [record for record in records if record.cell.dataset == name]
        mains = [record.cell for record in own if record.cell.variant == MAIN]
        params = {key: value for key, value in mains[0].params.items() if key != "seed"}
        for key in PATHS:  # where a folder lay is nobody's business
            if params[key] != str(UNSET):
                params[key] = f"…/{Path(params[key]).name}"
        hardware = "; ".join(dict.fromkeys(r.hardware for r in own if r.hardware)) or "none"
        code = "; ".join(dict.fromkeys(record.code for record in own))
        found[name] = Settings(params, sorted(cell.seed for cell in mains), hardware, code)
    return found


def as_json(settings: dict[str, Settings]) -> str:
    return json.dumps({name: asdict(each) for name, each in settings.items()}, indent=1) + "\n"


def as_csv(results: list[Result]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(Result._fields)
    writer.writerows([f"{x:.5g}" if isinstance(x, float) else x for x in row] for row in results)
    return text.getvalue()


def load_table(folder: Path) -> tuple[list[Result], dict[str, Settings]]:
    try:
        stored = json.loads((folder / SETTINGS).read_bytes())
        settings = {
            name: Settings(**each | {"params": with_implied(each["params"])})
            for name, each in stored.items()
        }
        with (folder / RESULTS).open(encoding="utf-8", newline="") as file:
            return [_result(**row) for row in csv.DictReader(file)], settings
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RKMError(
            f"{folder} holds no table to add to ({error}). Write one without --keep first; "
            "--redraw does so from its runs."
        ) from error


def _result(**row: str) -> Result:
    std, published = (float(row[key]) if row[key] else None for key in ("std", "published"))
    names = row["dataset"], row["method"], row["metric"]
    return Result(*names, float(row["mean"]), std, int(row["seeds"]), published, row["by_seed"])
