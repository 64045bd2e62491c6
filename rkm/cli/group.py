"""What `rkm` adds to click: commands in sections, examples in the help, and one-line errors."""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from rkm.utils.errors import RKMError, naming_flags
from rkm.utils.paths import explained

# These options have another name as parameters in Python.
PYTHON_NAMES = {"seed": "random_state", "count": "n_samples"}


@contextmanager
def as_lines() -> Iterator[None]:
    """Show warnings, and the errors that a user can act on, as one line without a traceback."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except RKMError as error:
        raise click.ClickException(str(error)) from error
    except BrokenPipeError:
        raise
    except (OSError, MemoryError, RuntimeError, ImportError) as error:
        line = _explained(error)
        if not line:
            raise
        raise click.ClickException(line) from error


def _explained(error: Exception) -> str | None:
    from rkm.utils.memory import is_of_gpu, is_out_of_memory

    first = str(error).partition("\n")[0]
    on_gpu = is_of_gpu(error)
    if is_out_of_memory(error):
        if on_gpu:
            return "The GPU is out of memory. Free some, or use --device cpu."
        return "Out of memory. Use fewer or smaller images, or raise a limit such as `ulimit -v`."
    if isinstance(error, OSError):
        return explained(error)
    return f"The GPU failed ({first}). Run it again, or use --device cpu." if on_gpu else None


def _show_warning(message: object, *where: object, **more: object) -> None:
    click.echo(f"Warning: {message}", err=True)


class Command(click.Command):
    """A command whose help ends in an example."""

    def __init__(self, name: str, example: str, **attributes: Any) -> None:
        super().__init__(name, **attributes)
        self.example = example

    def invoke(self, context: click.Context) -> None:
        # Importing torch makes a great many lasting objects, which the collector would keep
        # walking, and once more on the way out.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        with as_lines(), naming_flags(self.flags()):
            super().invoke(context)

    def flags(self) -> dict[str, str]:
        """Return the long flag of each option, by the name of its parameter in Python."""
        options = [each for each in self.params if isinstance(each, click.Option)]
        flags = {str(option.name): max(option.opts, key=len) for option in options}
        return {PYTHON_NAMES.get(name, name): flag for name, flag in flags.items()}

    def format_epilog(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            formatter.write_text(self.example)


class Commands(click.Group):
    """A group that lists its commands in sections, and imports one only when it is called."""

    def __init__(self, sections: dict[str, dict[str, str]], **attributes: Any) -> None:
        super().__init__(**attributes)
        self.sections = sections

    def list_commands(self, context: click.Context) -> list[str]:
        return [name for summaries in self.sections.values() for name in summaries]

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(context):
            return None
        return import_module(f"rkm.cli.{name}").command

    def main(self, *arguments: Any, **options: Any) -> Any:
        # Redirected output on Windows has an encoding that lacks most characters.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        return super().main(*arguments, **options)

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        for section, summaries in self.sections.items():
            with formatter.section(section):
                formatter.write_dl([(name.ljust(8), text) for name, text in summaries.items()])
