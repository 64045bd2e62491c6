import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.decomposition import KernelPCA

from rkm.genrkm.detail.codes import CodeSpace
from rkm.genrkm.detail.mirroring import is_symmetric


def random_views(seed, count=40):
    rng = torch.Generator().manual_seed(seed)
    thumbnails = torch.rand(count, 12, generator=rng)
    return thumbnails, torch.randn(count, 5, generator=rng) * torch.arange(1, 6), rng


@given(st.integers(0, 1000))
def test_codes_are_kernel_pca_on_the_sum_of_two_kernels_with_weights_as_repeats(seed):
    thumbnails, embeddings, rng = random_views(seed)
    counts = torch.randint(0, 4, (40,), generator=rng)
    space = CodeSpace.fit(thumbnails, embeddings, counts.float(), 4, 1.5, standardise=False)
    views = [view.repeat_interleave(counts, 0) for view in (thumbnails, embeddings)]
    first, second = ((v.double() @ v.double().T / v.double().var(0).sum()).numpy() for v in views)
    peer = KernelPCA(4, kernel="precomputed").fit_transform(1.5 * first + second)
    codes = space.encode(*views).numpy()
    assert_allclose(abs(np.corrcoef(codes.T, peer.T).diagonal(4)), 1, atol=1e-3)
    assert np.square(codes).mean() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("standardise", [False, True])
def test_with_every_component_the_preimage_is_the_thumbnail(standardise):
    thumbnails, embeddings, _ = random_views(0)
    space = CodeSpace.fit(thumbnails, embeddings, torch.ones(40), 17, 1, standardise)
    for codes in (space.encode(thumbnails, embeddings), space.infer(thumbnails)):
        assert_allclose(space.mean[:12] + codes @ space.preimage, thumbnails, atol=0.01)


def test_standardised_embeddings_give_the_same_codes_in_any_units():
    thumbnails, embeddings, _ = random_views(0)
    one, other = (
        CodeSpace.fit(thumbnails, each, torch.ones(40), 4, 1, True).encode(thumbnails, each)
        for each in (embeddings, embeddings * torch.tensor([1e-3, 1, 5, 1, 100]))
    )
    assert_allclose(one, other, atol=1e-3)


def test_digits_are_not_mirrored_but_a_set_that_faces_both_ways_is(digits):
    assert not is_symmetric(digits)
    assert is_symmetric(torch.cat([digits[::2], digits[1::2].flip(2)]))
