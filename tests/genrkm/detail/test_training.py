import pickle
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from rkm import RobustGenRKM
from rkm.experiments.metrics.samples import Moments, frechet_distance
from rkm.genrkm.detail import flow, training
from rkm.genrkm.detail.codes import CodeSpace, thumbnails_of
from rkm.genrkm.detail.flow import Flow
from rkm.genrkm.detail.plan import Budget, Plan
from rkm.genrkm.detail.training import DetailJob, with_detail
from rkm.genrkm.latent import Generator
from rkm.io import checkpoint
from rkm.scan import backbone
from rkm.training import loop
from rkm.training.step import Step
from rkm.utils.errors import RKMError

GREY = CodeSpace(torch.full((64,), 0.5), torch.zeros(64, 2), torch.zeros(2, 64))
QUICK = {"epochs": 2, "detail": True, "detail_steps": 20}


@pytest.fixture(autouse=True)
def few_measured_samples(monkeypatch):
    monkeypatch.setattr(training, "MEASURED_SAMPLES", 30)


def distance(samples, real):
    rows = samples.reshape(len(samples), -1), real.flatten(1).numpy() / 255
    return frechet_distance(*map(Moments.of, rows))


def test_detail_brings_samples_nearer_to_real_images(fitted, detailed, digits):
    plain, sharp = (model.sample(600, 0) for model in (fitted, detailed))
    assert distance(sharp, digits) < 0.75 * distance(plain, digits)
    assert 0 <= sharp.min() < sharp.max() <= 1


def test_detail_changes_nothing_but_the_samples(fitted, detailed):
    assert_array_equal(detailed.outlier_scores_, fitted.outlier_scores_)
    codes = fitted.codes_[:5]
    assert_array_equal(detailed.inverse_transform(codes), fitted.inverse_transform(codes))
    assert_array_equal(fitted.draw(codes), fitted.inverse_transform(codes))


def test_the_loss_of_every_epoch_is_kept(fitted, detailed):
    history = dict(detailed.loss_history_)
    of_detail = history.pop("detail")
    assert history == fitted.loss_history_
    assert len(history["mse"]) == 30
    assert history["mse"][-1] < history["mse"][0]
    assert of_detail[-1] < of_detail[0] < 1  # An untrained flow has at most 1.


def test_flagged_images_are_not_learnt(fitted, images):
    """Most of the set is noise here. The edge columns of clean digits are black."""
    noise = torch.randint(256, (800, 8, 8, 1), generator=torch.Generator().manual_seed(0)).byte()
    weights = torch.cat([fitted._trained.weights, torch.full((800,), 1e-4)])

    def haze(weights):
        trained = replace(fitted._trained, weights=weights, scores=None, codes=weights[:, None])
        job = DetailJob(Budget(steps=30), mirror=False)
        learnt = with_detail(trained, torch.cat([images, noise]), None, 0, job)
        return Generator(learnt).sample(50, np.random.default_rng(0))[:, :, 0].mean()

    assert haze(weights) < 0.2 * haze(torch.ones_like(weights))


def test_a_mirrored_image_is_learnt_with_its_own_code(detailed, images):
    model, rng = deepcopy(detailed._generator.detail.flow), torch.Generator().manual_seed(0)
    batch, weights = model.prepare(images[:8]), torch.ones(8)
    codes = torch.randn(8, 2, len(model.preimage), generator=rng)
    noise = torch.randn(8, model.noise_width, generator=rng)
    noise[:, 1] = 1
    by_hand = model.loss(batch.flip(3), weights, noise, codes.flip(1))
    assert by_hand != model.loss(batch, weights, noise, codes)
    model.mirrors = True
    assert model.loss(batch, weights, noise, codes)["loss"].item() == pytest.approx(
        by_hand["loss"].item()
    )


