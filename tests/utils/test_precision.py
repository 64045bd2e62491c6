import numpy as np
import pytest
import torch

from rkm import RobustGenRKM, Scanner
from rkm.genrkm.models.building import build_for
from rkm.nn.convolutional import Architecture, build_decoder, build_encoder
from rkm.nn.unet import UNet
from rkm.utils.errors import RKMError
from rkm.utils.precision import precision_on, preferring
from tests.nn.test_unet import scrambled
from tests.photos import crops

CPU = torch.device("cpu")


def chosen(preference, device=CPU):
    with preferring(preference):
        return precision_on(device)


@pytest.mark.parametrize(
    ("features", "isa", "expected"),
    [
        ("avx2", "", "float32"),
        ("avx512_bf16", "", "float32"),
        ("avx512_bf16 sse4a", "", "bfloat16"),
        ("avx512_bf16 amx_bf16", "", "bfloat16"),
        ("avx512_bf16 amx_bf16", "AVX2", "float32"),
    ],
)
@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_auto_takes_bfloat16_only_where_it_is_quicker(monkeypatch, features, isa, expected):
    has = dict.fromkeys(features.split(), True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: has, raising=False)
    monkeypatch.setattr(torch.cpu, "_init_amx", lambda: True, raising=False)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", isa)
    assert (chosen("auto"), chosen("float32")) == (expected, "float32")


def test_an_older_gpu_stays_in_float32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: (7 + gpu.index, 5))
    old, new, apple = map(torch.device, ("cuda:0", "cuda:1", "mps"))
    assert [chosen("auto", x) for x in (old, new, apple)] == ["float32", "bfloat16", "float32"]
    with pytest.raises(RKMError, match="precision='auto'"):
        chosen("bfloat16", old)


def test_an_unknown_name_is_refused(digits):
    with pytest.raises(RKMError, match="auto, float32, bfloat16"):
        RobustGenRKM(precision="half").fit(digits.numpy())


@pytest.mark.parametrize("kind", ["gen_rkm", "stiefel", "vae"])
def test_only_the_layers_of_a_learning_network_are_rounded(digits, kind):
    model, seen = build_for(digits, kind, [4], 3, 0), []
    model.encoder[0].register_forward_hook(lambda *call: seen.append(call[2].dtype))
    batch = model.prepare(digits[:50]), torch.ones(50), torch.zeros(50, model.noise_width)
    exact = model.loss(*batch)["loss"]
    with preferring("bfloat16"):
        rounded = model.loss(*batch)["loss"]
        rounded.backward()
        model.eval().encode(batch[0])
    assert seen == [torch.float32, torch.bfloat16, torch.float32]
    assert {rounded.dtype, *(p.grad.dtype for p in model.parameters())} == {torch.float32}
    assert rounded.item() == pytest.approx(exact.item(), rel=0.01)


def network_and_input(kind, height, width):
    architecture = Architecture(height, width, 3, (16, 32, 48), 3)
    if kind == "decoder":
        return build_decoder(architecture, 0.5), torch.randn(6, architecture.n_features)
    images = torch.randn(6, 3, height, width)
    if kind == "encoder":
        return build_encoder(architecture), images
    return scrambled(UNet(3, 3, (20, 40, 80))), images


@pytest.mark.parametrize("kind", ["encoder", "decoder", "unet"])
@pytest.mark.parametrize(("height", "width"), [(129, 8), (129, 9), (64, 15), (64, 16), (8, 129)])
def test_narrow_images_get_the_values_and_gradients_of_float32(kind, height, width):
    torch.manual_seed(0)
    network, batch = network_and_input(kind, height, width)
    network.to(memory_format=torch.channels_last)
    results = []
    for precision in ("float32", "bfloat16"):
        with preferring(precision):
            output = network(batch)
        weights = [parameter for parameter in network.parameters() if parameter.ndim > 1]
        results.append([output, *torch.autograd.grad(output.square().sum(), weights)])
    for exact, rounded in zip(*results, strict=True):
        assert (rounded - exact).norm() < 0.15 * exact.norm()


def test_the_cache_keeps_the_precisions_apart(album, tiny_backbone):
    full, mixed, again = (
        Scanner("off_topic", backbone=tiny_backbone, device="cpu", precision=name).fit(album[0])
        for name in ("float32", "bfloat16", "float32")
    )
    assert np.array_equal(full.embeddings_, again.embeddings_)
    assert 0 < np.abs(full.embeddings_ - mixed.embeddings_).max() < 0.05


@pytest.mark.parametrize("learnt_in", ["float32", "bfloat16"])
@pytest.mark.usefixtures("few_corruptions")
def test_a_saved_model_scores_as_when_it_was_fitted(tiny_backbone, tmp_path, learnt_in):
    images = crops(60, 32)
    fitted = RobustGenRKM(3, epochs=2, backbone=tiny_backbone, precision=learnt_in, device="cpu")
    fitted.set_params(random_state=0).fit(images).save(tmp_path / "model")
    loaded = RobustGenRKM.load(tmp_path / "model").set_params(precision="bfloat16", device="cpu")
    assert -loaded.score_samples(images) == pytest.approx(fitted.outlier_scores_, abs=1e-5)
