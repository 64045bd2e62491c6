import csv
import io
import os
import shutil
import subprocess
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from paper import figures, published
from paper.__main__ import main
from paper.outputs import write_figures
from paper.plan import MAIN, PLANE, parse_options, plan
from paper.records import EXCERPT, Record, load_records, start_records
from paper.results import as_csv, gather, table_of
from paper.tables import as_markdown
from rkm.utils.errors import RKMError

ROOT = Path(__file__).parents[2]


def runs_for(arguments):
    options = parse_options(arguments.split())
    with chdir(ROOT):
        return plan(options.datasets, options.seeds, options.overrides, not options.no_scheme)


def finished(runs, summary):
    return [Record(run, Path(), 0, "commit", "Abacus", None, summary) for run in runs]


@pytest.fixture(scope="module")
def papers_six():
    return {c.dataset: c for c in runs_for("--seeds 0 --no-scheme") if c.variant == MAIN}


@pytest.fixture(scope="module")
def ours():
    return runs_for("--datasets rooms mnist_5k --seeds 3")


def test_the_presets_follow_the_papers_protocol(papers_six):
    assert len(papers_six) == 6
    assert [published.why_not_comparable("fid", run.params) for run in papers_six.values()] == [
        None
    ] * 6


def test_the_plan_and_its_names(ours):
    labels = ["rooms-3", "mnist_5k-3", "mnist_5k-3-s2", "rooms-3-scheme", "mnist_5k-3-scheme"]
    assert [run.label for run in ours] == labels
    assert [run.params["model.n_components"] for run in ours] == [3, 10, 2, 3, 10]
    assert [run.params["reweight.scheme"] == "paper" for run in ours] == [0, 0, 0, 1, 1]
    slow = runs_for("--datasets rooms --seeds 3 --no-scheme --paper-schedule --set train.epochs=7")
    keys = "train.lr", "train.batch_size", "train.epochs", "generate.sampler", "generate.denoiser"
    assert [slow[0].params[key] for key in keys] == [1e-4, 200, 7, "gaussian", "projection"]
    keys = "model.bias_spread", "gen_rkm.restore_mean", "gen_rkm.nested_dropout"
    keys += ("gen_rkm.rotate", "reweight.lr_decay")
    assert all(ours[0].params[key] and not slow[0].params[key] for key in keys)
    assert slow[0].label == ours[0].label
    assert slow[0].experiment != ours[0].experiment


@given(st.lists(st.floats(0, 500), min_size=2, max_size=5))
def test_mean_and_deviation_over_seeds(ours, values):
    records = [finished([ours[0]], {"vae.fid": x, "robust.auc": None})[0] for x in values]
    (result,) = gather([*records, *finished([ours[2]], {"vae.fid": 1e9})])
    assert (result.mean, result.std) == pytest.approx((np.mean(values), np.std(values, ddof=1)))
    assert result.seeds == len(values)


def test_published_values_stand_beside_what_the_paper_measured(papers_six):
    summary = {"robust.fid": 50.0, "robust.projection_mae": 0.1, "robust.denoise_mae": 0.1}
    summary |= {"gen_rkm.dci_forest_completeness": 0.5, "robust.dci_lasso_informativeness": 0.5}
    records = finished([papers_six["mnist"], papers_six["shapes3d"]], summary)
    rows = csv.DictReader(io.StringIO(as_csv(gather(records))))
    assert {(r["dataset"], r["metric"]): r["published"] for r in rows if r["published"]} == {
        ("mnist", "fid"): "87.32",
        ("mnist", "projection_mae"): "0.206",
        ("shapes3d", "fid"): "131.18",
        ("shapes3d", "dci_forest_completeness"): "0.15",
    }
    assert "| mnist | `fid` | 50.00 (87.32) |" in as_markdown(table_of(records), records, [])


