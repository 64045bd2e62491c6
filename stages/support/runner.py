"""What every stage's `__main__` does."""

import gc
import sys
import warnings
from collections.abc import Callable

from rkm.utils.errors import RKMError
from rkm.utils.memory import explaining_memory
from rkm.utils.precision import preferring
from stages.support.console import escape_unprintable
from stages.support.params import load_params


def run(stage: Callable[..., None]) -> None:
    """Call `stage` with the checked parameters and the command's arguments."""
    escape_unprintable()
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        params = load_params()
        with (
            explaining_memory("Lower data.train_size, data.size or evaluate.samples."),
            preferring(params.precision),
        ):
            stage(params, *sys.argv[1:])
    except (RKMError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the same command again to go on.")
    gc.freeze()  # or the interpreter spends a second on its way out collecting the imports
