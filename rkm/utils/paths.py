"""Checks that an output can go where the user asks, and errors that say why it could not.

Where a function takes an `option`, that is the flag or parameter by which the user named the place.
"""

import errno
import os
from collections.abc import Iterable, Iterator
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
    errno.ELOOP: "Fix the link that leads back to itself",
    errno.EIO: "Check the disk and its connection",
    errno.ESTALE: "Mount the network disk again",
    errno.EMFILE: "Raise the limit on open files (`ulimit -n`)",
    errno.ENFILE: "Close some programs",
}
# These come from limits on open files, so no other place for the output would help.
OPEN_FILE_LIMITS = errno.EMFILE, errno.ENFILE


def check_apart(output: Path, source: Path, option: str = "-o") -> None:
    """Refuse an output that lies within the input, once links are followed."""
    if _real(output).is_relative_to(_real(source)):
        raise RKMError(
            f"{output} lies within the input, {source}. Give {option} a place outside it."
        )


def check_all_apart(paths: Iterable[Path], images: Path, option: str = "-o") -> None:
    """Require that no path lies within the images. A subfolder of the output may lead there."""
    for path in {path.parent: path for path in paths}.values():
        check_apart(path, images, option)


def try_writing(folder: Path) -> None:
    """Raise OSError unless a file can be made in the folder, or in its nearest existing parent."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    with scratch_folder(nearest):
        pass


@contextmanager
def writing(target: Path, option: str = "-o") -> Iterator[None]:
    """Turn an OSError within the block into an error with the user's own path and a remedy."""
    try:
        yield
    except OSError as error:
        # A closed pipe, such as that of `rkm ... | head`, is no fault of the output.
        if isinstance(error, ConnectionError) or error.errno == errno.ENOMEM:
            raise
        if error.errno in OPEN_FILE_LIMITS or not _concerns(error, target):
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
    chosen = os.environ.get("XDG_STATE_HOME")  # platformdirs ignores this on Windows.
    return Path(chosen, "rkm") if chosen else user_state_path("rkm")


def _concerns(error: OSError, target: Path) -> bool:
    """Return False if the error names only other files, such as an input that was being read."""
    names = [x for x in (error.filename, error.filename2) if isinstance(x, str | os.PathLike)]
    real_target = _real(target)
    for path in map(_real, names):
        if path.is_relative_to(real_target) or real_target.is_relative_to(path):
            return True
        if any(map(is_scratch_name, path.parts)):
            return True
    return not names


def _real(path: str | os.PathLike[str]) -> Path:
    """Follow all links. Unlike `Path.resolve`, this does not fail on a loop of them."""
    return Path(os.path.realpath(path))
