"""Real Gloo processes on loopback. Run as a script, this file is one of them."""

import errno
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from rkm import RobustGenRKM
from rkm.genrkm.detail.plan import Budget
from rkm.genrkm.detail.training import DetailJob, with_detail
from rkm.genrkm.models.building import build_for
from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.io.resizing import read_images
from rkm.training import distributed, job
from rkm.training.loop import Schedule, Trainer
from rkm.utils.errors import RKMError
from tests.processes import ROOT, start_job

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
TORCHRUN += ["--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
COUNT, EPOCHS, STEPS = 303, 12, 10  # Neither the images nor the batches divide evenly.
SETS = [(name, None) for name in ("folder", "packed.npz", "floats.npy", "turned.npy", "plain.npy")]
SETS += [("plain.npy", 12)]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def one_epoch_of_each_model(images):
    """Plain descent replaces Adam, which would hide a wrongly scaled gradient."""
    weights = torch.linspace(0.1, 2, len(images))
    results = {}
    for name in ("gen_rkm", "tracked", "stiefel", "vae"):
        GenRKM.tracks = name == "tracked"
        kind = "gen_rkm" if name == "tracked" else name
        options = {"sigma": 0.5} if name == "stiefel" else {}
        model = build_for(images, kind, [8, 16], 3, 0, **options)
        trainer = Trainer(model, images, Schedule(1, 1, 50, 0), [], None, weights)
        rate = 1 if kind == "gen_rkm" else 0.01
        trainer.step.optimizers = [torch.optim.SGD(model.parameters(), rate)]
        trainer.run_until(1, "")
        # With fewer images than features, the subspace comes from the dual problem.
        of_few = deepcopy(trainer.finalize(slice(101)).state_dict())
        results[name] = of_few, trainer.finalize().state_dict(), trainer.history
    return results


def read_shared(folder, name, side):
    read = job.resize(job.open_images(folder / name), side)
    mapped = read.images if isinstance(read.images, np.memmap) else read.images.base
    return {
        "file": str(mapped.filename),
        "images": np.array(read.images),
        "names": read.names,
        "unreadable": read.unreadable,
    }


def work_as_one_process_of_the_job(folder):
    with job.started(torch.device("cpu")):
        images = job.open_images(np.load(folder / "images.npy")).images
        results = {
            "models": one_epoch_of_each_model(torch.from_numpy(images)),
            "sets": [read_shared(folder, name, side) for name, side in SETS],
        }
        (folder / str(distributed.rank())).write_bytes(pickle.dumps(results))


def fit_command(folder, images="images.npy"):
    options = ["--epochs", str(EPOCHS), "--detail-steps", str(STEPS), "--device", "cpu"]
    options += ["--precision", "float32", "-o", str(folder / "model")]
    return ["-m", "rkm", "fit", str(folder / images), *options]


def start_apart(commands):
    """Start the processes as on separate machines."""
    return start_job(commands, [LOOPBACK] * len(commands))


@pytest.fixture(scope="module")
def images(dirty_digits):
    return dirty_digits[0][:COUNT]


@pytest.fixture(scope="module")
def shared(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    np.save(folder / "images.npy", images)
    variables = os.environ | LOOPBACK | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    command = [*TORCHRUN, *fit_command(folder)]
    return folder, subprocess.check_output(command, env=variables, encoding="utf-8", timeout=600)


@pytest.fixture(scope="module")
def results_of_two(images, tmp_path_factory):
    """A folder with the images in several forms, and what each of two processes made of it."""
    folder = tmp_path_factory.mktemp("sets")
    np.save(folder / "images.npy", images)
    grey = images.numpy()[:40]
    (folder / "folder").mkdir()
    (folder / "temporary").mkdir()
    for row, image in enumerate(grey):
        Image.fromarray(image[..., 0]).save(folder / f"folder/{row:02}.png")
    (folder / "folder/05b.png").touch()
    (folder / "folder/06b.png").write_bytes((folder / "folder/06.png").read_bytes()[:60])
    np.savez_compressed(folder / "packed.npz", labels=np.arange(40), images=grey)
    np.save(folder / "floats.npy", grey / 255)
    np.save(folder / "turned.npy", np.asfortranarray(grey))
    np.save(folder / "plain.npy", grey)
    one_machine = LOOPBACK | {"GROUP_RANK": "0", "TMPDIR": str(folder / "temporary")}
    for worker in start_job([[__file__, folder]] * 2, [one_machine] * 2):
        worker.finish()
    return folder, *(pickle.loads((folder / str(rank)).read_bytes()) for rank in (0, 1))


def test_gradients_and_subspace_are_those_of_one_process(results_of_two, images, monkeypatch):
    _, first, second = results_of_two
    assert_close(first["models"], second["models"], rtol=0, atol=0)
    monkeypatch.setattr(GenRKM, "tracks", False)
    assert_close(first["models"], one_epoch_of_each_model(images), rtol=1e-4, atol=1e-4)


def test_two_processes_give_the_model_and_flags_of_one(shared, images):
    folder, output = shared
    assert output.count("Flagged") == 1
    assert {path.name for path in folder.iterdir()} == {"images.npy", "model", "model.samples.png"}
    two = RobustGenRKM.load(folder / "model")
    one = RobustGenRKM(epochs=EPOCHS, device="cpu", precision="float32", random_state=0).fit(images)
    assert (one.outlier_mask_ == two.outlier_mask_).mean() >= 0.99
    assert -two.score_samples(images) == pytest.approx(two.outlier_scores_, abs=1e-3)
    drawn = [each.inverse_transform(each.transform(images)) for each in (one, two)]
    assert np.abs(drawn[0] - drawn[1]).mean() < 0.02
    together = two._trained.detail["network.unet.last.weight"]  # which starts at zero
    alone = with_detail(two._trained, images, None, 0, DetailJob(Budget(steps=STEPS))).detail[
        "network.unet.last.weight"
    ]
    assert (together - alone).norm() < 0.02 * alone.norm()


def test_a_killed_worker_ends_the_job_and_a_rerun_goes_on(shared, images, tmp_path):
    np.save(tmp_path / "images.npy", images)
    first, second = start_apart([fit_command(tmp_path)] * 2)
    while not list(tmp_path.glob("*.resume")) and first.process.is_alive():
        time.sleep(0.01)
    second.process.kill()
    second.finish(-signal.SIGKILL)
    output = first.finish(1)
    assert "Lost contact" in output
    assert "Traceback" not in output
    assert not (tmp_path / "model").exists()

    outputs = [worker.finish() for worker in start_apart([fit_command(tmp_path)] * 2)]
    assert "Resuming after epoch" in outputs[0]
    assert (tmp_path / "model").read_bytes() == (shared[0] / "model").read_bytes()
    assert not list(tmp_path.glob("*.resume"))


def test_processes_with_different_images_are_refused(images, tmp_path):
    np.save(tmp_path / "0.npy", images[:150])
    np.save(tmp_path / "1.npy", images[150:300])
    workers = start_apart([fit_command(tmp_path, f"{rank}.npy") for rank in (0, 1)])
    outputs = [worker.finish(1) for worker in workers]
    assert "find different images" in outputs[1]


def test_a_machine_reads_each_kind_of_set_once_and_maps_it(results_of_two):
    folder, first, second = results_of_two
    for (name, side), own, other in zip(SETS, first["sets"], second["sets"], strict=True):
        assert own["file"] == other["file"]
        is_mapped_in_place = Path(own["file"]) == folder / name
        assert is_mapped_in_place == ((name, side) == ("plain.npy", None))
        alone = read_images(folder / name, side)
        assert own["names"] == other["names"] == alone.names
        assert own["unreadable"] == other["unreadable"] == alone.unreadable
        assert np.array_equal(own["images"], alone.images)
        assert np.array_equal(other["images"], alone.images)
    assert not list((folder / "temporary").glob("rkm-*"))


def test_a_full_temporary_folder_is_named_and_cleared(monkeypatch, tmp_path):
    def dump(value, path):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(joblib, "dump", dump)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(RKMError, match="TMPDIR"):
        job._load_once_per_machine("a set", lambda: np.zeros(10))
    assert not list(tmp_path.iterdir())


def test_more_processes_than_rows_in_a_batch_are_refused(images, monkeypatch):
    model = build_for(images, "gen_rkm", [4], 3, 0)
    monkeypatch.setattr(distributed, "_world_size", 64)
    with pytest.raises(RKMError, match="among 64 processes"):
        Trainer(model, images, Schedule(1, 1e-3, 50, 0), [], None)


@pytest.mark.parametrize(("has_nccl", "backend"), [(True, "cpu:gloo,cuda:nccl"), (False, "gloo")])
def test_gpus_ask_for_nccl_only_where_torch_has_it(monkeypatch, has_nccl, backend):
    asked = []
    stand_in = SimpleNamespace(
        is_nccl_available=lambda: has_nccl,
        init_process_group=lambda backend, timeout: asked.append(backend),
        get_world_size=lambda: 2,
        get_rank=lambda: 0,
        destroy_process_group=lambda: None,
    )
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(distributed, "distributed", stand_in)
    monkeypatch.setattr(distributed, "_own_device", lambda device: device)
    with job.started(torch.device("cuda")):
        assert asked == [backend]


if __name__ == "__main__":
    work_as_one_process_of_the_job(Path(sys.argv[1]))