@pytest.mark.parametrize(
    ("change", "metric", "reason"),
    [
        ({"evaluate.features": "resnet18"}, "fd_resnet18", "evaluate.features is resnet18"),
        ({"evaluate.samples": 100}, "fid", "evaluate.samples is 100, not 4000"),
        ({"contaminate.fraction": 0.0}, "fid", "contaminate.fraction is 0.0, not 0.2"),
        ({"dataset": "mnist_5k"}, "fid", "mnist_5k is another data set"),
    ],
)
def test_other_measurements_are_kept_apart_from_the_papers(papers_six, change, metric, reason):
    params = papers_six["mnist"].params | change
    run = replace(papers_six["mnist"], dataset=params["dataset"], params=params)
    records = finished([run], {f"robust.{metric}": 5.0})
    assert [result.published for result in gather(records)] == [None]
    above, below = as_markdown(table_of(records), records, []).split("## Published values that")
    assert "87.32" not in above
    assert f"| mnist | `fid` | 142.54 | 187.21 | 134.95 | 87.32 | {reason}" in below


def test_figure_4_plots_each_code_times_its_weight(excerpt):
    figure = figures.weighted_codes({"rooms": excerpt})
    plain, weighted = (figure.axes[row].collections[1].get_offsets() for row in (0, 3))
    assert np.abs(weighted).max() < 1e-2 < 1 < np.abs(plain).min()
    assert not figure.get_suptitle()


def test_redrawing_needs_only_the_folder_of_runs(ours, excerpt, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = start_records(Path("out/runs"), ours, "commit")
    for record in records:
        record.error, record.summary = None, {"robust.recall": 0.5}
        record.save()
        if record.run.variant == PLANE or record.run.label == "rooms-3":
            excerpt.save(record.folder / EXCERPT)
    main(["--redraw", "--output", "out"])
    assert len(list(Path("out").glob("figure[1-5].png"))) == 5
    page = Path("out/table.md").read_text(encoding="utf-8")
    assert "| rooms | `recall` | 0.500 | 0.500 |" in page
    assert "| `model.n_components` | 3 | 10 |" in page

    drawn = {path: path.read_bytes() for path in Path("out").glob("*.*")}
    assert sum(path.suffix == ".pdf" for path in drawn) == 5
    assert "Figure 4. Codes of the training images, on rooms." in page
    clone = shutil.copytree(
        "out", "clone", ignore=shutil.ignore_patterns("runs", "*.png", "*.pdf", "comparison.*")
    )
    main(["--redraw", "--output", "clone"])
    assert [path.name for path in drawn if Path(clone, path.name).read_bytes() != drawn[path]] == []

    missing = write_figures([], Path("out"))
    assert "shapes3d or rooms" in missing[3]
    assert not list(Path("out").glob("figure*"))

    records[3].run = replace(ours[3], params=ours[3].params | {"train.lr": 0.5})
    records[3].save()
    with pytest.raises(RKMError, match=r"differ in train\.lr"):
        load_records(Path("out/runs"))
    (records[0].folder / "summary.json").write_text("{")
    with pytest.raises(RKMError, match="damaged"):
        load_records(Path("out/runs"))


@pytest.fixture
def blank_figures(monkeypatch):
    """Drawing takes a second a figure, which tests of the files' names can spare."""
    monkeypatch.setattr(figures.FigureData, "draw", lambda self: Figure((0.1, 0.1)))


@pytest.mark.usefixtures("blank_figures")
def test_keep_adds_to_a_table_whose_runs_are_gone(ours, excerpt, tmp_path, monkeypatch):
    def write(runs, value, *options):
        for record in start_records(Path("out/runs"), runs, f"commit {value}"):
            record.error, record.summary = None, {"robust.fid": value + record.run.seed}
            record.summary["distance.features"] = "inception"
            record.save()
            excerpt.save(record.folder / EXCERPT)
        main(["--redraw", "--output", "out", *options])
        with Path("out/table.csv").open() as file:
            return {row["dataset"]: (row["mean"], row["by_seed"]) for row in csv.DictReader(file)}

    with chdir(ROOT):
        own = plan(["folder"], [2, 1], [f"data.path={tmp_path}"], False, False, "moths")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="no table to add to"):
        main(["--keep", "--output", "out"])
    write(ours[:2], 10)
    first = Path("out/figure2.npz").read_bytes()
    write(own, 20, "--keep")
    assert write(ours[1:2], 30, "--keep") == {
        "rooms": ("13", "13"),
        "moths": ("21.5", "21 22"),
        "mnist_5k": ("33", "33"),
    }
    page = Path("out/table.md").read_text(encoding="utf-8")
    assert "| rooms | none | commit 10 |" in page
    assert page.index("(figure2.png)") < page.index("![Figure 2](figure2-mnist_5k.png)")
    assert Path("out/figure2.npz").read_bytes() == first
    assert str(tmp_path) not in page + Path("out/settings.json").read_text()
    assert list(write(own, 20)) == ["moths"]
    assert [path.name for path in Path("out").glob("figure2*.png")] == ["figure2.png"]


