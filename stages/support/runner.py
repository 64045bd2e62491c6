"""How a stage starts, and how its errors reach the user."""

import gc
import io
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from rkm.utils import plugins
from rkm.utils.errors import RKMError
from rkm.utils.memory import explaining_memory
from rkm.utils.precision import preferring
from stages.support import files
from stages.support.params import load_params

if TYPE_CHECKING:
    import torch


def run(stage: Callable[..., None]) -> None:
    """Call `stage` with the validated parameters and the command's arguments."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        prepare_process()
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
    # Otherwise the interpreter spends a second on its way out, collecting what was imported.
    gc.freeze()


def prepare_process() -> None:
    """Make the project's plug-ins known, and let any character be printed.

    A character that the output's encoding lacks, as in a redirection on Windows, is escaped.
    """
    plugins.use_plugins(files.PLUGINS)
    # Importing DVC, or tqdm on Windows, puts colorama's wrappers in front of the real streams.
    for stream in (sys.__stdout__, sys.__stderr__):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def announced_device(name: str) -> "torch.device":
    """Resolve and print the device. This imports torch, which the lighter stages do without."""
    from rkm.utils.devices import resolve_device

    device = resolve_device(name)
    print(f"Device: {device}", flush=True)
    return device
