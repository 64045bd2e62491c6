import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from paper import sweep
from rkm.utils.errors import RKMError

ROOT = Path(__file__).parents[2]


def run(rate, scheme, seed, **changes):
    params = {sweep.RATE: rate, sweep.SCHEME: scheme, "seed": seed, "train.lr": 0.1}
    params |= {sweep.SCHEME_PARAMS: {}, sweep.STRENGTH: 1} | changes
    summary = {f"{method}.fid": 100 * rate + seed for method in sweep.BASELINES}
    return params, summary | {"robust.fid": len(scheme) + seed, "robust.f1": rate or None}


def test_the_plot_has_each_methods_mean_over_the_seeds():
    cells = [(r, s, seed) for r in (0.4, 0, 0.1) for s in ("paper", "profile") for seed in (1, 3)]
    table = sweep.tabulate({str(cell): run(*cell) for cell in cells})
    assert len(table) == 3 * 2 * (3 + 2)
    left, right = (
        {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
        for axes in sweep.plot(table).axes
    )
    assert left["VAE"] == left["Gen-RKM"] == [[0, 2], [0.1, 12], [0.4, 42]]
    assert left["Robust, scheme paper"] == [[0, 7], [0.1, 7], [0.4, 7]]
    schemes = "Robust, scheme profile", "Robust, scheme paper"
    assert right == {name: [[0.1, 0.1], [0.4, 0.4]] for name in schemes}


def test_a_sweep_of_strengths_is_plotted_against_them_or_has_a_row_for_each():
    def plotted(rates):
        cells = [(rate, strength) for rate in rates for strength in (0.5, 2)]
        runs = {str((r, s)): run(r, "profile", 4 * s, **{sweep.STRENGTH: s}) for r, s in cells}
        figure = sweep.plot(sweep.tabulate(runs))
        return [axes.lines[0].get_xydata().tolist() for axes in figure.axes[::2]]

    assert plotted([0.1]) == [[[0.5, 12], [2, 18]]]
    assert plotted([0, 0.1]) == [[[0, 2], [0.1, 12]], [[0, 8], [0.1, 18]]]


def test_a_small_test_set_is_plotted_by_its_kid():
    params, summary = run(0.1, "profile", 1)
    summary = dict.fromkeys(summary) | {"robust.kid": 0.25}
    left, _ = sweep.plot(sweep.tabulate({"a": (params, summary)})).axes
    assert left.lines[0].get_xydata().tolist() == [[0.1, 0.25]]


def test_the_recorded_sweep_is_redrawn_from_its_table_alone(tmp_path):
    table = Path(shutil.copy(ROOT / "metrics/sweep/sweep.csv", tmp_path))
    table.write_text(table.read_text().replace(",paper,", r",own mark=$\nosuch$,"))
    for _ in range(2):
        sweep.main(["--redraw", "--output", str(tmp_path)])
    assert {path.suffix for path in tmp_path.iterdir()} == {".csv", ".png", ".pdf"}


def test_each_setting_of_a_scheme_gets_its_own_line():
    runs = {str(n): run(0.1, "own", 1, **{sweep.SCHEME_PARAMS: {"power": n}}) for n in (2, 4)}
    assert set(sweep.tabulate(runs).scheme) == {"", "own power=2", "own power=4"}


@pytest.mark.parametrize("rate", [0, 0.1])
def test_runs_without_a_distance_still_give_a_plot(rate):
    params, summary = run(rate, "profile", 1)
    summary |= {key: None for key in summary if key.endswith(".fid")}
    left, right = sweep.plot(sweep.tabulate({"a": (params, summary)})).axes
    assert (len(left.lines), len(right.lines)) == (0, bool(rate))


@pytest.mark.parametrize("name", ["sweep.csv", "sweep.png", "sweep.pdf"])
def test_anothers_file_is_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(SystemExit, match="did not write it"):
        sweep.main(["--output", str(tmp_path)])


def test_runs_that_differ_otherwise_share_no_plot():
    with pytest.raises(RKMError, match=r"a and b differ in train\.lr"):
        sweep.tabulate({"a": run(0, "paper", 1), "b": run(0.1, "paper", 1, **{"train.lr": 1})})


@pytest.mark.pipeline
def test_the_guides_commands_end_in_a_plot_and_name_a_failed_run(outside, capsys):
    with pytest.raises(SystemExit, match="No finished experiment"):
        sweep.main([])
    page = (ROOT / "docs/sweep.md").read_text(encoding="utf-8")
    *commands, last = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines()
    assert last == "python -m paper.sweep"
    (outside / "fail evaluate 2 paper").touch()
    for key, value in (("name", "test"), ("email", "test@example.invalid")):
        subprocess.run(["git", "config", f"user.{key}", value], check=True)
    for command in commands:
        fewer = re.sub(r"fraction=\S+", "fraction=0.45", command).replace("seed=1", "seed=1,2")
        subprocess.run([sys.executable, "-m", *shlex.split(fewer)], check=True)
    sweep.main([])
    assert "sweep-4 failed" in capsys.readouterr().out
    robust = pd.read_csv("metrics/sweep/sweep.csv").query("method == 'robust'")
    assert robust[["scheme", "rate", "seed", "fd_resnet18"]].to_numpy().tolist() == [
        ["paper", 0.45, 1, 14],
        ["profile", 0.45, 1, 10],
        ["profile", 0.45, 2, 12],
    ]
    assert Path("metrics/sweep/sweep.png").stat().st_size