def test_older_records_share_a_table_with_new_ones(tmp_path):
    runs = runs_for("--datasets mnist_5k --seeds 0 1 --no-scheme")[:2]
    new_keys = "model.bias_spread", "gen_rkm.", "reweight.lr_decay", "reweight.scheme_params"
    older = {key: value for key, value in runs[1].params.items() if not key.startswith(new_keys)}
    older["data.path"] = "stages/unset"
    start_records(tmp_path, [runs[0], replace(runs[1], params=older)], "commit")
    assert [record.run for record in load_records(tmp_path)] == runs


def test_gathered_runs_are_drawn_from_the_first_seed(ours, excerpt, tmp_path):
    records = start_records(tmp_path, [replace(ours[0], seed=seed) for seed in (3, 4)], "commit")
    for record in records:
        record.error = None
        marked = replace(excerpt, arrays=excerpt.arrays | {"seed": np.array(record.run.seed)})
        marked.save(record.folder / EXCERPT)
    assert figures.first_excerpts(records, MAIN)["rooms"]["seed"] == 3


@pytest.mark.usefixtures("blank_figures")
def test_a_users_files_with_like_names_survive(ours, excerpt, tmp_path):
    def write():
        for record in start_records(tmp_path / "runs", ours[:1], "commit"):
            record.error, record.summary = None, {"robust.fid": None, "robust.recall": 0.5}
            record.save()
            excerpt.save(record.folder / EXCERPT)
        main(["--redraw", "--output", str(tmp_path)])

    mine = ["figure1.png", "figure2-mine.png", "runs/.gitignore", "runs/rooms-3/notes.txt"]
    mine += ["runs/other/run.json", "runs/other/log.txt"]
    for name in mine:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text('{"mine": 1}')
    outputs = "table.md", "table.csv", "settings.json", "comparison.csv", "comparison.tex"
    for name in (*outputs, "figure2.png", "figure2.pdf", "figure3.npz", "runs/rooms-3/log.txt"):
        for left in ("run.json", "summary.json", EXCERPT):
            (tmp_path / "runs/rooms-3" / left).unlink(missing_ok=True)
        (tmp_path / name).write_text('{"mine": 1}')
        with pytest.raises((SystemExit, RKMError), match="did not write"):
            write()
        assert (tmp_path / name).read_text() == '{"mine": 1}'
        (tmp_path / name).unlink()
    write()
    write()
    assert {(tmp_path / name).read_text() for name in mine} == {'{"mine": 1}'}
    page = (tmp_path / "table.md").read_text(encoding="utf-8")
    assert "(figure2.png)" in page
    assert "mine" not in page
    assert "## Fréchet distance" not in page


def test_any_path_is_printed_to_a_file_in_windows_encoding(ours, tmp_path):
    (record,) = start_records(tmp_path / "写真/runs", ours[:1], "commit")
    record.error = None
    record.save()
    command = [sys.executable, "-m", "paper", "--redraw", "--output", tmp_path / "写真"]
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"\u5199\u771f" in subprocess.check_output(command, cwd=ROOT, env=windows)
