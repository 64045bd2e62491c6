import errno
import os

import pytest

from rkm.utils.errors import RKMError
from rkm.utils.paths import try_writing, writing


def failure(number, *names):
    return OSError(number, os.strerror(number), *names)


@pytest.mark.parametrize(
    ("number", "remedy"),
    [
        (errno.ENOSPC, "Free some space, or choose another place with -o"),
        (errno.EDQUOT, "quota"),
        (errno.EACCES, "permissions"),
        (errno.EROFS, "Make the disk writable"),
        (errno.ENAMETOOLONG, "Shorten the name"),
        (errno.EMFILE, "ulimit -n"),
        (errno.EXDEV, "Choose another place with -o"),
    ],
)
def test_each_failure_gets_its_own_remedy(tmp_path, number, remedy):
    with pytest.raises(RKMError, match=remedy) as caught, writing(tmp_path / "out"):
        raise failure(number)
    assert ("Free some space" in str(caught.value)) == (number == errno.ENOSPC)


def test_a_broken_pipe_is_not_the_outputs_fault(tmp_path):
    with pytest.raises(BrokenPipeError), writing(tmp_path / "out"):
        raise failure(errno.EPIPE)


def test_a_failure_at_another_file_names_that_file(tmp_path):
    with pytest.raises(RKMError, match=r"^Permission denied: .*a\.png"), writing(tmp_path / "out"):
        raise failure(errno.EACCES, str(tmp_path / "photos/a.png"))


def test_a_refusal_is_not_retried_and_a_trial_leaves_nothing(tmp_path, monkeypatch):
    try_writing(tmp_path / "to/be/made")
    assert not any(tmp_path.iterdir())
    attempts = []

    def refuse(path, *_):
        attempts.append(path)
        raise failure(errno.EACCES, path)

    monkeypatch.setattr(os, "mkdir", refuse)
    with pytest.raises(RKMError, match=r"Cannot write .*out: Perm"), writing(tmp_path / "out"):
        try_writing(tmp_path)
    assert len(attempts) == 1
