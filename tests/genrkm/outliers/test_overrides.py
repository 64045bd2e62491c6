import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rkm import RobustGenRKM
from rkm.genrkm.outliers.overrides import WeightOverrides
from rkm.utils.errors import RKMError


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 1), st.booleans()), min_size=1))
def test_a_group_counts_once_unless_a_reviewer_decides_otherwise(rows):
    groups, decisions, clean = np.array(rows).T
    representatives = np.array([groups.tolist().index(group) for group in groups])
    counts = WeightOverrides(representatives, decisions).applied(np.where(clean, 1, 1e-4)) == 1
    assert counts[decisions > 0].all()
    assert not counts[decisions < 0].any()
    for own in groups == np.unique(groups)[:, None]:
        eligible = np.flatnonzero(own & (decisions == 0) & (clean == 1))
        expected = np.flatnonzero(own & (decisions > 0)).tolist() or eligible[:1].tolist()
        assert np.flatnonzero(own & counts).tolist() == expected


def test_the_generator_does_not_favour_an_image_for_its_near_copies(mnist, tmp_path):
    images = mnist[0][:300]
    copies = (images[:1] * np.linspace(0.7, 1, 150)[:, None, None, None]).astype(np.uint8)
    model = RobustGenRKM(epochs=8, random_state=0).fit(np.concatenate([images, copies]))
    assert model.weights_[np.r_[0, 300:450]].sum() == pytest.approx(1, abs=0.02)
    assert model.outlier_mask_.mean() < 0.1
    model.save(tmp_path / "model")
    samples = RobustGenRKM.load(tmp_path / "model").sample(500, 0).reshape(500, -1)
    assert (np.corrcoef(images[0].ravel(), samples)[0, 1:] > 0.85).mean() < 0.03


def test_decisions_set_the_weights_and_so_what_is_generated(dirty_digits, digits):
    images, noisy = (np.asarray(part)[:400] for part in dirty_digits)
    wide = ~noisy & (images[:, 2:6, 2].mean((1, 2)) > 130)
    decisions = np.where(wide, "reject", "").astype(object)
    decisions[noisy.argmax()] = "keep"
    model = RobustGenRKM(6, epochs=15, random_state=0).fit(images, decisions=decisions)
    assert model.outlier_mask_[noisy.argmax()]
    assert model.weights_[noisy.argmax()] == 1
    assert model.weights_[wide].max() < 1e-3
    assert wide.mean() > 0.3
    assert (model.sample(500, 0)[:, 2:6, 2].mean((1, 2)) * 255 > 160).mean() < 0.03


@pytest.mark.parametrize(
    ("decisions", "text"),
    [(["keep"], "each of the 50"), (["yes"] * 50, "not valid"), (["reject"] * 50, "all but 0")],
)
def test_bad_decisions_are_named(digits, decisions, text):
    with pytest.raises(RKMError, match=text):
        RobustGenRKM().fit(digits[:50].numpy(), decisions=decisions)
