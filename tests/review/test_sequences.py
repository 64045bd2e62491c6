"""Renames, deletions, replacements, decisions, scans and exports, in any order.

The test knows which scene each file shows, and what was decided on it, by its own bookkeeping.
"""

import io
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    rule,
    run_state_machine_as_test,
)
from PIL import Image

from rkm.cli import main
from rkm.review.page.state import ReviewState
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.store import DecisionStore
from tests.reviews import contents

SPLITS, CLASSES, SCENES = ("train", "val"), ("cat", "dog"), 8
ANY = st.integers(0, 99)  # This picks one of whatever there is to choose from.
ACTIONS = ["keep", "reject", "clear", "relabel", "prefer", "keep_too", "reject_group"]


@cache
def encoded(scene, side):
    coarse = np.random.default_rng(scene).integers(0, 256, (12, 12, 3), np.uint8)
    image = Image.fromarray(coarse).resize((96, 96), Image.Resampling.NEAREST)
    file = io.BytesIO()
    image.resize((side, side), Image.Resampling.LANCZOS).save(file, "PNG")
    return file.getvalue()


@dataclass(eq=False)
class File:
    name: str
    scene: int
    side: int = 96
    caption: bool = False
    decision: str = ""
    label: str = ""  # the class that a decision has given it
    is_scanned: bool = False
    has_moved: bool = False

    @property
    def content(self):
        return encoded(self.scene, self.side)


