import torch
from hypothesis import given
from hypothesis import strategies as st

from rkm.training import loop
from rkm.training.loop import Schedule


@given(
    st.lists(st.sampled_from([1e-4, 0.3, 1.0]), min_size=1, max_size=50),
    st.integers(1, 20),
    st.integers(1, 8),
)
def test_a_row_is_drawn_as_often_as_its_weight_says(weights, steps, size):
    weights, rng = torch.tensor(weights), torch.Generator().manual_seed(0)
    epoch = loop.drawn(torch.arange(len(weights)).flip(0), weights, steps, size, rng)
    assert [len(batch) for batch in epoch] == [size] * steps
    counts = torch.cat(epoch).bincount(minlength=len(weights))
    assert (counts - steps * size * weights / weights.sum()).abs().max() <= 1


@given(st.integers(1, 10**6))
def test_a_budget_in_steps_is_kept(total):
    schedule = Schedule.of_steps(total, 1e-3, 8, 0)
    assert abs(schedule.epochs * schedule.steps - total) <= 0.05 * total