def test_a_shifted_image_is_learnt_with_the_code_of_its_own_thumbnail():
    rng = torch.Generator().manual_seed(0)
    images = torch.randint(256, (30, 20, 31, 3), generator=rng, dtype=torch.uint8)
    views = thumbnails_of(images).flatten(1), torch.randn(30, 4, generator=rng)
    space = CodeSpace.fit(*views, torch.ones(30), 5, 1, False)
    model = Flow((20, 31, 3), space, Plan(4, 1, 1))
    model.variance.fill_(0.5)
    noise = torch.zeros(30, model.noise_width)
    noise[:, 1:4] = torch.tensor([1, 9.0, -9])  # as far up and as far to the right as it goes
    padded = np.pad(images, [(0, 0), (0, 2), (3, 0), (0, 0)], "reflect")
    shifted = torch.from_numpy(padded[:, 2:, :-3].copy())

    def loss(images, noise):
        codes = space.encode(thumbnails_of(images).flatten(1), views[1])[:, None].expand(-1, 2, -1)
        return model.loss(model.prepare(images), torch.ones(30), noise, codes)["loss"].item()

    assert loss(images, noise) == pytest.approx(loss(shifted, 0 * noise), rel=1e-5)
    assert loss(images, noise) != pytest.approx(loss(images, 0 * noise), rel=1e-3)


def test_an_untrained_flow_gives_white_noise_about_the_preimage(monkeypatch):
    """For that, its linear estimate is exact, so only the sampler's steps can err."""
    monkeypatch.setattr(flow, "SAMPLING_STEPS", 200)
    untrained = Flow((8, 8, 1), GREY, Plan(4, 1, 1))
    untrained.spread.fill_(0.1)
    with torch.no_grad():
        drawn = untrained.draw(torch.zeros(100, 2), np.arange(100))
    assert (drawn.mean(), drawn.std()) == pytest.approx((0.5, 0.1), abs=0.005)


def test_a_step_reads_no_value_and_mixes_no_devices(images):
    model = Flow((8, 8, 1), GREY, Plan(4, 1, 1)).to("meta")
    model.mirrors = True
    batch = images[:8], torch.ones(8), torch.zeros(8, model.noise_width), torch.zeros(8, 2, 2)
    assert Step(model, 1e-3)(*batch).is_meta


@pytest.mark.parametrize("shape", [(9, 30, 2), (21, 8, 4)])
def test_any_shape_is_drawn(shape, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (30, *shape), np.uint8)
    model = RobustGenRKM(2, **QUICK, evidence="model", detail_width=8)
    assert model.fit(images, samples_file=tmp_path / "s.png").sample(2, 0).shape == (2, *shape)
    assert Image.open(tmp_path / "s.png").height == 6 * (shape[0] + 1) - 1


@pytest.mark.parametrize("budget", [{"detail_steps": 20}, {"minutes": 0.01}])
def test_an_interrupted_fit_goes_on_to_the_model_of_its_plan(
    images, tmp_path, monkeypatch, capsys, budget
):
    def tired(trainer, seed):
        if trainer.resume_file and isinstance(trainer.model, Flow) and trainer.epochs_done == 4:
            raise KeyboardInterrupt
        return run_epoch(trainer, seed)

    run_epoch, path = loop.Trainer._run_epoch, tmp_path / "resume"
    model = RobustGenRKM(4, epochs=2, detail=True, verbose=True, **budget)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(loop, "STORE_SPACING", 0)
        patch.setattr(loop.Trainer, "_run_epoch", tired)
        model.fit(images, resume_file=path)
    model.fit(images, resume_file=path)
    assert "Resuming after epoch 4" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == [path]
    repeated = RobustGenRKM(4, epochs=2, detail=True, **model.detail_plan_).fit(images)
    assert_array_equal(model.sample(4, 0), repeated.sample(4, 0))


def test_the_order_of_the_images_does_not_matter(images):
    one, other = (RobustGenRKM(4, **QUICK).fit(each) for each in (images, images.flip(0)))
    assert_allclose(one.sample(4, 0), other.sample(4, 0), atol=0.02)


