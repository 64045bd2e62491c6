import pickle
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from rkm import RobustGenRKM
from rkm.experiments.contamination import corrupt
from rkm.genrkm import fitting
from tests.processes import Python


@pytest.fixture(scope="module")
def images(dirty_digits):
    return dirty_digits[0][:400, :, :, 0].numpy()


def quick(**parameters):
    return RobustGenRKM(**{"n_components": 3, "epochs": 2, "random_state": 0} | parameters)


def test_flags_the_noisy_images_with_scikit_learns_signs(fitted, images, dirty_digits):
    truth = dirty_digits[1][:400]
    assert fitted.outlier_mask_[truth].mean() > 0.97
    assert fitted.outlier_mask_[~truth].mean() < 0.03
    assert_array_equal(fitted.score_samples(images), -fitted.outlier_scores_)
    assert_array_equal(fitted.predict(images), np.where(fitted.outlier_mask_, -1, 1))
    assert_allclose(fitted.weights_, np.where(fitted.outlier_mask_, 1e-4, 1))


def test_an_images_results_do_not_depend_on_its_company(fitted, images):
    for method in (fitted.score_samples, fitted.transform, fitted.denoise):
        assert_allclose(method(images[5:6]), method(images[:9])[5:6], atol=1e-3)


def test_samples_are_repeatable_and_clean(fitted, digits):
    samples = fitted.sample(200, random_state=0)
    assert_array_equal(samples, fitted.sample(200, random_state=0))
    assert not np.array_equal(samples, fitted.sample(200, random_state=1))
    assert samples.mean() == pytest.approx(digits.numpy().mean() / 255, abs=0.02)
    assert samples[:, :, 0].max() < 0.3  # Real digits leave the first column black.


def test_search_denoises_better_than_projection_and_spares_clean_images(mnist):
    model = RobustGenRKM(epochs=8, random_state=0).fit(mnist[0][:600])
    clean = mnist[0][-50:]
    noisy = corrupt(clean, "noise", np.random.default_rng(0))

    def error(answer):
        return np.abs(answer - clean / 255).mean()

    assert error(model.denoise(noisy)) < 0.7 * error(
        model.inverse_transform(model.transform(noisy))
    )
    assert error(model.denoise(noisy)) < 0.8 * error(np.median(mnist[0][:600], 0) / 255)
    assert error(model.denoise(clean)) < 1.1 * error(
        model.inverse_transform(model.transform(clean))
    )


@settings(max_examples=8)
@given(st.integers(8, 40), st.integers(8, 70), st.sampled_from([(), (1,), (3,), (4,)]))
def test_images_come_back_in_the_layout_they_came_in(height, width, colours):
    check_layout((20, height, width, *colours))


@pytest.mark.parametrize("shape", [(20, 256, 255), (20, 8, 256, 3), (20, 129, 9)])
def test_extreme_sizes(shape):
    check_layout(shape)


def check_layout(shape):
    images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    model = quick(epochs=1, evidence="model").fit(images)
    codes = model.transform(images[:2])
    assert codes.shape == (2, 3)
    for output in (model.sample(2), model.denoise(images[:2]), model.inverse_transform(codes)):
        assert (output.shape, output.dtype) == ((2, *shape[1:]), np.float32)
        assert 0 <= output.min() <= output.max() <= 1


def test_type_order_and_memory_layout_change_nothing(images):
    expected = quick().fit(images[:100]).outlier_scores_
    frozen = np.asfortranarray(images[:100])
    frozen.flags.writeable = False
    for variant in (images[:100] / 255, list(images[:100, :, :, None]), frozen):
        assert_array_equal(quick().fit(variant).outlier_scores_, expected)
    assert_allclose(quick().fit(images[99::-1]).outlier_scores_[::-1], expected, atol=1e-3)


def test_mostly_duplicates_still_give_the_right_flags(images, dirty_digits):
    truth = dirty_digits[1][:100]
    copies = images[:100][~truth][:1].repeat(400, axis=0)
    flagged = quick(epochs=6).fit(np.vstack([images[:100], copies])).outlier_mask_
    assert flagged[:100][truth].mean() > 0.9
    assert not flagged[100:].any()


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        (lambda x: x.astype(float), "Divide by 255"),
        (lambda x: x / 127.5 - 1, r"\(images \+ 1\) / 2"),
        (lambda x: x.astype(int), "astype"),
        (lambda x: (x > 99).astype(np.uint8), "Multiply them by 255"),
        (
            lambda x: np.where(np.arange(400)[:, None, None] == 7, np.nan, x / 255),
            "Image 7 has NaN",
        ),
        (lambda x: x.reshape(400, -1), "reshape"),
        (lambda x: x[:, None], "transpose"),
        (lambda x: x[0, :, :, None].repeat(3, 2), r"image\[None\]"),
        (lambda x: x[:, :7], "Enlarge"),
        (lambda x: x[:0], "empty"),
        (lambda x: x[:19], "at least 20"),
        (lambda x: x[:1].repeat(50, 0), "only 1 distinct"),
        (lambda x: "photos/", "does not exist"),
    ],
)
def test_bad_images_are_refused_with_the_remedy(images, change, remedy):
    with pytest.raises(ValueError, match=remedy):
        quick().fit(change(images))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_components", 0), ("n_components", 2.5), ("epochs", 0), ("contamination", 5)),
        *(("contamination", "5%"), ("learning_rate", 0), ("device", "gpu")),
        *(("encoder", nn.Flatten()), ("size", 257), ("scheme", "none"), ("scheme_params", 3)),
    ],
)
def test_bad_parameters_are_named(images, name, value):
    with pytest.raises(ValueError, match=name):
        quick(**{name: value}).fit(images)


