"""Several settings in one table, as Markdown, CSV and LaTeX."""

import csv
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from paper.__main__ import main
from paper.markup import latex_text, markdown_table, markdown_text
from paper.plan import plan
from paper.records import start_records
from paper.results import load_table

ROOT = Path(__file__).parents[2]
MARKS = st.text("ab1 \\`*_[]()<>&#;!|~$%^{}-:/", min_size=1)


@pytest.fixture
def add(tmp_path):
    """Add two seeds to the table, of which the robust model scores `value` ± 1.41."""

    def add(value, *overrides, name=None, dataset="rooms", options=()):
        with chdir(ROOT):
            runs = plan([dataset], [0, 2], overrides, False, False, name=name)
        for record in start_records(tmp_path / "runs", runs, "commit"):
            strength, seed = record.run.params["contaminate.strength"], record.run.seed
            record.summary = {"vae.fid": 50 * strength, "robust.fid": value - 1 + seed}
            record.summary["robust.own_metric"] = -0.5
            record.error = None
            record.save()
        keep = ["--keep"] * (tmp_path / "table.csv").exists()
        main(["--redraw", "--no-figures", "--output", str(tmp_path), *keep, *options])
        return [(row[1], row[2], row[4]) for row in read_csv(tmp_path / "comparison.csv")[1:]]

    return add


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def markdown_cells(text):
    """Return the tokens of each cell, as a Markdown parser reads them."""
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    inline = (token for token in tokens if token.type == "inline")
    return [[(child.type, child.content) for child in token.children] for token in inline]


def test_another_scheme_stands_beside_the_first_and_a_rerun_replaces_only_its_own(add, tmp_path):
    add(10)
    add(20, "reweight.scheme=paper")
    assert add(30, "reweight.scheme=paper", "device=cpu") == [
        ("vae", "all", "50"),
        ("robust", "base", "10"),
        ("robust", "reweight.scheme=paper", "30"),
    ]
    row = "rooms", "Robust", "reweight.scheme=paper"
    assert f"| {' | '.join(row)} | 30.00 ± 1.41 |" in (tmp_path / "comparison.md").read_text(
        "utf-8"
    )
    assert rf"{' & '.join(row)} & 30.00 $\pm$ 1.41 \\" in (tmp_path / "comparison.tex").read_text()
    page = (tmp_path / "table.md").read_text("utf-8")
    assert "| rooms: reweight.scheme=paper | `fid` | 50.00 ± 0.00 | 30.00 ± 1.41 |" in page


def test_a_scheme_is_named_even_if_it_comes_first(add):
    add(20, "reweight.scheme=paper")
    assert [name for _, name, _ in add(10)[1:]] == [
        "reweight.scheme=paper",
        "reweight.scheme=profile",
    ]


def test_a_setting_that_changes_the_baselines_has_rows_for_them(add):
    add(10)
    rows = add(20, "contaminate.strength=0.5")
    assert rows[:2] == [("vae", "base", "50"), ("vae", "contaminate.strength=0.5", "25")]


def test_a_name_replaces_the_rows_with_that_name_or_with_equal_parameters(add):
    add(10)
    add(20, "train.lr=0.1")
    add(30, "train.lr=0.1", name="Quick")
    add(40, "train.lr=0.2", name="")
    assert add(50, "train.lr=0.1")[1:] == [("robust", "base", "40"), ("robust", "Quick", "50")]


def test_a_name_stays_text_in_every_file(add, tmp_path):
    name = r"=1+1, <b>50%</b> & $x_1$ | \input: [a](figure1.png)"
    add(10, name=name)
    add(10, dataset="sprites")  # The name has now been read from the files, and written again.
    assert next(iter(load_table(tmp_path).settings)).setting == name
    assert read_csv(tmp_path / "comparison.csv")[1][2] == f"./{name}"
    assert read_csv(tmp_path / "table.csv")[1][-1] == f"./{name}"
    assert [("text", name)] in markdown_cells((tmp_path / "comparison.md").read_text("utf-8"))
    assert [("text", f"rooms: {name}")] in markdown_cells(
        (tmp_path / "table.md").read_text("utf-8")
    )
    assert (
        r"50\%\textless{}/b\textgreater{} \& \$x\_1\$" in (tmp_path / "comparison.tex").read_text()
    )


@given(MARKS.filter(str.strip))
def test_a_markdown_parser_reads_any_cell_as_its_text(text):
    cells = markdown_cells(markdown_table(["a", "b"], [[markdown_text(text), "c"]]))
    assert cells[2:] == [[("text", " ".join(text.split()))], [("text", "c")]]


@given(MARKS)
def test_latex_gets_no_command_or_special_character_from_the_text(text):
    harmless = r"\\text[a-z]+\{\}|\\[#$%&_{}]|\{[\[*]?\}"
    assert not set(re.sub(harmless, "", latex_text(text))) & set("\\#$%&_{}~^<>|[*")


def test_any_measured_metric_can_be_a_column(add, tmp_path):
    assert add(10, options=["--metrics", "own_metric"]) == [("robust", "", "-0.5")]
    assert r"rooms & Robust & $-$0.500" in (tmp_path / "comparison.tex").read_text()
    with pytest.raises(SystemExit, match=r"fd was not measured\. Choose among fid, own_m"):
        add(10, options=["--metrics", "fd"])


def test_each_combination_of_compared_values_is_a_setting(tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
    compared = [f"data.path={tmp_path}/a,{tmp_path}/b", "model.channels=[4],[4,8]"]
    with chdir(ROOT):
        runs = plan(["folder"], [0], [], False, False, compared=compared)
    assert [run.params["model.channels"] for run in runs] == [[4], [4, 8]] * 2
    assert runs[3].setting == "data.path=…/b, model.channels=[4,8]"
    assert len({run.label for run in runs}) == 4
    assert all(re.fullmatch(r"[\w-]+", run.experiment, re.ASCII) for run in runs)


def test_a_fresh_clone_writes_the_recorded_tables_again(tmp_path):
    recorded = ROOT / "metrics/paper"
    shutil.copytree(recorded, tmp_path / "paper", ignore=shutil.ignore_patterns("runs", "comp*"))
    main(["--redraw", "--no-figures", "--output", str(tmp_path / "paper")])
    for path in recorded.glob("*.*"):
        assert (tmp_path / "paper" / path.name).read_bytes() == path.read_bytes(), path.name
