"""Whether an output may go where the user asks. `option` is the one that names the place."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_state_path

from rkm.utils.atomic import is_scratch_name, scratch_folder
from rkm.utils.errors import RKMError

REMEDIES = {
    errno.ENOSPC: "Free some space",
    errno.EDQUOT: "Free some of your quota",
    errno.EFBIG: "Raise the limit on a file's size (`ulimit -f`)",
    errno.EACCES: "Check its permissions and that no other program holds it",
    errno.EPERM: "Check its permissions and that its disk allows this",
    errno.EROFS: "Make the disk writable",
    errno.EBUSY: "Close the program that holds it",
    errno.ENOENT: "Check the path",
    errno.ENOTDIR: "Move the file that stands where a folder is needed",
    errno.EEXIST: "Move what has that name already",
    errno.EISDIR: "Move the folder that has that name",
    errno.ENAMETOOLONG: "Shorten the name",
    errno.EILSEQ: "Use a name that its disk allows",
    errno.ELOOP: "Mend the link that leads back to itself",
    errno.EIO: "Check the disk and its connection",
    errno.ESTALE: "Mount the network disk again",
    errno.EMFILE: "Raise the limit on open files (`ulimit -n`)",
    errno.ENFILE: "Close some programs",
}
# No other place for the output would help against these.
OF_THE_PROCESS = errno.EMFILE, errno.ENFILE


def check_apart(output: Path, source: Path, option: str = "-o") -> None:
    if _real(output).is_relative_to(_real(source)):
        raise RKMError(
            f"{output} lies within the input, {source}. Give {option} a place outside it."
        )


def try_writing(folder: Path) -> None:
    """Raises OSError unless a file can be made there or, if it is yet to be made, above it."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    with scratch_folder(nearest):
        pass


@contextmanager
def writing(target: Path, option: str = "-o") -> Iterator[None]:
    """Name the user's path in a failure, not the scratch file, with the remedy that fits."""
    try:
        yield
    except OSError as error:
        # A closed pipe, such as that of `rkm ... | head`, is no fault of the output.
        if isinstance(error, ConnectionError) or error.errno == errno.ENOMEM:
            raise
        if error.errno in OF_THE_PROCESS or not _concerns(error, target):
            raise RKMError(explained(error)) from error
        remedy = REMEDIES.get(error.errno or 0)
        advice = f"{remedy}, or choose" if remedy else "Choose"
        raise RKMError(
            f"Cannot write {target}: {error.strerror or error}. "
            f"{advice} another place with {option}."
        ) from error


def explained(error: OSError) -> str:
    """Return the cause, the file if the error names one, and the remedy if one is known."""
    place = f": {error.filename}" if error.filename else ""
    remedy = REMEDIES.get(error.errno or 0)
    return f"{error.strerror or error}{place}." + (f" {remedy}." if remedy else "")


def state_folder() -> Path:
    """Return the folder in which rkm keeps what it remembers of the user's files."""
    chosen = os.environ.get("XDG_STATE_HOME")  # which platformdirs ignores on Windows
    return Path(chosen, "rkm") if chosen else user_state_path("rkm")


def _concerns(error: OSError, target: Path) -> bool:
    """Return False if the error names only other files, such as an input that was being read."""
    names = [x for x in (error.filename, error.filename2) if isinstance(x, str | os.PathLike)]
    own = _real(target)
    for path in map(_real, names):
        if path.is_relative_to(own) or own.is_relative_to(path):
            return True
        if any(map(is_scratch_name, path.parts)):
            return True
    return not names


def _real(path: str | os.PathLike[str]) -> Path:
    """Unlike `Path.resolve`, this does not fail on a link that leads back to itself."""
    return Path(os.path.realpath(path))
