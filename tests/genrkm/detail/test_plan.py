import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from rkm.genrkm.detail.flow import Denoiser
from rkm.genrkm.detail.plan import (
    MAX_SHOWINGS,
    Budget,
    default_plan,
    widest_affordable,
)


def on_a_device(flops, seconds, side):
    """The plan for a device of this speed, from torch's own count of the arithmetic."""

    def steps_for(width, batch_size):
        with torch.device("meta"), FlopCounterMode(display=False) as counter:
            network = Denoiser((side, side, 3), 64, width)
            network(torch.zeros(1, 6, side, side), torch.zeros(1), torch.zeros(1, 64))
        return flops * seconds / (3 * counter.get_total_flops() * batch_size)

    return widest_affordable(Budget(seconds / 60), steps_for)


@pytest.mark.parametrize("side", [64, 128])
def test_ten_minutes_at_100_teraflops_train_tens_of_millions_of_weights(side):
    plan = on_a_device(1e14, 600, side)
    with torch.device("meta"):
        weights = sum(p.numel() for p in Denoiser((side, side, 3), 64, plan.width).parameters())
    assert weights > 1e7
    assert plan.steps > 10_000


def test_the_network_and_its_training_both_grow_with_the_time():
    plans = [on_a_device(1.5e11, 60 * minutes, 32) for minutes in (1, 15, 60, 1000)]
    for values in ([p.width for p in plans], [p.steps * p.batch_size for p in plans]):
        assert values == sorted(set(values))


@given(st.integers(8, 256), st.integers(22, 10**6))
def test_the_default_shows_no_image_often_enough_to_learn_it_by_heart(side, count):
    plan = default_plan(Budget(), side**2, count)
    assert 100 < plan.steps <= 1.05 * MAX_SHOWINGS * count / plan.batch_size


@given(st.integers(4, 512), st.integers(1, 500), st.integers(1, 10**6))
def test_what_the_user_gives_is_kept(width, batch_size, steps):
    assert default_plan(Budget(None, width, batch_size, steps), 1024, 3000) == (
        width,
        batch_size,
        steps,
    )
