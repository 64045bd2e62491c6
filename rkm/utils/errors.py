"""The error that commands show as a message, and the caller's words for the parameters.

A message is never rewritten. The place that raises or warns spells each parameter with `parameter`
or `setting`, which give Python's name or, while a command runs, that command's flag.
"""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# This is no context variable, because the threads that a command starts must use its words too.
_flags: Mapping[str, str] | None = None


class RKMError(ValueError):
    """A fault that the user can correct. The message names the cause and the remedy."""


def parameter(name: str, in_python: str | None = None) -> str:
    """Return `batch_size` in Python, and `--batch-size` in a command that has this flag.

    Give `in_python` where Python spells the same thing otherwise, such as "force=True".
    """
    return (_flags or {}).get(name, in_python or name)


def setting(name: str, value: object) -> str:
    """Return `batch_size=8` in Python, and `--batch-size 8` in a command that has this flag."""
    if _flags and name in _flags:
        return f"{_flags[name]} {shlex.quote(str(value))}"
    return f"{name}={value!r}"


def can_set(name: str) -> bool:
    """Return False in a command that has no flag for the parameter, so that it is no remedy."""
    return _flags is None or name in _flags


@contextmanager
def naming_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """Within the block, spell parameters as these flags, which are keyed by Python's names."""
    global _flags
    outer = _flags
    _flags = flags
    try:
        yield
    finally:
        _flags = outer