class Workflow(RuleBasedStateMachine):
    backbone = None

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.images, self.table = self.root / "photos", self.root / "scan.csv"
        self.files, self.numbers = [], iter(range(100, 1000))
        self.has_lost_files = False  # since the last scan

    def teardown(self):
        try:
            if self.files:
                self.export("copy")
        finally:
            shutil.rmtree(self.root)

    @initialize(
        copies=st.lists(
            st.tuples(
                st.integers(0, 2),
                st.sampled_from([96, 96, 72]),
                st.sampled_from(SPLITS),
                st.sampled_from(CLASSES),
                st.booleans(),
            ),
            min_size=2,
            max_size=5,
        )
    )
    def make_the_set(self, copies):
        for scene in range(SCENES):
            name = f"{SPLITS[scene // 2 % 2]}/{CLASSES[scene % 2]}/{scene // 4}.png"
            self.add(File(name, scene, caption=scene % 3 == 1))
        for scene, side, split, label, caption in copies:
            self.add(File(f"{split}/{label}/{next(self.numbers)}.png", scene, side, caption))
        self.scan()

    @rule()
    def scan(self):
        # To this random network, unrelated scenes are look-alikes. The threshold spares those.
        options = "--checks", "duplicate", "--backbone", self.backbone, "--cut", "1.02"
        result = run("scan", self.images, "-o", self.table, *options)
        assert result.exit_code == 0, result.output
        self.has_lost_files = False
        for file in self.files:
            file.is_scanned = True

    @rule(which=ANY)
    def rename_a_class(self, which):
        old, new = self.pick(which).name.split("/")[1], f"class{next(self.numbers)}"
        members = [file for file in self.files if file.name.split("/")[1] == old]
        self.move({file: file.name.replace(f"/{old}/", f"/{new}/") for file in members})

    @rule(which=ANY)
    def renumber_a_folder(self, which):
        """Give each file of a folder the name of the next."""
        folder = Path(self.pick(which).name).parent
        members = [file for file in self.files if Path(file.name).parent == folder]
        names = [file.name for file in members]
        self.move(dict(zip(members, names[1:] + names[:1], strict=True)))

    @rule(which=ANY, split=st.sampled_from(SPLITS))
    def move_a_file(self, which, split):
        file = self.pick(which)
        self.move({file: f"{split}/{file.name.split('/')[1]}/{next(self.numbers)}.png"})

    @rule(which=ANY, is_replaced=st.booleans())
    def delete_or_replace(self, which, is_replaced):
        file = self.pick(which)
        # Nothing tells a deleted exact copy from a moved one, unless a scan comes in between.
        has_twin = sum(other.content == file.content for other in self.files) > 1
        if len(self.files) <= 6 or sum(other.is_scanned for other in self.files) <= 6:
            return
        if has_twin:
            self.scan()
            for twin in [other for other in self.files if other.content == file.content]:
                self.decide_on(twin, "clear")
        self.remove(file)
        self.has_lost_files = True
        if is_replaced:
            self.add(File(file.name, next(self.numbers)))

    @rule(decisions=st.lists(st.tuples(ANY, st.sampled_from(ACTIONS)), min_size=1, max_size=4))
    def review(self, decisions):
        for which, action in decisions:
            file = self.pick(which)
            if file.is_scanned:
                self.decide_on(file, action)

    def open_review(self):
        """Exact copies may swap decisions if several have moved, as nothing tells them apart."""
        reviewed = ReviewedSet(self.images, self.table)
        state = ReviewState(reviewed, DecisionStore(self.root / "decisions.csv", reviewed.index))
        for content in {file.content for file in self.files}:
            twins = [file for file in self.files if file.content == content and file.has_moved]
            found = [state.store.decisions.get(file.name, ("", "")) for file in twins]
            assert sorted(found) == sorted((file.decision, file.label) for file in twins)
            for file, decided in zip(twins, found, strict=True):
                file.decision, file.label = decided
        return state

    def decide_on(self, file, action):
        state = self.open_review()
        reviewed = state.reviewed
        others = [x for x in self.files if x.scene == file.scene and x is not file]
        staying = [x for x in others if state.chosen[reviewed.names.index(x.name)]]
        state.decide(action, [reviewed.names.index(file.name)], "bird")
        if action in ("keep", "relabel") and file.decision != "keep":
            for other in others:
                if other.decision == "keep":
                    other.decision = other.label = ""
        for other in others if action in ("prefer", "reject_group") else ():
            other.decision, other.label = "reject", ""
        for other in staying if action == "keep_too" else ():
            other.decision = "keep"
        file.decision = {"clear": "", "reject": "reject", "reject_group": "reject"}.get(
            action, "keep"
        )
        file.label = "bird" if action == "relabel" else file.label * (file.decision == "keep")

    @rule(mode=st.sampled_from(["copy", "copy", "link"]))
    def export(self, mode):
        self.open_review()
        source = contents(self.images)
        result = run("export", self.images, self.table, "-o", self.root / "clean", "--mode", mode)
        assert contents(self.images) == source
        if not any(file.is_scanned and file.decision != "reject" for file in self.files):
            assert "No image is left" in result.output
            return
        assert result.exit_code == 0 or self.has_lost_files, result.output
        written = contents(self.root / "clean")
        for scene in {file.scene for file in self.files}:
            self.check_group([file for file in self.files if file.scene == scene], written)
        if result.exit_code == 0:
            assert set(written.values()) <= set(source.values())
            assert not any(x.is_symlink() and not x.exists() for x in self.root.rglob("*"))

    def check_group(self, group, written):
        versions = {encoded(group[0].scene, side) for side in (96, 72)}
        there = {file.content for file in group}
        found = {name: content for name, content in written.items() if content in versions}
        if self.has_lost_files:  # the last export of a deleted file may stay until the next scan
            is_open = any(file.decision != "reject" for file in group)
            found = {name: x for name, x in found.items() if x in there or is_open}
        kept = [file for file in group if file.decision == "keep"]
        undecided = [file for file in group if file.is_scanned and not file.decision]
        places = sorted((name.rpartition("/")[0], content) for name, content in found.items())
        if kept:
            assert places == sorted(map(place_of, kept))
        elif undecided:
            assert len(places) == 1
            assert places[0] in map(place_of, undecided)
        else:
            assert not places
        if found and any(file.caption for file in group):
            captions = [written.get(name.replace(".png", ".txt")) for name in found]
            assert b"scene %d" % group[0].scene in captions

    def pick(self, which):
        return self.files[-1 - which % len(self.files)]

    def add(self, file):
        path = self.images / file.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.content)
        if file.caption:
            path.with_suffix(".txt").write_text(f"scene {file.scene}")
        self.files.append(file)

    def remove(self, file):
        (self.images / file.name).unlink()
        (self.images / file.name).with_suffix(".txt").unlink(missing_ok=True)
        self.files.remove(file)

    def move(self, names):
        for file in names:
            self.remove(file)
        for file, name in names.items():
            file.name, file.has_moved = name, True
            self.add(file)


def place_of(file):
    split, label, _ = file.name.split("/")
    return f"{split}/{file.label or label}", file.content


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_export_is_the_clean_set(tiny_backbone, monkeypatch):
    monkeypatch.setattr(Workflow, "backbone", tiny_backbone)
    run_state_machine_as_test(Workflow, settings=settings(max_examples=25, stateful_step_count=14))
