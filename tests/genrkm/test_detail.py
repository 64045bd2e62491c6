import pickle
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import NearestNeighbors

from rkm import RobustGenRKM
from rkm.experiments.metrics.samples import Moments, frechet_distance
from rkm.genrkm import detail
from rkm.genrkm.detail import Detail, draw, with_detail
from rkm.io import checkpoint
from rkm.training import loop
from rkm.training.step import Step
from rkm.utils.errors import RKMError


@pytest.fixture(scope="module")
def images(dirty_digits):
    return dirty_digits[0][:400]


@pytest.fixture(scope="module")
def detailed(images):
    """`fitted`, with detail."""
    model = RobustGenRKM(6, epochs=30, detail=True, detail_steps=400, random_state=0)
    return model.fit(images[..., 0].numpy())


def distance(samples, real):
    rows = samples.reshape(len(samples), -1), real.flatten(1).numpy() / 255
    return frechet_distance(*map(Moments.of, rows))


def test_detail_brings_samples_nearer_to_real_images_and_copies_none(fitted, detailed, digits):
    plain, sharp = (model.sample(600, 0) for model in (fitted, detailed))
    assert distance(sharp, digits) < 0.75 * distance(plain, digits)  # 0.5 to 0.67, by seed
    assert 0 <= sharp.min() < sharp.max() <= 1
    search = NearestNeighbors(n_neighbors=1).fit(digits[:400].flatten(1) / 255)
    ours, among_themselves = search.kneighbors(sharp.reshape(600, -1))[0], search.kneighbors()[0]
    assert np.median(ours) > 0.8 * np.median(among_themselves)


def test_detail_changes_nothing_but_the_samples(fitted, detailed):
    assert_array_equal(detailed.outlier_scores_, fitted.outlier_scores_)
    codes = fitted.codes_[:5]
    assert_array_equal(detailed.inverse_transform(codes), fitted.inverse_transform(codes))
    assert_array_equal(fitted.draw(codes), fitted.inverse_transform(codes))


def test_flagged_images_are_not_learnt(fitted, images):
    """Most of the set is noise here. The edge columns of clean digits are black."""
    noise = torch.randint(256, (800, 8, 8, 1), generator=torch.Generator().manual_seed(0)).byte()
    data, trained = torch.cat([images, noise]), fitted._trained
    weights = torch.cat([trained.weights, torch.full((800,), 1e-4)])

    def haze(weights):
        learnt = with_detail(replace(trained, weights=weights), data, 100, 0)
        return draw(learnt, trained.retained_codes, np.arange(len(trained.retained_codes)))[:, :, 0]

    assert haze(weights).mean() < 0.3 * haze(torch.ones_like(weights)).mean()


def test_along_a_path_only_the_code_moves(detailed):
    code = detailed.codes_[0]
    same, near, far = detailed.draw([code, code * 1.001, detailed.codes_[1]])
    assert_allclose(detailed.draw([code])[0], same, atol=1e-4)
    other_noise = detailed.draw([code], random_state=1)[0]
    assert (
        abs(near - same).max() < 0.02 < 0.1 < min(abs(x - same).max() for x in (far, other_noise))
    )


def test_an_untrained_flow_gives_white_noise_of_the_residuals_scale(fitted, monkeypatch):
    """For that, its velocity is exact, so only the sampler's steps can err."""
    monkeypatch.setattr(detail, "SAMPLING_STEPS", 200)
    flow, rng = Detail(fitted._trained.model, widths=(2,)), torch.Generator().manual_seed(0)
    flow.scale.fill_(0.1)
    outline = torch.full((100, 1, 8, 8), 0.5)
    with torch.no_grad():
        drawn = flow.draw(outline, lambda: torch.randn(outline.shape, generator=rng))
    assert (drawn.mean(), drawn.std()) == pytest.approx((0.5, 0.1), abs=0.005)


def test_a_step_reads_no_value_and_mixes_no_devices(fitted, images):
    flow = Detail(deepcopy(fitted._trained.model).to("meta"))
    assert Step(flow, 1e-3)(images[:8], torch.ones(8), torch.zeros(8, flow.noise_width)).is_meta


def test_an_interrupted_fit_goes_on_to_the_same_model(images, tmp_path, monkeypatch, capsys):
    def fit(**more):
        model = RobustGenRKM(4, epochs=2, detail=True, detail_steps=20, random_state=0)
        return model.set_params(verbose=True).fit(images, **more)

    def tired(trainer, seed):
        if isinstance(trainer.model, Detail) and trainer.epochs_done == 4:
            raise KeyboardInterrupt
        return run_epoch(trainer, seed)

    run_epoch, path = loop.Trainer._run_epoch, tmp_path / "resume"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(loop, "STORE_SPACING", 0)
        patch.setattr(loop.Trainer, "_run_epoch", tired)
        fit(resume_file=path)
    assert_array_equal(fit(resume_file=path).sample(4, 0), fit().sample(4, 0))
    assert "Resuming after epoch 4" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == [path]


def test_a_warm_start_goes_on_from_the_detail_it_has(detailed, images):
    further = deepcopy(detailed).set_params(warm_start=True, epochs=1, learning_rate=1e-6)
    further.set_params(detail_steps=10).fit(images[..., 0].numpy())
    afresh = with_detail(detailed._trained, images, 10, 0).detail
    old, new = (model._trained.detail["network.last.weight"] for model in (detailed, further))
    assert 0 < (new - old).norm() < 0.5 * (afresh["network.last.weight"] - old).norm()


def test_files_and_pickles_keep_the_detail(detailed, fitted, tmp_path):
    detailed.save(tmp_path / "detailed")
    fitted.save(tmp_path / "plain")
    for copy in (RobustGenRKM.load(tmp_path / "detailed"), pickle.loads(pickle.dumps(detailed))):
        assert copy.get_params() == detailed.get_params()
        assert_array_equal(copy.sample(4, 0), detailed.sample(4, 0))
    assert "detail" not in checkpoint.read(tmp_path / "plain")[1]["extras"]["parameters"]


@pytest.mark.parametrize("given", [{"detail": "yes"}, {"detail_steps": 0}, {"detail_steps": 1.5}])
def test_bad_parameters_are_named(images, given):
    with pytest.raises(RKMError, match=next(iter(given))):
        RobustGenRKM(**given).fit(images)
