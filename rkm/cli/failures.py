"""Errors and warnings as the command shows them: one line each."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import click

from rkm.runtime.errors import RKMError
from rkm.runtime.places import explained


@contextmanager
def as_lines() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except RKMError as error:
        raise click.ClickException(str(error)) from error
    except BrokenPipeError:
        raise
    except (OSError, MemoryError, RuntimeError, ImportError) as error:
        if not (line := _explained(error)):
            raise
        raise click.ClickException(line) from error


def _explained(error: Exception) -> str | None:
    from rkm.runtime.memory import is_of_gpu, is_out_of_memory

    first, on_gpu = str(error).partition("\n")[0], is_of_gpu(error)
    if is_out_of_memory(error):
        if on_gpu:
            return "The GPU is out of memory. Free some, or use --device cpu."
        return "Out of memory. Use fewer or smaller images, or raise a limit such as `ulimit -v`."
    if isinstance(error, OSError):
        return explained(error)
    return f"The GPU failed ({first}). Run it again, or use --device cpu." if on_gpu else None


def _show_warning(message: object, *where: object, **more: object) -> None:
    click.echo(f"Warning: {message}", err=True)