def test_misuse_after_or_before_fitting(fitted, images):
    with pytest.raises(ValueError, match=r"\(N, 6\)"):
        fitted.inverse_transform(np.zeros(6))
    for method in (
        "transform",
        "predict",
        "denoise",
        "explain",
        "outliers",
        "report",
        "inverse_transform",
        "sample",
        "save",
    ):
        with pytest.raises(NotFittedError):
            getattr(quick(), method)(images)


def test_clone_pickle_and_pipeline(fitted, images, digits):
    assert clone(fitted).get_params() == fitted.get_params()
    assert not hasattr(clone(fitted), "weights_")
    assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).transform(images), fitted.transform(images)
    )
    bright = digits[:200].float().mean((1, 2, 3)).numpy() > 78
    steps = make_pipeline(quick(n_components=8), StandardScaler(), RidgeClassifier())
    assert steps.fit(digits[:200].numpy(), bright).score(digits[:200].numpy(), bright) > 0.7


def test_quiet_unless_verbose_and_global_random_state_untouched(images, capfd):
    state = torch.get_rng_state()
    quick().fit(images[:50]).denoise(images[:2])
    assert capfd.readouterr() == ("", "")
    assert torch.equal(state, torch.get_rng_state())
    quick(verbose=True).fit(images[:50])
    assert "epoch" in capfd.readouterr().err


def test_warm_start_goes_on_from_the_fitted_model(images, digits):
    def error(model):
        return np.square(model.inverse_transform(model.transform(new)) - new / 255).mean()

    new = digits[400:, :, :, 0].numpy()
    model = quick(epochs=5, warm_start=True).fit(images[:200])
    first = error(model)
    assert error(model.fit(images[100:])) < 0.9 * first
    assert len(model.weights_) == 300
    with pytest.raises(ValueError, match="n_components cannot change"):
        deepcopy(model).set_params(n_components=4).fit(images)
    assert error(model.set_params(warm_start=False).fit(images[:200])) == first


class Encoder(nn.Module):
    def __init__(self, features=12):
        super().__init__()
        self.convolution = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.1))
        self.linear = nn.Linear(144, features)

    def forward(self, x):
        return self.linear(self.convolution(x).view(len(x), -1))


def decoder(features=12):
    return nn.Sequential(nn.Linear(features, 64), nn.Sigmoid(), nn.Unflatten(1, (1, 8, 8)))


def test_own_networks_train_save_and_load(images, tmp_path):
    model = quick(encoder=Encoder(), decoder=decoder(), epochs=6)
    untouched = deepcopy(model.encoder.state_dict())
    scores = model.fit(images[:200]).outlier_scores_
    torch.testing.assert_close(model.encoder.state_dict(), untouched)
    assert_array_equal(clone(model).fit(images[:200]).outlier_scores_, scores)
    path = tmp_path / "model"
    model.save(path)
    loaded = RobustGenRKM.load(path, encoder=Encoder(), decoder=decoder())
    assert_array_equal(loaded.denoise(images[:3]), model.denoise(images[:3]))
    with pytest.raises(ValueError, match="custom networks"):
        RobustGenRKM.load(path)
    with pytest.raises(ValueError, match="do not fit these networks"):
        RobustGenRKM.load(path, encoder=Encoder(9), decoder=decoder(9))
    with pytest.raises(ValueError, match=r"decoder gives \(N, 64\)"):
        quick(encoder=Encoder(), decoder=decoder()[:2]).fit(images)


def test_a_built_in_scheme_is_chosen_by_name_and_saved(images, tmp_path):
    model = quick(scheme="paper").fit(images)
    assert not np.allclose(model.outlier_scores_, quick().fit(images).outlier_scores_)
    model.save(tmp_path / "model")
    loaded = RobustGenRKM.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert_allclose(loaded.score_samples(images), -model.outlier_scores_, rtol=1e-4)


def test_a_saved_model_opens_whole_and_a_new_process_agrees(fitted, images, tmp_path):
    fitted.save(tmp_path / "model")
    loaded = RobustGenRKM.load(str(tmp_path / "model"))
    assert loaded.get_params() == fitted.get_params()
    assert_array_equal(loaded.outlier_mask_, fitted.outlier_mask_)
    assert_array_equal(loaded.sample(3, random_state=0), fitted.sample(3, random_state=0))
    assert_array_equal(loaded.denoise(images[:3]), fitted.denoise(images[:3]))
    np.save(tmp_path / "images.npy", images)
    script = (
        "import numpy, rkm; model = rkm.RobustGenRKM.load('model');"
        "numpy.save('scores', model.score_samples(numpy.load('images.npy')))"
    )
    Python("-c", script, cwd=tmp_path).finish()
    assert_array_equal(np.load(tmp_path / "scores.npy"), -fitted.outlier_scores_)


@pytest.mark.filterwarnings("error")
def test_a_read_only_memory_map_is_not_copied(digits, tmp_path, monkeypatch):
    np.save(tmp_path / "images.npy", digits[:100])
    mapped = np.load(tmp_path / "images.npy", mmap_mode="r")
    seen, fit_new = [], fitting.fit_new
    monkeypatch.setattr(fitting, "fit_new", lambda *given: seen.append(given[1]) or fit_new(*given))
    RobustGenRKM(3, epochs=1, batch_size=20).fit(mapped)
    assert np.shares_memory(seen[0].numpy(), mapped)


@pytest.mark.parametrize(
    "parameters", [{"model": "vae"}, {"sigma": 0}, {"batch_size": 10}, {"batch_size": 50.0}]
)
def test_a_bad_model_sigma_or_batch_size_is_named(digits, parameters):
    with pytest.raises(ValueError, match=f"{next(iter(parameters))}=.* is not valid"):
        RobustGenRKM(**parameters).fit(digits)
