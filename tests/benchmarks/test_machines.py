import gzip
from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import ParameterGrid

from benchmarks import family
from benchmarks.machines import datasets
from benchmarks.machines.quality import choose_settings, meets_mark
from benchmarks.machines.tasks import all_tasks

TASKS = all_tasks(None)


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_the_pass_marks_are_met(task):
    ours = [entry for entry in task.entries if entry.mark is not None]
    scores = [task.score(entry.build(**entry.reference), *task.data()) for entry in ours]
    assert ours
    assert all(map(meets_mark, [task] * len(ours), ours, scores)), scores


def test_peers_get_as_many_candidates(tmp_path):
    for task in all_tasks(tmp_path):
        assert len({len(ParameterGrid(e.grid)) for e in task.entries if e.grid}) == 1, task.name


@pytest.mark.parametrize("task", TASKS[:2], ids=["highest R²", "least error"])
def test_cross_validation_prefers_the_better_setting(task):
    entry = replace(task.entries[0], grid={"C": (1e-6, 1, 1e-5)})
    assert choose_settings(task, entry, task.data()[0]) == {"C": 1}


@pytest.mark.parametrize(("mark", "status", "word"), [(0.3, 0, "met"), (0.9, 1, "MISSED")])
def test_a_missed_mark_fails_the_run(mark, status, word, monkeypatch, capsys):
    task = replace(TASKS[0], entries=[replace(TASKS[0].entries[0], mark=mark)])
    monkeypatch.delenv("RKM_DATA", raising=False)
    monkeypatch.setattr(family, "all_tasks", lambda _: [task])
    assert family.main(["--only", "reference"]) == status
    printed = capsys.readouterr().out
    assert f"{mark} {word}" in printed
    assert "Skipping everything on Fashion-MNIST" in printed


def test_fashion_mnist_is_read_from_its_folder(tmp_path, capsys):
    with pytest.raises(SystemExit):
        family.main(["--fashion", str(tmp_path)])
    assert "lacks train-images" in capsys.readouterr().err
    for name in datasets.FASHION_FILES:
        content = bytes(16) + b"\xff" * 784 * 3 if "images" in name else bytes(8) + b"\4\5\6"
        (tmp_path / name).write_bytes(gzip.compress(content))
    train, test = datasets.fashion(tmp_path, 3, 2)
    assert np.array_equal(train.X, np.ones((3, 784)))
    assert test.y.tolist() == [4, 5]
