from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.spatial.distance import cdist

from rkm import RobustGenRKM
from rkm.genrkm import latent
from rkm.genrkm.detail.copies import CopyCheck
from rkm.scan.duplicates.search import are_copies
from rkm.utils.errors import RKMError


def patterns(count, seed, side=16):
    """Smooth random images, no two of which are alike."""
    coarse = torch.rand(count, 1, 6, 6, generator=torch.Generator().manual_seed(seed))
    smooth = torch.nn.functional.interpolate(coarse, side, mode="bicubic").clamp(0, 1)
    return (255 * smooth).byte().permute(0, 2, 3, 1)


KNOWN = patterns(200, 0)
CHECK = CopyCheck.fit(KNOWN, torch.arange(200))
# A shift of one pixel leaves these with no likeness to themselves.
GRAINY = np.random.default_rng(0).integers(256, size=(100, 32, 32, 1), dtype=np.uint8)
GRAINY_CHECK = CopyCheck.fit(torch.from_numpy(GRAINY), torch.arange(100))


@given(st.floats(0.6, 1.1), st.floats(-10, 20), st.floats(0, 8), st.booleans())
def test_a_faded_noisy_or_mirrored_copy_is_flagged(gain, offset, noise, mirrored):
    grain = torch.randn(KNOWN[:20].shape, generator=torch.Generator().manual_seed(0))
    copies = (gain * KNOWN[:20] + offset + noise * grain).clamp(0, 255).byte()
    assert CHECK.flags(copies.flip(2) if mirrored else copies).all()


@given(st.integers(-3, 3), st.integers(-3, 3), st.booleans())
def test_a_copy_at_any_shift_that_training_uses_is_flagged(down, across, mirrored):
    padded = np.pad(GRAINY[:10], [(0, 0), (3, 3), (3, 3), (0, 0)], "reflect")
    copies = torch.from_numpy(padded[:, 3 + down :, 3 + across :][:, :32, :32])
    assert GRAINY_CHECK.flags(copies.flip(2) if mirrored else copies).all()


def test_a_rough_redrawing_is_flagged_and_an_unrelated_image_is_not():
    others = np.random.default_rng(1).integers(256, size=(20, 32, 32, 1), dtype=np.uint8)
    rough = (0.42 * GRAINY[:20] + 0.58 * others).astype(np.uint8)  # a correlation of about 0.6
    assert GRAINY_CHECK.flags(torch.from_numpy(rough)).mean() >= 0.9
    assert not GRAINY_CHECK.flags(torch.from_numpy(others)).any()


def test_images_left_out_one_at_a_time_score_as_held_out_ones_do(mnist):
    known, held_out = torch.from_numpy(mnist[0][:1000]), torch.from_numpy(mnist[0][1000:1200])
    rows = torch.arange(1000)
    measures = CopyCheck.fit(known, rows).measure(held_out, known, rows)
    assert measures["samples"] == pytest.approx(measures["held_out"], abs=0.04)
    assert measures["samples"]["by_pixels"] < 0.06


def test_the_scans_check_pairs_rows():
    first = patterns(4, 1, 32).numpy()
    assert list(are_copies(first, first[[0, 2, 1, 3]] // 2 * 2)) == [True, False, False, True]


def test_a_check_keeps_the_images_of_an_earlier_training_once():
    both = CopyCheck.fit(KNOWN, torch.arange(100, 200)).with_earlier(CHECK)
    assert len(both.fingerprints) == 200
    assert both.flags(KNOWN).all()


@pytest.fixture(scope="module")
def by_heart(tmp_path_factory):
    """A model that has seen 24 images so often that it draws them, its warnings and its sheet."""
    sheet = tmp_path_factory.mktemp("sheet") / "samples.png"
    model = RobustGenRKM(3, epochs=1, contamination=0, detail=True, detail_steps=800, mirror=False)
    with pytest.MonkeyPatch.context() as patch, pytest.warns(UserWarning, match="by heart"):  # noqa: PT031
        patch.setattr("rkm.genrkm.detail.flow.MAX_SHIFT", 0)  # With shifts it takes far longer.
        # By the usual threshold it draws only copies, and nothing would be left to hand out.
        patch.setattr("rkm.genrkm.detail.copies.THRESHOLD_BOUNDS", (1 / 3, 0.65))
        return model.fit(KNOWN[:24].numpy(), samples_file=sheet), np.asarray(Image.open(sheet))


def likeness(samples):
    """Each sample's highest correlation with a training image, on all of its pixels."""
    return 1 - cdist(samples.reshape(len(samples), -1), KNOWN[:24].flatten(1), "correlation").min(1)


def test_no_way_of_drawing_hands_out_a_copy_unless_it_is_asked_to(by_heart):
    model, given = deepcopy(by_heart[0]), KNOWN[:2].numpy()
    for drawn in (
        model.sample(20, 0),
        model.walk(0, 4),
        model.interpolate(given, 4),
        model.variations(given, 2, 0, strength=0),
        model.draw(model.codes_[:4]),
    ):
        assert likeness(drawn).max() < 0.9
    share = np.mean(likeness(model.set_params(allow_copies=True).sample(100, 0)) > 0.9)
    assert 0.05 < share <= model.copies_["samples"]["by_pixels"] + 0.1


def test_a_saved_model_forgets_that_copies_were_allowed(by_heart, tmp_path):
    deepcopy(by_heart[0]).set_params(allow_copies=True).save(tmp_path / "model")
    assert_array_equal(RobustGenRKM.load(tmp_path / "model").sample(8, 0), by_heart[0].sample(8, 0))


def test_the_sheet_of_samples_so_far_shows_no_copy(by_heart):
    tiles = np.pad(by_heart[1][..., 0], (0, 1)).reshape(6, 17, 6, 17).swapaxes(1, 2)
    tiles = tiles.reshape(36, 17, 17)[:, :16, :16]
    is_blank = np.ptp(tiles, axis=(1, 2)) == 0
    assert is_blank.any()
    assert (likeness(tiles[~is_blank]) < 0.9).all()


def test_a_model_that_only_copies_says_so_and_still_has_a_report(by_heart, monkeypatch):
    monkeypatch.setattr(latent, "MAX_ATTEMPTS", 0)
    with pytest.raises(RKMError, match="allow_copies=True"):
        by_heart[0].sample(50, 0)
    assert "learnt images by heart" in by_heart[0].report(KNOWN[:24].numpy()).html
