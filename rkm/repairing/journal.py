"""What a run has done so far, kept in its output folder."""

import json
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rkm.runtime.errors import RKMError

FOLDER = ".repair"


class Journal:
    """JSON values under JSON keys. A value is on disk once it is set."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        database.execute("CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value TEXT)")

    def __getitem__(self, key: object) -> Any:
        """None if it was never set."""
        rows = self.database.execute("SELECT value FROM facts WHERE key = ?", [json.dumps(key)])
        return json.loads((rows.fetchone() or ["null"])[0])

    def __setitem__(self, key: object, value: object) -> None:
        row = json.dumps(key), json.dumps(value)
        self.database.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", row)


@contextmanager
def journal_of(output: Path) -> Iterator[Journal]:
    path = output / FOLDER / "journal.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        _discard_if_damaged(path)
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            yield Journal(database)
    except sqlite3.Error as error:
        raise RKMError(
            f"Cannot keep the run's record in {path}: {error}. "
            "Free some space, or choose another folder."
        ) from error


def _discard_if_damaged(path: Path) -> None:
    try:
        with closing(sqlite3.connect(path)) as database:
            sound = database.execute("PRAGMA quick_check").fetchone() == ("ok",)
    except sqlite3.OperationalError:  # locked, or no room: not its own fault
        raise
    except sqlite3.DatabaseError:
        sound = False
    if not sound:
        warnings.warn(f"{path} is damaged, so the run starts afresh.", stacklevel=2)
        path.unlink()
