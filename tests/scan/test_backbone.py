import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose

from rkm.io.sources import as_image_set
from rkm.scan.backbone import DEFAULT, DEFAULT_DIGEST, IMAGENET, Backbone, NoBackbone
from rkm.scan.checks.base import unit
from rkm.scan.fitted_checks import FittedChecks
from rkm.utils.errors import RKMError
from rkm.utils.precision import preferring
from tests.photos import crops

CPU = torch.device("cpu")
IMAGES = np.random.default_rng(0).integers(0, 256, (2, 224, 224, 3), np.uint8)


def test_the_features_are_those_that_transformers_gives(tiny_backbone):
    pixels = torch.tensor((IMAGES / 255 - IMAGENET["image_mean"]) / IMAGENET["image_std"])
    with torch.no_grad():
        network = transformers.AutoModel.from_pretrained(tiny_backbone)
        output = network(pixels.float().permute(0, 3, 1, 2), output_hidden_states=True)
    backbone = Backbone(tiny_backbone, CPU)
    early, final, _ = backbone(IMAGES)
    assert_allclose(early, output.hidden_states[1][:, 1:].mean(1), atol=1e-4)
    assert_allclose(final, output.pooler_output, atol=1e-4)
    cut_short, nothing, _ = backbone(IMAGES, whole=False)
    assert np.array_equal(cut_short, early)
    assert nothing.size == 0


def test_a_convolutional_network_serves_too(tmp_path):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 12], depths=[1, 1])
    transformers.ResNetModel(config).save_pretrained(tmp_path)
    assert [part.shape for part in Backbone(tmp_path, CPU)(IMAGES)[:2]] == [(2, 8), (2, 12)]


def test_what_is_no_image_encoder_is_named(tmp_path):
    with pytest.raises(RKMError, match=r"lacks config\.json"):
        Backbone(tmp_path, CPU)
    with pytest.raises(NoBackbone, match="neither a folder nor a name"):
        Backbone(tmp_path / "absent", CPU)
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 5}
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(tmp_path)
    with pytest.raises(RKMError, match="does not load as an encoder"):
        Backbone(tmp_path, CPU)(IMAGES)


def test_a_cached_network_is_found_without_asking_the_hub(tiny_backbone, tmp_path, monkeypatch):
    commit = "0" * 40
    cached = tmp_path / "models--owner--model"
    shutil.copytree(tiny_backbone, cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    for request in ("repo_info", "list_repo_tree"):
        monkeypatch.setattr(huggingface_hub.HfApi, request, lambda *_, **__: pytest.fail("asked"))
    for name in ("owner/model", f"owner/model@{commit}"):
        assert Backbone(name, CPU).name == f"owner/model@{commit}"


@pytest.fixture(scope="module")
def views():
    return crops(3, 112).repeat(2, 1).repeat(2, 2)


@pytest.fixture(scope="module")
def quantised():
    return Backbone(None, CPU, quantised=True)


def test_int8_gives_nearly_the_features_of_transformers_in_float32(quantised, views):
    for ours, exact in zip(quantised(views), Backbone(None, CPU)(views), strict=True):
        assert ours.shape == exact.shape
        assert (unit(ours) * unit(exact)).sum(1).min() > 0.98


def test_in_int8_an_image_s_features_depend_on_nothing_else(quantised, views):
    together = quantised(views)
    for ours, alone in zip(together, quantised(views[1:2]), strict=True):
        assert np.array_equal(ours[1], alone[0])
    assert np.array_equal(quantised(views, whole=False).early, together.early)


def test_unsigned_weights_give_what_signed_ones_do(quantised, views, monkeypatch):
    expected = quantised(views[:1]).final
    monkeypatch.setattr("rkm.scan.quantised._signed_products_overflow", lambda: True)
    assert np.array_equal(Backbone(None, CPU, quantised=True)(views[:1]).final, expected)


def test_only_the_default_network_is_quantised_and_only_by_auto(tiny_backbone):
    with preferring("auto"):
        assert Backbone(None, CPU).precision == "int8"
        assert Backbone(tiny_backbone, CPU).precision != "int8"
    for precision in ("float32", "bfloat16"):
        with preferring(precision):
            assert Backbone(None, CPU).precision == precision


@pytest.mark.parametrize("stored", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize("preferred", ["auto", "float32"])
def test_stored_checks_are_applied_in_int8_only_if_they_were_fitted_in_it(stored, preferred, views):
    fitted = FittedChecks({}, DEFAULT, DEFAULT_DIGEST, stored)
    with preferring(preferred):
        images = as_image_set(views).take(np.arange(0))
        result = FittedChecks.from_tensors(fitted.to_tensors()).scan(images, None, CPU)
    assert (result.scanned.backbone.precision == "int8") == (stored == "int8")
