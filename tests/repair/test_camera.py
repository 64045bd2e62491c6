"""The shipped network, on photos and a camera that had no part in its training."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_sample_image

from rkm import Repairer
from rkm.corruptions.operations import recompress_array
from rkm.repair import network
from rkm.repair.camera import CameraNetwork, noise_level, octaves, removed_noise, shipped_network
from rkm.repair.fitting import CAMERA_NOISE, CLEAN, UNLEARNT
from rkm.repair.record import RECORD
from tests.nn.test_unet import scrambled
from tests.photos import crops
from tests.release2 import BACKBONE, FOLDER

SHIPPED = shipped_network()
FLOWER = Image.fromarray(load_sample_image("flower.jpg")).reduce(2)
SOFT = np.asarray(FLOWER.resize((128, 128), Image.Resampling.BICUBIC, (90, 50, 140, 100)))
SHARP = crops(1, 112)[0]


def photographed(scene, photons, seed=0):
    """Count photons on a Bayer mosaic, interpolate bilinearly, and save as JPEG."""
    sampled = np.tile(np.eye(3)[[[0, 1], [1, 2]]], (len(scene) // 2, len(scene) // 2, 1))
    counts = np.random.default_rng(seed).poisson(photons * (scene / 255) ** 2.2)
    weights = np.outer([1, 2, 1], [1, 2, 1])[..., None]
    light = ndimage.convolve(counts * sampled, weights) / ndimage.convolve(sampled, weights)
    pixels = np.rint(255 * (light / photons).clip(0, 1) ** (1 / 2.2)).astype(np.uint8)
    return recompress_array(pixels, quality=92)


NOISELESS = photographed(SOFT, 1e9)


def error(image, truth=NOISELESS):
    return np.sqrt(np.square(np.asarray(image, float) - truth).mean())


@settings(max_examples=6)
@given(st.integers(60, 400), st.integers(0, 100))
def test_noise_of_any_strength_is_found_measured_and_reduced(photons, seed):
    noisy = photographed(SOFT, photons, seed)
    assert removed_noise(SHIPPED, noisy) > 0
    level = noise_level(SHIPPED, noisy)
    assert level == pytest.approx(error(noisy), rel=0.4)
    assert error(network.restore(SHIPPED.told(level), noisy)) < 0.8 * error(noisy)
    assert SHIPPED.level == 0


def test_other_images_have_no_camera_noise():
    white = np.random.default_rng(0).normal(SHARP, 25).clip(0, 255).astype(np.uint8)
    blocks = recompress_array(SHARP, quality=10)
    thumbnail = photographed(SOFT, 100)[:32, :32]
    for image in (SOFT, SHARP, white, blocks, thumbnail, np.zeros_like(SOFT)):
        assert removed_noise(SHIPPED, image) == 0


def test_the_bit_depth_does_not_matter_and_grey_noise_is_found():
    noisy = photographed(SOFT, 100)
    deep = removed_noise(SHIPPED, noisy.astype(np.uint16) * 257)
    assert deep == pytest.approx(removed_noise(SHIPPED, noisy), rel=1e-3)
    assert removed_noise(SHIPPED, noisy[..., :1]) > 0


def test_the_octaves_add_up_to_all_but_a_binomial_blur():
    image = np.random.default_rng(0).random((30, 40))
    blurred = image
    for weights in ([1, 2, 1], [1, 0, 2, 0, 1]):
        blurred = ndimage.convolve(blurred, np.outer(weights, weights) / 16, mode="nearest")
    bands = octaves(torch.from_numpy(image)[None, None], 2)
    assert np.allclose(bands[0].sum(0), image - blurred)


@settings(max_examples=5)
@given(st.integers(1, 60), st.integers(150, 200), st.sampled_from([1, 3, 4]))
def test_tiles_give_what_one_pass_gives(height, width, colours):
    model = scrambled(CameraNetwork(widths=(4, 4, 4))).told(5)
    image = np.random.default_rng(0).uniform(0.4, 0.6, (height, width, colours)).astype("f")
    whole = network.restore(model, image)
    assert abs(whole - image).mean() > 1e-4
    assert abs(network.restore(model, image, tile=32) - whole).max() < 1e-5


@pytest.fixture
def folder(tmp_path):
    """Two noisy photos and a clean one."""
    (tmp_path / "photos").mkdir()
    images = {"a": photographed(SOFT, 100), "b": photographed(SOFT, 300), "clean": SHARP}
    for name, image in images.items():
        Image.fromarray(image).save(tmp_path / f"photos/{name}.png")
    return tmp_path / "photos"


def test_a_few_noisy_photos_need_nothing_to_learn_from(folder, tiny_backbone, tmp_path):
    output = tmp_path / "out"
    with pytest.warns(UserWarning, match="removed without learning"):
        table = Repairer(backbone=tiny_backbone).fit_repair(folder, output)
    assert table["reason"] == [CAMERA_NOISE, CAMERA_NOISE, CLEAN]
    result = Image.open(output / "a.png")
    assert error(result) < 0.7 * error(Image.open(folder / "a.png"))

    saved = Repairer.load(output / "repair.safetensors").set_params(backbone=tiny_backbone)
    assert saved.n_sound_ == 0
    assert error(result, 255 * saved.transform(folder)[0]) < 0.5
    assert saved.repair(folder, output) == table | {"earlier": [True, True, False]}


def test_noisy_photos_are_repaired_and_not_learnt_from(tiny_backbone, tmp_path):
    images = [photographed(SOFT, 100)[:112, :112], *crops(3, 112)]
    with pytest.warns(UserWarning, match="4 images cannot be scanned"):
        repairer = Repairer(steps=10, backbone=tiny_backbone).fit(np.array(images))
    assert repairer.n_sound_ == 3
    repairer.save(tmp_path / "saved")
    loaded = Repairer.load(tmp_path / "saved").set_params(backbone=tiny_backbone)
    assert loaded.repair(np.array(images), tmp_path / "out")["repaired"] == [True] + [False] * 3


def test_blocks_are_not_called_sound_when_nothing_could_be_learnt(folder, tiny_backbone, tmp_path):
    Image.fromarray(photographed(SOFT, 200)).save(folder / "b2.png")
    Image.fromarray(SHARP).save(folder / "d.jpg", quality=10)
    with pytest.warns(UserWarning, match="removed without learning"):
        table = Repairer(backbone=tiny_backbone).fit_repair(folder, tmp_path / "out")
    assert table["reason"] == [CAMERA_NOISE] * 3 + [CLEAN, UNLEARNT]


@pytest.mark.usefixtures("few_corruptions")
def test_a_minority_of_clean_photos_is_learnt_from(tiny_backbone):
    noisy = [photographed(SOFT, 100, seed)[:112, :112] for seed in range(45)]
    repairer = Repairer(steps=10, backbone=tiny_backbone).fit(np.array([*noisy, *crops(30, 112)]))
    assert 15 <= repairer.n_sound_ <= 30
    assert repairer._fitted.network is not repairer._fitted.camera


def test_an_earlier_releases_repairer_and_record_know_no_camera_noise(folder, tmp_path):
    repairer = Repairer.load(FOLDER / "repairer.safetensors").set_params(backbone=BACKBONE)
    output = tmp_path / "out"
    repairer.repair(folder, output, every=True)
    expected = network.restore(repairer._fitted.network, np.asarray(Image.open(folder / "a.png")))
    assert np.array_equal(Image.open(output / "a.png"), expected)

    lines = [json.loads(line) for line in (output / RECORD).read_text().splitlines()]
    older = ({k: v for k, v in line.items() if k != "camera_noise"} for line in lines)
    (output / RECORD).write_text("".join(json.dumps(line) + "\n" for line in older))
    assert repairer.repair(folder, output, every=True)["earlier"] == [True] * 3


def test_a_stored_camera_network_gives_its_recorded_results():
    camera = Repairer.load(FOLDER.parent / "camera_repair.safetensors")._fitted.camera
    image = np.random.RandomState(0).uniform(0.2, 0.8, (20, 20, 3))
    recorded = json.loads((FOLDER.parent / "camera_repair.json").read_bytes())
    assert np.allclose(network.restore(camera.told(5), image)[9, :6], recorded, atol=1e-4)
    assert not np.allclose(image[9, :6], recorded, atol=1e-3)
