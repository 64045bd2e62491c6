import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from numpy.testing import assert_allclose
from PIL import Image
from pytorch_fid import fid_score, inception

from rkm.experiments.metrics import features
from rkm.experiments.metrics.features import FeatureNetwork
from rkm.scan import backbone
from rkm.utils.errors import RKMError

DINOV2 = "facebook/dinov2-small"
CPU = torch.device("cpu")
WEIGHTS = inception.FID_WEIGHTS_URL.rpartition("/")[2]


@pytest.fixture
def served(server, tmp_path, monkeypatch):
    """A folder that stands in for the host of Inception's weights, with an empty torch cache."""
    monkeypatch.setattr(inception, "FID_WEIGHTS_URL", server.url + WEIGHTS)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    return server.folder


def random_inception_weights(monkeypatch):
    torch.manual_seed(0)
    with monkeypatch.context() as patch:
        patch.setattr(inception, "load_state_dict_from_url", lambda *_, **__: None)
        patch.setattr(torch.nn.Module, "load_state_dict", lambda *_: None)
        network = inception.fid_inception_v3()
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight)  # keeps the signal alive to the end
    return network.state_dict()


def publish(path, monkeypatch):
    """Save random weights, and pass them off as the published ones."""
    torch.save(random_inception_weights(monkeypatch), path)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    monkeypatch.setattr(features, "INCEPTION_SHA256", digest)


def test_the_hash_is_the_one_in_the_files_name():
    assert f"-{features.INCEPTION_SHA256[:8]}.pth" in WEIGHTS


def test_inception_features_equal_pytorch_fids_own(served, monkeypatch, digits, tmp_path):
    publish(served / WEIGHTS, monkeypatch)
    images = digits[:3].numpy()
    network = FeatureNetwork("inception", CPU)
    paths = [tmp_path / f"{i}.png" for i in range(3)]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image[..., 0]).save(path)
    theirs = fid_score.get_activations(paths, inception.InceptionV3(), 1, num_workers=0)
    assert_allclose(network(images), theirs, rtol=1e-3, atol=1e-4)
    assert not np.allclose(theirs[0], theirs[1], rtol=1e-2, atol=1e-3)
    assert network.distance_name == "fid"


def test_a_failed_download_says_where_to_put_the_file(served, tmp_path, monkeypatch):
    with pytest.raises(RKMError, match="could not be downloaded") as error:
        FeatureNetwork("inception", CPU)
    place = tmp_path / "torch/hub/checkpoints" / WEIGHTS
    assert f"Fetch {inception.FID_WEIGHTS_URL} and save it as {place}" in str(error.value)
    publish(place, monkeypatch)
    assert FeatureNetwork("inception", CPU)(np.zeros((1, 8, 8, 3), np.uint8)).shape == (1, 2048)


@pytest.mark.parametrize("content", [b"", b"<html>Sign in</html>", None])
def test_other_weights_than_the_published_ones_are_never_loaded(
    served, tmp_path, monkeypatch, content
):
    if content is None:
        torch.save(random_inception_weights(monkeypatch), served / WEIGHTS)
    else:
        (served / WEIGHTS).write_bytes(content)
    monkeypatch.delattr(torch, "load")
    with pytest.raises(RKMError, match="published checksum"):
        FeatureNetwork("inception", CPU)
    place = tmp_path / "torch/hub/checkpoints" / WEIGHTS
    assert not place.exists()
    (served / WEIGHTS).rename(place)
    with pytest.raises(RKMError, match="are damaged, or are another file"):
        FeatureNetwork("inception", CPU)


def test_resnet18_features_equal_timms_own_preprocessing_at_64_pixels():
    image = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    peer = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    config = timm.data.resolve_model_data_config(peer) | {"input_size": 64, "crop_pct": 1}
    with torch.no_grad():
        theirs = peer(timm.data.create_transform(**config)(Image.fromarray(image))[None])
    network = FeatureNetwork("resnet18", CPU)
    assert_allclose(network(np.stack([image, 255 - image]))[:1], theirs, atol=1e-4)
    assert network.distance_name == "fd_resnet18"


def test_dinov2_features_equal_those_after_its_own_preprocessing(digits):
    from transformers import AutoImageProcessor, AutoModel

    images = digits[:2].numpy()
    processor = AutoImageProcessor.from_pretrained(DINOV2, size={"shortest_edge": 224})
    large = [Image.fromarray(x[..., 0]).resize((224, 224)).convert("RGB") for x in images]
    batch = torch.stack(processor(large).pixel_values)
    with torch.no_grad():
        theirs = AutoModel.from_pretrained(DINOV2)(batch).last_hidden_state[:, 0].numpy()
    network = FeatureNetwork("dinov2", CPU)
    assert np.linalg.norm(network(images) - theirs) < 0.02 * np.linalg.norm(theirs[1] - theirs[0])
    assert network.distance_name == "fd_dinov2"


def test_offline_the_scans_weights_serve_and_others_are_asked_for_by_their_commit(tmp_path):
    snapshot = backbone.fetched(backbone.DEFAULT, download=True)
    shutil.copytree(snapshot, tmp_path / snapshot.relative_to(snapshot.parents[2]))
    code = (
        "import numpy, torch; from rkm.experiments.metrics.features import FeatureNetwork; "
        "cpu, image = torch.device('cpu'), numpy.zeros((1, 8, 8, 3), 'uint8'); "
        "print(FeatureNetwork('dinov2', cpu)(image).shape); FeatureNetwork('resnet18', cpu)"
    )
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=root, env=offline, capture_output=True, text=True
    )
    assert done.stdout == "(1, 384)\n"
    assert re.search(r"`hf download timm/resnet18.a1_in1k --revision [0-9a-f]{40}`", done.stderr)
