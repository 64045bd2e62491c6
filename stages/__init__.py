"""The stages of `dvc.yaml`. Each is run as `python -m stages.<name>` from the project's root."""

import gc
import sys
from importlib.util import find_spec

# Importing torch makes a great many lasting objects, which the collector would keep walking.
gc.set_threshold(50_000)

# DVC runs whichever `python` is first on PATH, even when it was itself started from .venv.
_missing = [name for name in ("pydantic", "dvc", "torch", "timm") if not find_spec(name)]
if _missing:
    sys.exit(
        f"error: {sys.executable} lacks {', '.join(_missing)}. "
        "Run `make repro`, or activate the environment first: `source .venv/bin/activate`."
    )