def test_a_warm_start_goes_on_from_the_detail_it_has_though_the_codes_change(detailed, images):
    further = deepcopy(detailed).set_params(warm_start=True, epochs=4, detail_steps=10)
    further.fit(images[10:, ..., 0].numpy())
    before, after = (model.loss_history_["detail"] for model in (detailed, further))
    assert after[: len(before)] == before
    assert np.mean(after[len(before) :]) < before[0]
    assert further._generator.detail.check.flags(images[detailed.weights_ == 1]).all()
    with pytest.raises(RKMError, match="detail_width cannot change"):
        further.set_params(detail_width=24).fit(images)


def test_a_flow_that_continues_reads_new_codes_as_it_read_the_earlier_ones(detailed):
    earlier, rng = detailed._generator.detail, torch.Generator().manual_seed(0)
    count = earlier.space.n_components
    rotation = torch.linalg.qr(torch.randn(count, count, generator=rng)).Q
    codes = 2 * earlier.codes @ rotation + 1
    later = Flow((8, 8, 1), earlier.space, earlier.plan, seed=1)
    later.continue_from(earlier.flow, codes, earlier.codes)
    inputs = torch.randn(5, 2, 8, 8, generator=rng), torch.rand(5, generator=rng)
    for name in ("network", "guide"):
        torch.testing.assert_close(
            getattr(later, name)(*inputs, codes[:5]),
            getattr(earlier.flow, name)(*inputs, earlier.codes[:5]),
            atol=1e-3,
            rtol=0,
        )


def test_a_warm_start_from_the_earlier_design_stops_and_keeps_the_network(digits):
    model = RobustGenRKM.load(Path(__file__).parents[2] / "fixtures/format3.safetensors")
    before = model.sample(2, 0)
    with pytest.raises(RKMError, match=r"earlier design.*warm_start=False"):
        model.set_params(warm_start=True).fit(digits[:100])
    assert_array_equal(model.sample(2, 0), before)


@pytest.mark.usefixtures("few_corruptions")
def test_the_scans_embedding_is_a_view_and_sampling_needs_no_backbone(
    album, tiny_backbone, monkeypatch
):
    model = RobustGenRKM(3, **QUICK, size=8, backbone=tiny_backbone).fit(album[0])
    with model._running():
        codes = model._encoded(album[0], None)[model._trained.retained]
    assert_allclose(codes, model._generator.codes, atol=1e-3)
    assert len(model._generator.detail.space.mean) > 3 * 64 + 3
    model.set_params(warm_start=True).fit(album[0])
    monkeypatch.delattr(backbone.Backbone, "__init__")
    assert model.sample(2).shape == model.walk(0, 2).shape == model.draw(model.codes_[:2]).shape


def test_files_and_pickles_keep_the_detail(detailed, fitted, tmp_path):
    detailed.save(tmp_path / "detailed")
    fitted.save(tmp_path / "plain")
    for copy in (RobustGenRKM.load(tmp_path / "detailed"), pickle.loads(pickle.dumps(detailed))):
        assert copy.get_params() == detailed.get_params()
        assert_array_equal(copy.sample(4, 0, label=3), detailed.sample(4, 0, label=3))
        for name in ("loss_history_", "detail_plan_", "copies_"):
            assert getattr(copy, name) == getattr(detailed, name)
    assert "detail" not in checkpoint.read(tmp_path / "plain")[1]["extras"]["parameters"]


@pytest.mark.parametrize(
    "given",
    [
        *({"detail": "yes"}, {"detail_steps": 0}, {"detail_steps": 1.5}, {"minutes": 0}),
        *({"detail_width": 1}, {"mirror": "no"}, {"minutes": 1, "detail_steps": 5}),
    ],
)
def test_bad_parameters_are_named(images, given):
    with pytest.raises(RKMError, match=next(iter(given))):
        RobustGenRKM(**given).fit(images)
