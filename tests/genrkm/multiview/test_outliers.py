"""A view that is bad in itself is found, however well it agrees with the others."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from rkm import MultiViewGenRKM, RobustGenRKM
from rkm.experiments.contamination import contaminate
from rkm.utils.errors import RKMError


def fit(*views, epochs=6, **parameters):
    return MultiViewGenRKM(6, epochs=epochs, random_state=0, **parameters).fit(views)


def clusters(count=300):
    rng = np.random.default_rng(0)
    labels = np.arange(count) % 3
    return rng.normal(size=(count, 4)) + 3 * np.eye(4)[labels], labels


@pytest.mark.parametrize(("kind", "count"), [("invert", 10), ("noise", 60)])
def test_corrupted_images_with_the_right_labels_are_found_as_without_labels(mnist, kind, count):
    images, bad = contaminate(mnist[0][:300, ::2, ::2], kind, count / 300, np.random.default_rng(0))
    model = fit(images, mnist[1][:300])
    assert RobustGenRKM(6, epochs=6).fit(images).outlier_mask_[bad].all()
    assert model.outlier_mask_[bad].all()
    assert model.outlier_mask_[~bad].mean() < 0.05
    assert np.allclose(model.weights_[bad], 1e-4)


def test_two_views_that_are_bad_alike_are_found(digits):
    images = digits[:300].numpy().copy()
    images[:15] = 255 - images[:15]
    assert fit(images, images[:, ::-1]).outlier_mask_[:15].all()


@pytest.mark.parametrize("wild", [-9999, 1e30])
def test_wild_values_are_flagged_and_do_not_flatten_their_column(wild):
    vectors, labels = clusters()
    dirty = vectors.copy()
    dirty[:9, 3] = wild
    model = fit(dirty, labels, epochs=30)
    assert model.outlier_mask_[:9].all()
    assert model.outlier_mask_[9:].mean() < 0.08
    drawn, _ = model.inverse_transform(model.transform([vectors, labels]))
    assert r2_score(vectors[:, 3], drawn[:, 3]) > 0.8


def test_a_class_that_stands_apart_is_kept_if_its_label_says_so(digits):
    images, (vectors, _) = digits[:300].numpy().copy(), clusters()
    is_rare = np.arange(300) < 30
    images[is_rare] = 255 - images[is_rare]
    vectors[is_rare] += 30
    for view in (images, vectors):
        assert fit(view, is_rare).outlier_mask_[is_rare].mean() < 0.2


def test_a_view_of_a_few_different_images_has_no_outliers(digits):
    vectors, labels = clusters()
    assert fit(digits.numpy()[labels], vectors).outlier_mask_.mean() < 0.1


@pytest.mark.usefixtures("few_corruptions")
def test_photographs_are_scanned_at_their_own_size(album, tiny_backbone, tmp_path):
    folder, corrupted = album
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    bad = np.array([path.relative_to(folder).as_posix() in corrupted for path in paths])
    views = paths, np.arange(len(paths)) % 2
    assert bad.any()
    assert fit(*views, size=8, backbone=tiny_backbone).outlier_mask_[bad].all()
    with pytest.raises(RKMError, match="evidence='model'"):
        fit(*views, size=8, backbone=tmp_path / "missing")
    fit(*views, size=8, backbone=tmp_path / "missing", evidence="model").save(tmp_path / "model")
    assert MultiViewGenRKM.load(tmp_path / "model").evidence == "model"
