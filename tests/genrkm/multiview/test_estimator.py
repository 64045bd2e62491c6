import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.svm import SVC

from rkm import MultiViewGenRKM, RobustGenRKM
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError

FIXTURES = Path(__file__).parents[2] / "fixtures"
NAMES = np.array(["zero", "one", "two", "three", "four"])
DIGITS = load_digits(n_class=5)
ORDER = np.random.default_rng(0).permutation(len(DIGITS.target))
IMAGES, NUMBERS = DIGITS.images[ORDER] / 16, DIGITS.target[ORDER]
LABELS = NAMES[NUMBERS]
TRAIN, TEST = slice(700), slice(700, None)
SWAPPED = np.arange(700) % 10 == 0
DIRTY = NAMES[(NUMBERS[TRAIN] + SWAPPED * (1 + np.arange(700) // 10 % 4)) % 5]


def curve(count, seed):
    """Three views of a point on a circle: where it is, a table in other units, and its half."""
    angle = np.random.default_rng(seed).uniform(0, 2 * np.pi, (count, 1))
    table = np.hstack([1000 + 50 * np.sin(angle + 1), 1e-3 * np.cos(angle + 1)])
    return [np.hstack([np.cos(angle), np.sin(angle)]), table, angle[:, 0] < np.pi]


@pytest.fixture(scope="module")
def model():
    return MultiViewGenRKM(10, epochs=30, random_state=0).fit([IMAGES[TRAIN], DIRTY])


@pytest.fixture(scope="module")
def classify():
    classifier = SVC().fit(IMAGES.reshape(-1, 64), LABELS)
    return lambda images: classifier.predict(images.reshape(-1, 64))


def test_labels_are_inferred_for_new_images(model):
    images = IMAGES[TEST]
    given, labels = model.infer([images, None])
    assert given is images
    assert np.mean(labels == LABELS[TEST]) > 0.95


def test_swapped_labels_are_found_and_weighed_down(model):
    assert roc_auc_score(SWAPPED, model.outlier_scores_) > 0.98
    assert model.outlier_mask_[SWAPPED].mean() > 0.6
    assert model.outlier_mask_[~SWAPPED].mean() < 0.02
    assert_allclose(model.weights_, np.where(model.outlier_mask_, 1e-4, 1))


def test_draws_for_a_label_are_varied_repeatable_and_of_that_label(model, classify):
    asked = np.tile(NAMES, 40)
    drawn, again, other = (model.infer([None, asked], seed)[0] for seed in (0, 0, 1))
    assert np.mean(classify(drawn) == asked) > 0.9  # about 0.95, by the processor; chance is 0.2
    assert drawn[asked == "two"].var(0).sum() > 0.3 * IMAGES[LABELS == "two"].var(0).sum()
    assert_array_equal(drawn, again)
    assert np.abs(drawn - other).max() > 0.3


def test_the_code_of_a_label_alone_is_the_mean_of_its_kept_samples(model):
    kept = ~model.outlier_mask_ & (DIRTY == "one")
    expected = model.transform([IMAGES[TRAIN][kept], DIRTY[kept]]).mean(0)
    assert_allclose(model.transform([None, ["one"]])[0], expected, atol=1e-5)


def test_sampled_views_belong_together(model, classify):
    images, labels = model.sample(200, random_state=0)
    assert (images.shape, images.dtype) == ((200, 8, 8), np.float32)
    assert set(labels) == set(NAMES)
    assert np.mean(classify(images) == labels) > 0.95


def test_a_path_leads_gradually_from_one_sample_to_the_other(model):
    ends = IMAGES[[np.argmax(NUMBERS == 0), np.argmax(NUMBERS == 3)]]
    images, labels = model.interpolate([ends, None], 9)
    assert (len(labels), labels[0], labels[-1]) == (9, "zero", "three")
    assert np.square(images[[0, -1]] - ends).mean() < 0.03
    assert (np.diff(np.square(images - images[0]).sum((1, 2))) > 0).all()


def test_three_views_infer_each_other_and_mismatched_vectors_are_found():
    position, table, half = curve(400, 0)
    table[:20] = 2 * np.array([1000, 0]) - table[:20]  # the opposite point's
    model = MultiViewGenRKM(4, epochs=30, random_state=0).fit([position, table, half])
    assert model.outlier_mask_[:20].all()
    assert model.outlier_mask_[20:].mean() < 0.05
    position, table, half = curve(100, 1)
    _, inferred, side = model.infer([position, None, None])
    assert r2_score(table, inferred) > 0.95
    assert np.mean(side == half) > 0.9
    assert r2_score(position, model.infer([None, table, half])[0]) > 0.95


def test_a_rare_class_is_not_flagged_for_being_unlearnt():
    position = curve(400, 0)[0]
    rare = position[:, 0] > 0.995
    model = MultiViewGenRKM(4, epochs=12, random_state=0).fit([position, rare])
    assert rare.sum() >= 5
    assert not model.outlier_mask_[rare].any()


def test_two_labels_narrow_a_draw_together_or_alone():
    position = curve(400, 0)[0]
    data = [position, position[:, 0] > 0.5, np.where(position[:, 0] > -0.5, "east", "west")]
    model = MultiViewGenRKM(4, epochs=20, random_state=0).fit(data)
    between = model.infer([None, [False] * 50, ["east"] * 50], 0)[0][:, 0]
    west = model.infer([None, None, ["west"] * 50], 0)[0][:, 0]
    assert np.mean(np.abs(between) < 0.6) > 0.9
    assert np.mean(west < -0.4) > 0.9
    assert np.isfinite(model.infer([None, [True], ["west"]])[0]).all()  # never seen together


@pytest.mark.parametrize(("rate", "count"), [(0, 0), (0.25, 25)])
def test_a_known_share_sets_the_number_of_flags(rate, count):
    model = MultiViewGenRKM(3, contamination=rate, epochs=1, random_state=0).fit(curve(100, 0))
    assert model.outlier_mask_.sum() == count


def test_flagged_samples_are_left_out_of_training():
    position, table, _ = curve(300, 0)
    dirty = np.where(np.arange(300)[:, None] < 60, [1200, 0], table)

    def error(rate):
        model = MultiViewGenRKM(3, contamination=rate, epochs=30, random_state=0)
        inferred = model.fit([position, dirty]).infer([position, None])[1]
        return np.abs(inferred - table)[:, 0].mean()

    assert error(0.2) < error(0) / 3


def test_a_seed_repeats_a_fit_in_any_order_of_rows_and_leaves_torch_alone():
    data, state = curve(100, 0), torch.get_rng_state()
    first = MultiViewGenRKM(3, epochs=2, random_state=0).fit(data)
    with torch.no_grad():
        second = clone(first).fit([view[::-1] for view in data])
    other = clone(first).set_params(random_state=1).fit(data)
    assert_allclose(second.outlier_scores_[::-1], first.outlier_scores_, atol=1e-3)
    assert np.abs(other.outlier_scores_ - first.outlier_scores_).max() > 0.01
    assert torch.equal(state, torch.get_rng_state())


def test_a_saved_or_pickled_model_behaves_the_same(model, tmp_path):
    model.save(tmp_path / "model")
    for copy in (MultiViewGenRKM.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        assert_array_equal(copy.weights_, model.weights_)
        assert_array_equal(copy.transform([IMAGES, None]), model.transform([IMAGES, None]))
        assert_array_equal(copy.infer([None, NAMES], 0)[0], model.infer([None, NAMES], 0)[0])


def test_a_folder_trains_the_model_of_its_array_and_later_images_are_resized(tmp_path):
    pixels = (IMAGES[:60] * 255).astype(np.uint8)
    (tmp_path / "digits").mkdir()
    for row, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"digits/{row:02}.png")
    of_array = MultiViewGenRKM(3, epochs=2, random_state=0).fit([pixels, LABELS[:60]])
    of_folder = clone(of_array).fit([tmp_path / "digits", LABELS[:60]])
    assert_array_equal(of_folder.outlier_scores_, of_array.outlier_scores_)

    clone(of_array).set_params(size=12).fit([pixels, LABELS[:60]]).save(tmp_path / "model")
    enlarged = MultiViewGenRKM.load(tmp_path / "model")
    assert enlarged.size == 12
    assert enlarged.sample(2)[0].shape == (2, 12, 12)
    codes = enlarged.transform([pixels, None])
    assert_array_equal(enlarged.transform([tmp_path / "digits", None]), codes)


def test_each_estimator_points_to_the_other_for_its_files():
    with pytest.raises(RKMError, match=r"MultiViewGenRKM\.load"):
        RobustGenRKM.load(FIXTURES / "multiview1.safetensors")
    with pytest.raises(RKMError, match=r"RobustGenRKM\.load"):
        MultiViewGenRKM.load(FIXTURES / "format1.safetensors")


def test_the_stored_model_of_format_1_gives_its_recorded_results():
    """Never regenerate these files: they stand for the models that users have saved."""
    model = MultiViewGenRKM.load(FIXTURES / "multiview1.safetensors")
    recorded = json.loads((FIXTURES / "multiview1.json").read_text())
    images = DIGITS.images[:3] / 16
    _, labels, vectors = model.infer([images, None, None])
    assert labels.tolist() == ["zero", "one", "two"]
    assert_allclose(vectors, recorded["vectors"], atol=1e-3)
    codes = model.transform([images, labels, vectors])
    assert_allclose(codes, recorded["transform"], atol=1e-4)
    assert_allclose(model.inverse_transform(codes)[0][:, 4], recorded["middle_rows"], atol=1e-3)
    assert np.flatnonzero(model.outlier_mask_).tolist() == recorded["flagged"]
    assert model.infer([None, ["one"], None])[0].shape == model.sample()[0].shape == (1, 8, 8)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_components": 0}, "n_components=0"),
        ({"n_components": 161}, "more than the 160 features"),
        ({"n_components": 30}, "only 50 different samples. Give at least 62"),
        ({"contamination": 0.7}, "contamination=0.7"),
        ({"size": 4}, "size=4"),
        ({"epochs": 1.5}, "epochs=1.5"),
        ({"learning_rate": -1}, "learning_rate=-1"),
        ({"device": "abacus"}, "device='abacus'"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(RKMError, match=message):
        MultiViewGenRKM(**parameters).fit(curve(50, 0))


def test_bad_calls_are_named(model):
    with pytest.raises(NotFittedError):
        MultiViewGenRKM().infer([IMAGES, None])
    with pytest.raises(RKMError, match="two ends"):
        model.interpolate([IMAGES[:3], None])
    with pytest.raises(RKMError, match="n_steps=1"):
        model.interpolate([IMAGES[:2], None], 1)
    with pytest.raises(RKMError, match=r"\(N, 10\)"):
        model.inverse_transform(np.zeros((2, 3)))
    with pytest.raises(RKMError, match="n_samples=0"):
        model.sample(0)


@pytest.mark.gpu
@pytest.mark.skipif(resolve_device("auto").type == "cpu", reason="no GPU")
def test_a_model_trained_on_a_gpu_works_there_and_on_the_cpu():
    model = MultiViewGenRKM(10, epochs=30, random_state=0)
    model.fit([IMAGES[TRAIN], DIRTY, IMAGES[TRAIN].sum(1)])
    views = [IMAGES[TEST], None, None]
    assert np.mean(model.infer(views)[1] == LABELS[TEST]) > 0.9
    assert roc_auc_score(SWAPPED, model.outlier_scores_) > 0.95
    codes = model.transform(views)
    assert_allclose(model.set_params(device="cpu").transform(views), codes, atol=1e-3)
