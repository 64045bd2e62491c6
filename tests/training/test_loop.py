import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rkm.genrkm.fitting import reweight
from rkm.genrkm.models.building import build_for
from rkm.genrkm.models.inference import reconstruct
from rkm.genrkm.outliers.fitting import Criteria
from rkm.genrkm.trained import train
from rkm.training.loop import Schedule, Trainer, sampled_batches
from rkm.utils.errors import RKMError

kinds = pytest.mark.parametrize("kind", ["gen_rkm", "vae"])


@pytest.fixture(autouse=True)
def store_every_epoch(monkeypatch):
    monkeypatch.setattr("rkm.training.loop.STORE_SPACING", 0)


def small(images, kind="gen_rkm"):
    return build_for(images, kind, [8, 16], 4, seed=0)


def interrupt_at_step(model, step):
    steps = iter(range(10**6))

    def hook(*_):
        if model.training and next(steps) == step:
            raise KeyboardInterrupt

    model.decoder[1].register_forward_hook(hook)
    return model


def assert_same(first, second):
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)
    assert first.history == second.history
    assert torch.equal(first.weights, second.weights)
    torch.testing.assert_close(first.scores, second.scores, rtol=0, atol=0)


@kinds
def test_learns_to_beat_the_mean_image_on_new_images(digits, kind):
    trained = train(small(digits, kind), digits[:500], Schedule(25, 3e-3, 50, 0))
    error = (reconstruct(trained.model, digits[500:]) - digits[500:] / 255).square().mean()
    assert error < 0.9 * ((digits[500:] - digits[:500].float().mean(0)) / 255).square().mean()


def test_a_decaying_rate_is_that_of_torchs_linear_scheduler(digits):
    images = digits[:40]
    ours = train(small(images), images, Schedule(4, 1e-2, 40, 0, decay=True)).model
    peer = small(images)
    optimizer = torch.optim.Adam(peer.parameters(), 1e-2)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=4)
    for _ in range(4):
        optimizer.zero_grad()
        peer.loss(peer.prepare(images), torch.ones(40), torch.empty(40, 0))["loss"].backward()
        optimizer.step()
        scheduler.step()
    torch.testing.assert_close(ours.decoder[-2].bias, peer.decoder[-2].bias, atol=1e-4, rtol=0)


@kinds
@pytest.mark.parametrize("decay", [False, True])
def test_resumed_training_ends_with_the_same_model(digits, tmp_path, kind, decay):
    schedule, path = Schedule(4, 1e-3, 100, 0, decay), tmp_path / "resume"
    with pytest.raises(KeyboardInterrupt):
        train(interrupt_at_step(small(digits, kind), 15), digits, schedule, resume_file=path)
    # Two epochs of six steps remain; starting afresh would reach the interruption.
    resumed = train(interrupt_at_step(small(digits, kind), 12), digits, schedule, resume_file=path)
    assert_same(resumed, train(small(digits, kind), digits, schedule))


@pytest.mark.parametrize("step", [3, 8, 20])
def test_resumed_reweighting_ends_with_the_same_model_in_any_round(dirty_digits, tmp_path, step):
    images = dirty_digits[0][:180]

    def run(stop_at, path):
        base = train(small(images), images, Schedule(2, 1e-3, 30, 0))
        interrupt_at_step(base.model, stop_at)
        criteria = Criteria()
        return reweight(base, images, criteria, Schedule(4, 1e-3, 30, 0), 3, resume_file=path)

    with pytest.raises(KeyboardInterrupt):
        run(step, tmp_path / "resume")
    assert_same(run(24 - step // 6 * 6, tmp_path / "resume"), run(-1, None))


def test_a_remainder_never_makes_a_short_batch(digits):
    model, sizes = small(digits), []
    model.decoder[1].register_forward_hook(lambda _, inputs, output: sizes.append(len(output)))
    train(model, digits[:202], Schedule(1, 1e-3, 100, 0))
    assert sizes == [101, 101]


@kinds
@pytest.mark.parametrize("network", ["encoder", "decoder"])
def test_non_finite_loss_names_a_remedy_and_stores_nothing(digits, tmp_path, kind, network):
    model = small(digits, kind)
    getattr(model, network)[1].register_forward_hook(lambda _, inputs, output: output * math.nan)
    with pytest.raises(RKMError, match=r"not finite\. Lower the learning rate.*to 0\.001"):
        train(model, digits, Schedule(2, 0.01, 100, 0), resume_file=tmp_path / "resume")
    assert not list(tmp_path.iterdir())


def test_a_huge_learning_rate_is_reported(digits):
    with pytest.raises(RKMError, match="Lower the learning rate"):
        train(small(digits, "vae"), digits, Schedule(3, 1.0, 100, 0))


@kinds
def test_images_of_weight_zero_change_nothing(digits, kind):
    def fitted(filler):
        images = torch.cat([digits[:150], torch.full_like(digits[:50], filler)])
        trainer = Trainer(small(digits, kind), images, Schedule(2, 1e-3, 100, 0), [], None)
        trainer.weights = torch.tensor([1.0] * 150 + [0.0] * 50)
        trainer.rows_by_hash = torch.arange(200)  # the same batches, whatever the filler
        if kind == "gen_rkm":
            trainer.weights += 1e-20  # J divides by the weights
        trainer.run_until(2, "")
        return reconstruct(trainer.finalize(), digits)

    torch.testing.assert_close(fitted(0), fitted(255))


@given(
    st.lists(st.sampled_from([1e-4, 0.3, 1.0]), min_size=1, max_size=50),
    st.integers(1, 20),
    st.integers(1, 8),
)
def test_a_row_is_drawn_as_often_as_its_weight_says(weights, steps, size):
    weights, rng = torch.tensor(weights), torch.Generator().manual_seed(0)
    epoch = sampled_batches(torch.arange(len(weights)).flip(0), weights, steps, size, rng)
    assert [len(batch) for batch in epoch] == [size] * steps
    counts = torch.cat(epoch).bincount(minlength=len(weights))
    assert (counts - steps * size * weights / weights.sum()).abs().max() <= 1


@given(st.integers(1, 10**6))
def test_a_budget_in_steps_is_kept(total):
    schedule = Schedule.of_steps(total, 1e-3, 8, 0)
    assert abs(schedule.epochs * schedule.steps - total) <= 0.05 * total
