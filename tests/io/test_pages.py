import itertools
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rkm.io import pages

FOLDERS = st.lists(st.text("QXZ é,.'-").map("Q{}Z".format), min_size=1, max_size=4)


@given(FOLDERS, st.sampled_from(["/", "C:\\", "\\\\", "~/", "../"]))
@example(["Ann ", "Q"], "/")
def test_no_folder_outside_the_set_is_left_in_a_message(folders, root):
    path = root + ("\\" if "\\" in root else "/").join([*folders, "a.jpg"])
    assert pages.sendable(path) == "…/a.jpg"
    message = f"blurred; copy of {path}, a leak; look-alike of test/b.jpg; like {path}, {path}"
    assert pages.sendable(message) == message.replace(path, "…/a.jpg")


@pytest.mark.parametrize(
    "text", ["train/a b/1.jpg", "<b>x</b>", "cats / dogs", "./=1.png", "boys'/2"]
)
def test_other_text_is_unchanged(text):
    assert pages.sendable(text) == text


@given(st.text(st.characters(exclude_characters="/\0"), min_size=1))
def test_a_name_is_one_printable_argument_and_never_an_option(name):
    commands = pages.Commands()
    line = commands.line("review", Path(f"{name}x"))
    _, _, argument = shlex.split(line)
    assert line.isprintable()
    assert not argument.startswith("-")
    assert (Path(argument) == Path(f"{name}x")) == (not commands.shortened) == name.isprintable()


def test_a_shell_runs_nothing_that_a_name_holds(tmp_path):
    name = "a'b $(touch x) `touch x` ;touch x"
    line = pages.Commands().line(Path(name))
    script = f'rkm() {{ printf %s "$1"; }}; {line}'
    assert subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True) == name
    assert not list(tmp_path.iterdir())


def test_only_the_way_down_from_the_working_folder_is_given(tmp_path, monkeypatch):
    home = tmp_path / "home/ann"
    (home / "work").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(home / "work")
    commands = pages.Commands()
    paths = home / "work/sets/a", home / "b", Path("../c"), Path("../work/d")
    assert commands.line(*paths) == "rkm sets/a b c d"
    assert commands.shortened == ["b", "c"]
    monkeypatch.chdir(tmp_path)
    assert commands.line(home / "work/sets/a") == "rkm a"


@given(st.integers(0, 500), st.integers(2, 50))
def test_a_spread_has_both_ends_and_even_steps(length, count):
    picked = pages.spread(range(length), count)
    steps = {after - before for before, after in itertools.pairwise(picked)}
    assert len(set(picked)) == min(length, count)
    assert picked[:1] + picked[-1:] == ([0, length - 1] if length else [])
    assert max(steps, default=0) - min(steps, default=0) <= 1


def test_a_share_never_rounds_to_none_or_all():
    shares = [pages.share(count, 10_000) for count in (0, 1, 470, 9_999, 10_000)]
    assert shares == ["0.0%", "under 0.1%", "4.7%", "over 99.9%", "100.0%"]
