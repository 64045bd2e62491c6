"""The docs' Python and `rkm` commands run as typed, on small sets and with short training.

The files of docs/extending.md run in tests/stages/test_pipeline.py.
"""

import re
import shlex
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

from rkm import RobustGenRKM, as_image_set, machines
from rkm.cli import main
from rkm.training.loop import Schedule
from tests import annotated, photos
from tests.docs.blocks import PAGES, ROOT, blocks, commands
from tests.released import COMMANDS

EXAMPLES = {
    f"{page.stem}-{index}": code
    for page in PAGES
    for index, code in enumerate(blocks(page, "python"))
    if page.stem not in ("extending", "tutorial")
}
SESSIONS = {page.stem: [words for words in commands(page) if words[0] == "rkm"] for page in PAGES}
TUTORIAL = SESSIONS.pop("tutorial")
SESSIONS["--help"] = [shlex.split(command.example) for command in COMMANDS.values()]


@pytest.fixture
def desk(tmp_path, monkeypatch, tiny_backbone, few_corruptions):
    """A working folder with what the docs suppose their reader has."""
    (tmp_path / "photos").mkdir()
    for row, image in enumerate(photos.crops(30, 32)):
        Image.fromarray(image).save(tmp_path / f"photos/{row}.png")
    for name in ("new_photos", "parts", "old", "sound", "more"):
        shutil.copytree(tmp_path / "photos", tmp_path / name)
    for n in range(50):  # The tiny network takes 30 images or fewer for one group of look-alikes.
        annotated.photo(tmp_path / f"corn/images/{n}.jpg", n)
        annotated.write(tmp_path / f"corn/labels/{n}.txt", annotated.yolo_line(n % 20))
    shutil.copytree(tmp_path / "corn/images", tmp_path / "pets")
    shutil.copytree(tiny_backbone, tmp_path / "dino")
    (tmp_path / "models").mkdir()
    shutil.copy(ROOT / "tests/fixtures/format1.safetensors", tmp_path / "models/robust.safetensors")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("rkm.scan.backbone.DEFAULT", str(tiny_backbone))
    monkeypatch.setattr("rkm.repair.fitting.MAX_PAIRS", 64)
    monkeypatch.setattr("rkm.genrkm.detail.flow.SAMPLING_STEPS", 1)
    monkeypatch.setattr("rkm.genrkm.fitting.default_epochs", lambda count: 8)
    two_steps = partial(Schedule.of_steps, 2)
    monkeypatch.setattr(Schedule, "of_steps", lambda _, *rest, **named: two_steps(*rest, **named))
    monkeypatch.setattr("rkm.review.page.server._run", lambda app, listener: None)
    monkeypatch.setattr("webbrowser.open", lambda address: None)


@pytest.mark.usefixtures("desk")
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_prints_what_its_comments_say(name, capsys):
    exec(EXAMPLES[name], {"images": photos.crops(40, 16)})
    assert capsys.readouterr().out.splitlines() == re.findall(
        r"print\(.*\)  # (.*)", EXAMPLES[name]
    )


@pytest.mark.parametrize("name", machines.__all__)
def test_every_machine_has_an_example(name):
    assert any(f"{name}(" in code for code in EXAMPLES.values())


@pytest.mark.usefixtures("desk")
@pytest.mark.parametrize("name", [name for name, session in SESSIONS.items() if session])
def test_a_pages_commands_succeed_in_their_order_and_write_their_outputs(name):
    for _, *words in SESSIONS[name]:
        words = [word.replace("/absolute/path", "photos") for word in words]
        if "--decisions" in words:  # The reader has decided on something by then.
            Path(words[words.index("--decisions") + 1]).write_text("path,decision\n0.png,reject\n")
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        if "-o" in words:
            assert Path(words[words.index("-o") + 1]).exists()


@pytest.mark.usefixtures("desk")
def test_the_tutorial_drops_the_copies_and_keeps_the_noise_out_of_the_generator():
    [script] = blocks(ROOT / "docs/tutorial.md", "python")
    exec(script, {})
    kinds = Counter(path.stem.rpartition("-")[0] for path in Path("digits").rglob("*.png"))
    assert kinds == {"": 540, "noisy": 45, "misfiled": 9, "copy": 6}
    for path in Path("digits").glob("*/1??.png"):  # A smaller set is quicker.
        path.unlink()
    for _, *words in TUTORIAL:
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output

    exported = [path.read_bytes() for path in Path("clean").rglob("*.png")]
    assert len(set(exported)) == len(exported) > 150
    assert Path("samples.png").exists()
    is_noisy = ["noisy" in name for name in as_image_set("digits").names]
    assert RobustGenRKM.load("model.safetensors").outlier_mask_[is_noisy].all()


def test_each_commands_help_ends_in_an_example_of_it():
    for name in COMMANDS:
        last = CliRunner().invoke(main, [name, "--help"]).output.splitlines()[-1]
        assert last.split()[:2] == ["rkm", name]
