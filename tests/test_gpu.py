"""`pytest -m gpu`. These need neither the pipeline's packages nor any download."""

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from sklearn.base import clone

from rkm import Repairer, RobustGenRKM, Scanner
from rkm.cli import main
from rkm.genrkm.detail.plan import Budget
from rkm.genrkm.detail.training import DetailJob, with_detail
from rkm.genrkm.fitting import reweight
from rkm.genrkm.models.building import VARIANTS, build_for
from rkm.genrkm.models.inference import reconstruct
from rkm.genrkm.outliers.fitting import Criteria
from rkm.genrkm.trained import load_trained, train
from rkm.numerics.neighbours import nearest
from rkm.training.loop import Schedule, Trainer
from rkm.training.step import GraphedStep, Step
from rkm.utils.devices import repeatable, resolve_device
from rkm.utils.precision import preferring
from tests.photos import crops

GPU = resolve_device("auto")
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(GPU.type == "cpu", reason="no GPU")]
cuda_only = pytest.mark.skipif(GPU.type != "cuda", reason="needs CUDA")
graphed_kinds = pytest.mark.parametrize("kind", ["gen_rkm", "vae"])


def small(images, kind, device=GPU):
    return build_for(images, kind, [8, 16], 4, 0, ssim=0.1).to(device)


def error(model, images):
    return (reconstruct(model, images) - images / 255).square().mean().item()


@pytest.mark.parametrize("kind", ["gen_rkm", "stiefel", "vae"])
def test_training_agrees_with_the_cpu(dirty_digits, digits, kind):
    images, schedule = dirty_digits[0], Schedule(15, 2e-3, 50, 0)

    def fit(device):
        base = train(small(images, kind, device), images, schedule)
        return reweight(base, images, Criteria(), schedule)

    cpu, gpu = fit("cpu"), fit(GPU)
    assert error(gpu.model, digits) == pytest.approx(error(cpu.model, digits), rel=0.1)
    assert (cpu.weights == gpu.weights).float().mean() >= 0.98


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_model_gives_the_same_answers_on_the_cpu(dirty_digits, tmp_path, variant):
    images = dirty_digits[0].numpy()
    gpu = RobustGenRKM(4, model=variant, epochs=6, random_state=0).fit(images)
    assert gpu._trained.model.device.type == GPU.type
    gpu.save(tmp_path / "model")
    cpu = RobustGenRKM.load(tmp_path / "model").set_params(device="cpu")
    assert -cpu.score_samples(images) == pytest.approx(gpu.outlier_scores_, abs=0.01)
    assert cpu.sample(20, 0) == pytest.approx(gpu.sample(20, 0), abs=1e-3)
    assert cpu.denoise(images[:20]) == pytest.approx(gpu.denoise(images[:20]), abs=0.02)
    assert cpu.explain(images[:20]) == gpu.explain(images[:20])


def run_steps(model, make, images, after_recording=lambda: None, lower_rate=False):
    step, rng = make(model, 1e-3), torch.Generator().manual_seed(0)
    model.begin_epoch(images[:50], torch.ones(50))
    with repeatable(model.device, 0):
        for index, size in enumerate([50, 51] * 5):
            if index == 4:
                after_recording()
            if index == 6 and lower_rate:
                step.set_rate(1e-4)
            weights = torch.rand(size, generator=rng)
            noise = torch.randn((size, model.noise_width), generator=rng)
            step(images[index * 50 :][:size], weights, noise)
    return model.state_dict()


@cuda_only
@graphed_kinds
@pytest.mark.parametrize("precision", ["float32", "auto"])
@pytest.mark.filterwarnings("error:Training goes on more slowly")
def test_a_replayed_graph_takes_the_same_steps(digits, kind, precision):
    with preferring(precision):
        plain, graphed = (
            run_steps(small(digits, kind), make, digits, lower_rate=True)
            for make in (Step, GraphedStep)
        )
    torch.testing.assert_close(graphed, plain)
    assert not torch.equal(plain["encoder.0.weight"], small(digits, kind).encoder[0].weight)


@cuda_only
@graphed_kinds
@pytest.mark.parametrize("make", [Step, GraphedStep])
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_a_step_never_waits_for_the_device(digits, kind, make):
    model = small(digits, kind)
    try:
        run_steps(model, make, digits, lambda: torch.cuda.set_sync_debug_mode("error"))
        with pytest.raises(RuntimeError, match="synchronizing"):
            model.encoder[0].bias.sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@cuda_only
