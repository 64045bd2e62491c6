import sys

import numpy as np
import pytest
import torch

from benchmarks.speed import __main__ as command
from benchmarks.speed import parts, race
from benchmarks.speed.images import enlarged_digits
from paper.speed_tables import training_speed
from rkm import RobustGenRKM
from rkm.experiments.datasets.split import Split
from rkm.utils.devices import device_name


@pytest.fixture
def digits():
    return enlarged_digits()[:100], enlarged_digits()[100:150]


def test_the_fit_that_is_timed_is_the_shortest_to_reach_the_target(digits, monkeypatch):
    train, held_out = digits
    estimator = RobustGenRKM(evidence="model", epochs=2, precision="float32", random_state=3)
    redrawn = estimator.fit(train).inverse_transform(estimator.transform(held_out))
    monkeypatch.setattr(race, "TARGET", 1.0001 * np.square(redrawn - held_out / 255).mean())
    monkeypatch.setattr(race, "OUR_EPOCHS", range(1, 4))
    finish = race.shortest_fit(train, held_out, seed=3)
    assert finish.epochs == 2
    assert 0 < finish.epoch_seconds < finish.seconds


def test_a_missed_target_fails_and_its_figures_reach_the_table(digits, monkeypatch, tmp_path):
    monkeypatch.setattr(parts, "_mnist", lambda: Split(*digits))
    monkeypatch.setattr(race, "MAX_LITERAL_EPOCHS", 2)
    monkeypatch.setattr(race, "OUR_EPOCHS", [1])
    output = str(tmp_path / "speed")
    monkeypatch.setattr(sys, "argv", ["speed", "target", "--precision", "float32", "-o", output])
    with pytest.raises(SystemExit, match="1"):
        command.main()
    header, _, *rows = training_speed(tmp_path).splitlines()
    assert device_name(torch.device("cpu")) in header
    assert "float32" in header
    assert "| Literal recipe: epochs | 2 |" in rows
    assert "| Whole fit: epochs | 1 |" in rows
