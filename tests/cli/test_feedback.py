"""A scan with decisions, from the command through the review's queue to the export."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rkm import Scanner, export_clean_set
from rkm.review.page.state import ReviewState
from rkm.review.page.suggestions import Decided, Suggestions
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.store import DecisionStore
from rkm.scan.table import read_table
from rkm.utils.errors import RKMError
from tests.reviews import write_rows

CHECKS = "duplicate,wrong_label"
RED = [f"warm/red{number:02}.png" for number in range(16)]
REJECTED = [{"path": name, "decision": "reject"} for name in RED[:6]]
RELABELLED = [{"path": name, "label": "Red"} for name in RED[:6]]


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """Noise in four tints and two classes, with a copy and an unreadable file."""
    folder, rng = tmp_path_factory.mktemp("colours"), np.random.default_rng(0)
    tints = {"warm/red": (200, 40, 40), "warm/yellow": (200, 200, 40), "warm/sand": (190, 190, 90)}
    for name, tint in (tints | {"cold/blue": (40, 40, 200)}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        for number in range(16 if name == "warm/red" else 24):
            pixels = tint + rng.integers(-40, 40, (32, 32, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{name}{number:02}.png")
    shutil.copy(folder / "cold/blue00.png", folder / "cold/spare.png")
    (folder / "cold/empty.png").touch()
    return folder


@pytest.fixture
def scan(rkm, colours, tiny_backbone, tmp_path, monkeypatch):
    """Scan with these rows of decisions, and return the table's rows."""
    monkeypatch.chdir(tmp_path)

    def run(decided, *more, output="scan.csv"):
        if decided is not None:
            write_rows(Path("decisions.csv"), decided, ["path", "decision", "label"])
            more += "--decisions", "decisions.csv"
        rkm("scan", colours, "--backbone", tiny_backbone, "--checks", CHECKS, "-o", output, *more)
        with Path(output).open(encoding="utf-8", newline="") as file:
            return {row["path"]: row for row in csv.DictReader(file)}

    return run


def having(rows, finding):
    return sorted(name for name, row in rows.items() if finding in row["findings"].split())


def test_images_like_the_rejected_come_first_with_a_finding_that_names_one(scan, colours):
    rows = scan(REJECTED)
    assert having(rows, "like_rejected") == RED[6:]
    assert set(list(rows)[:12]) >= {*RED[6:], "cold/empty.png"}
    assert sorted(list(rows)[-6:]) == RED[:6]
    assert re.search(r"like warm/red0[0-5].png, which was rejected$", rows[RED[6]]["reason"])
    assert read_table(Path("scan.csv")).order.tolist() == list(range(len(rows)))


def test_relabels_give_wrong_label_and_suggest_the_new_class(scan):
    assert having(scan(None), "wrong_label") == []
    rows = scan(RELABELLED)
    assert having(rows, "wrong_label") == RED[6:]
    assert {(rows[name]["label"], rows[name]["suggested_label"]) for name in RED[6:]} == {
        ("warm", "Red")
    }
    assert min(float(rows[name]["wrong_label"]) for name in RED[6:]) > 1


@pytest.mark.parametrize("decided", [REJECTED, RELABELLED])
def test_the_learner_changes_no_flag_and_no_export(scan, colours, decided):
    decided = [*decided, {"path": "cold/blue01.png", "decision": "keep"}]
    plain, learnt = scan(None, output="plain.csv"), scan(decided)
    for column in ("flagged", "score"):
        assert {x: plain[x][column] for x in plain} == {x: learnt[x][column] for x in learnt}
    for exclude in (None, "wrong_label"):
        first, second = (
            export_clean_set(colours, table, "list.csv", mode="list", exclude=exclude).exported
            for table in ("plain.csv", "scan.csv")
        )
        assert first == second
        assert set(RED[6:]) <= set(second)


def test_an_export_leaves_out_the_suspects_on_request_and_a_gate_never_fails_on_them(
    scan, colours, tiny_backbone
):
    scan(REJECTED)
    summary = export_clean_set(colours, "scan.csv", mode="list", exclude="like_rejected")
    assert not set(RED) & set(summary.exported)
    scanner = Scanner(CHECKS, backbone=tiny_backbone)
    plain = scanner.fit(colours).gate()
    assert scanner.fit(colours, decisions="decisions.csv").gate() == plain
    with pytest.raises(RKMError, match="only ranks"):
        scanner.gate("like_rejected")


def test_rejecting_a_spare_copy_or_an_unreadable_file_leaves_the_order(scan):
    plain = list(scan(None))
    names = ["cold/empty.png", "cold/spare.png"]
    rows = scan([{"path": name, "decision": "reject"} for name in names])
    assert list(rows) == [name for name in plain if name not in names] + names


def test_python_takes_a_word_for_each_image_and_writes_the_same_table(scan, colours, tiny_backbone):
    words = ["reject" if name in RED[:6] else "" for name in sorted(scan(REJECTED))]
    Scanner(CHECKS, backbone=tiny_backbone).fit(colours, decisions=words).write_table("python.csv")
    assert Path("python.csv").read_bytes() == Path("scan.csv").read_bytes()


def test_a_table_that_was_moved_is_still_known_as_unedited_unless_it_was_sorted(scan):
    scan(REJECTED)
    head, *lines = Path("scan.csv").read_bytes().splitlines(keepends=True)
    Path("moved.csv").write_bytes(b"".join([head, *lines]))
    assert "learnt_rank" not in scan(None, output="moved.csv")[RED[0]]
    Path("sorted.csv").write_bytes(b"".join([head, *sorted(lines)]))
    with pytest.raises(AssertionError, match="--force"):
        scan(None, output="sorted.csv")


@pytest.mark.parametrize("decided", [REJECTED, RELABELLED])
@pytest.mark.parametrize("table", ["plain.csv", "scan.csv"])
def test_the_pages_queue_and_hints_are_the_scans(scan, colours, tiny_backbone, decided, table):
    scan(None, output="plain.csv")
    rows = scan(decided)
    reviewed = ReviewedSet(colours, Path(table))
    state = ReviewState(reviewed, DecisionStore(Path("decisions.csv"), reviewed.index))
    suggestions = Suggestions(reviewed, str(tiny_backbone))
    suggestions.queue(Decided.of(state))
    suggestions.wait()
    queue = [reviewed.names[row] for row in suggestions.queue(Decided.of(state)).rows]
    assert set(queue[:16]) > set(RED[6:])
    hints = suggestions.hints(range(len(rows)))
    assert {reviewed.names[row]: hint.reason for row, hint in hints.items()} == {
        name: rows[name]["reason"].split("; ")[-1] for name in RED[6:]
    }
    similar = suggestions.similar([reviewed.names.index(RED[0])], "subject", 15)["rows"]
    assert sorted(reviewed.names[row] for row in similar) == RED[1:]


def test_without_cached_features_the_queue_is_the_tables_and_says_why(
    scan, colours, tiny_backbone, tmp_path, monkeypatch
):
    rows = scan(REJECTED)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another cache"))
    reviewed = ReviewedSet(colours, Path("scan.csv"))
    state = ReviewState(reviewed, DecisionStore(Path("decisions.csv"), reviewed.index))
    suggestions = Suggestions(reviewed, str(tiny_backbone))
    suggestions.similar([0])
    suggestions.wait()
    queue = suggestions.queue(Decided.of(state))
    assert queue.rows.tolist() == list(range(len(rows) - 6))
    assert "The cache has no features. Run `rkm scan`" in queue.note