@graphed_kinds
def test_a_resumed_run_ends_with_the_same_model(digits, tmp_path, kind):
    schedule = Schedule(3, 1e-3, 70, 0)
    Trainer(small(digits, kind), digits, schedule, [], tmp_path / "resume").run_until(1, "")
    resumed = train(small(digits, kind), digits, schedule, resume_file=tmp_path / "resume")
    resumed.save(tmp_path / "model")
    unbroken = train(small(digits, kind), digits, schedule).model.cpu()
    loaded = load_trained(tmp_path / "model")[0].model
    torch.testing.assert_close(loaded.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


@cuda_only
def test_a_step_that_cannot_be_recorded_is_still_taken(digits):
    plain, waiting = small(digits, "vae"), small(digits, "vae")
    waiting.encoder.register_forward_pre_hook(lambda _, given: given[0].sum().item() and None)
    with pytest.warns(UserWarning, match="without CUDA graphs"):
        taken = run_steps(waiting, GraphedStep, digits)
    torch.testing.assert_close(taken, run_steps(plain, Step, digits))


def test_the_doctor_finds_nothing_wrong():
    result = CliRunner().invoke(main, ["doctor"])
    assert result.exit_code == 0, result.output
    assert f"In use: {GPU}" in result.output


def test_the_neighbours_are_those_of_the_cpu():
    vectors = np.random.default_rng(0).normal(size=(18_000, 32)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cpu, gpu = nearest(vectors, 10), nearest(vectors, 10, GPU)
    assert np.abs(cpu.cosines - gpu.cosines).max() < 1e-4
    assert (cpu.rows == gpu.rows).mean() > 0.999


def test_own_networks_may_branch_on_their_data(dirty_digits):
    class Branching(torch.nn.Linear):
        def forward(self, batch):
            return super().forward(batch.flatten(1) if batch.sum().item() >= 0 else None)

    decoder = torch.nn.Sequential(
        torch.nn.Linear(16, 64), torch.nn.Sigmoid(), torch.nn.Unflatten(1, (1, 8, 8))
    )
    images, mask = dirty_digits
    estimator = RobustGenRKM(
        4, encoder=Branching(64, 16), decoder=decoder, epochs=6, random_state=0
    )
    assert np.mean(estimator.fit(images.numpy()).outlier_mask_ == mask) > 0.95


def test_a_scan_agrees_with_the_cpu(album, tiny_backbone, monkeypatch):
    monkeypatch.setenv("RKM_CACHE_GB", "0")
    scanner = Scanner(backbone=tiny_backbone, precision="float32")
    cpu, gpu = (clone(scanner).set_params(device=d).fit(album[0]) for d in ("cpu", GPU.type))
    assert gpu.embeddings_ == pytest.approx(cpu.embeddings_, abs=2e-3)
    assert (gpu.outlier_mask_ != cpu.outlier_mask_).sum() <= 1


@pytest.mark.parametrize("variant", ["gen_rkm", "stiefel"])
def test_detail_gives_the_same_samples_on_the_cpu(dirty_digits, tmp_path, variant):
    gpu = RobustGenRKM(4, model=variant, epochs=6, detail=True, detail_steps=100, random_state=0)
    gpu.fit(dirty_digits[0].numpy()).save(tmp_path / "model")
    cpu = RobustGenRKM.load(tmp_path / "model").set_params(device="cpu")
    assert cpu.sample(20, 0) == pytest.approx(gpu.sample(20, 0), abs=0.01)


def test_detail_learns_as_on_the_cpu(digits):
    base = train(small(digits, "gen_rkm", "cpu"), digits, Schedule(3, 2e-3, 50, 0))
    job = DetailJob(Budget(steps=30))
    cpu = with_detail(base, digits, None, 0, job).detail
    base.model.to(GPU)
    gpu = with_detail(base, digits, None, 0, job).detail
    learnt = cpu["network.unet.last.weight"]  # which starts at zero
    assert (gpu["network.unet.last.weight"] - learnt).norm() < 0.2 * learnt.norm()


def test_repair_restores_and_agrees_with_the_cpu(tiny_backbone):
    clean = crops(40)
    noisy = (clean[:4] / 255 + np.random.default_rng(0).normal(0, 0.2, clean[:4].shape)).clip(0, 1)
    repairer = Repairer(steps=300, backbone=tiny_backbone, random_state=0).fit(clean)
    gpu = repairer.transform(noisy)
    assert np.std(gpu - clean[:4] / 255) < 0.7 * np.std(noisy - clean[:4] / 255)
    assert repairer.set_params(device="cpu").transform(noisy) == pytest.approx(gpu, abs=1e-3)
