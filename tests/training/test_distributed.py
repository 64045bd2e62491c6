"""Real Gloo processes on loopback. Run as a script, this file is one of them."""

import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from rkm import RobustGenRKM
from rkm.genrkm.detail import with_detail
from rkm.genrkm.models.building import build_for
from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.io.resizing import read_images
from rkm.training import distributed, sharing
from rkm.training.loop import Schedule, Trainer
from rkm.utils.errors import RKMError

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
TORCHRUN += ["--local-addr", "127.0.0.1", "--nproc-per-node"]
COUNT, EPOCHS, STEPS = 503, 12, 20  # neither the images nor the batches divide evenly
SETS = [(name, None) for name in ("folder", "packed.npz", "floats.npy", "turned.npy", "plain.npy")]
SETS += [("plain.npy", 12)]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def one_epoch_of_each_model(images):
    """Plain descent in place of Adam, which would hide a wrongly scaled gradient."""
    weights, results = torch.linspace(0.1, 2, len(images)), {}
    for name in ("gen_rkm", "tracked", "stiefel"):
        GenRKM.tracks = name == "tracked"
        kind, options = (name, {"sigma": 0.5}) if name == "stiefel" else ("gen_rkm", {})
        model = build_for(images, kind, [8, 16], 3, 0, **options)
        trainer = Trainer(model, images, Schedule(1, 1, 50, 0), [], None, weights)
        rate = 0.01 if name == "stiefel" else 1
        trainer.step.optimizer = torch.optim.SGD(model.parameters(), rate)
        trainer.run_until(1, "")
        results[name] = trainer.finalize().state_dict(), trainer.history
    return results


def read_shared(folder, name, side):
    read = sharing.once_a_machine(name, lambda: read_images(folder / name, side))
    return {"file": read.images.filename, "images": np.array(read.images), "names": read.names}


def fit_command(folder, images="images.npy"):
    options = ["--epochs", str(EPOCHS), "--detail-steps", str(STEPS), "--device", "cpu"]
    options += ["--precision", "float32", "-o", str(folder / "model")]
    return ["-m", "rkm", "fit", str(folder / images), *options]


def start_apart(commands):
    """As on separate machines, where no launcher sees all the processes."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(len(commands))}
    return [
        subprocess.Popen(
            [sys.executable, *command],
            env=ENVIRONMENT | job | {"RANK": str(rank), "OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        for rank, command in enumerate(commands)
    ]


def torchrun(processes, command, **variables):
    result = subprocess.run(
        [*TORCHRUN, str(processes), *command],
        env=ENVIRONMENT | {"OMP_NUM_THREADS": "1"} | variables,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def images(dirty_digits):
    return dirty_digits[0][:COUNT]


@pytest.fixture(scope="module")
def shared(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    np.save(folder / "images.npy", images)
    return folder, torchrun(2, fit_command(folder))


def test_gradients_and_subspace_are_those_of_one_process(images, tmp_path, monkeypatch):
    torch.save(images, tmp_path / "images")
    torchrun(2, [__file__, str(tmp_path)])
    first, second = (torch.load(tmp_path / str(rank)) for rank in (0, 1))
    assert_close(first, second, rtol=0, atol=0)
    monkeypatch.setattr(GenRKM, "tracks", False)
    assert_close(first, one_epoch_of_each_model(images), rtol=1e-4, atol=1e-4)


def test_two_processes_give_the_model_and_flags_of_one(shared, images):
    folder, output = shared
    assert output.count("Flagged") == 1
    assert {path.name for path in folder.iterdir()} == {"images.npy", "model"}
    two = RobustGenRKM.load(folder / "model")
    one = RobustGenRKM(epochs=EPOCHS, device="cpu", precision="float32", random_state=0).fit(images)
    assert (one.outlier_mask_ == two.outlier_mask_).mean() >= 0.99
    assert -two.score_samples(images) == pytest.approx(two.outlier_scores_, abs=1e-3)
    drawn = [each.inverse_transform(each.transform(images)) for each in (one, two)]
    assert np.abs(drawn[0] - drawn[1]).mean() < 0.02
    team = two._trained.detail["network.last.weight"]  # which starts at zero
    alone = with_detail(two._trained, images, STEPS, 0).detail["network.last.weight"]
    assert (team - alone).norm() < 0.02 * alone.norm()


def test_a_killed_worker_ends_the_job_and_a_rerun_goes_on(shared, images, tmp_path):
    np.save(tmp_path / "images.npy", images)
    first, second = start_apart([fit_command(tmp_path)] * 2)
    while not list(tmp_path.glob("*.resume")) and first.poll() is None:
        time.sleep(0.01)
    second.send_signal(signal.SIGKILL)
    second.communicate()
    output = first.communicate(timeout=120)[0]
    assert first.returncode == 1
    assert "Lost contact" in output
    assert "Traceback" not in output
    assert not (tmp_path / "model").exists()

    assert "Resuming after epoch" in torchrun(2, fit_command(tmp_path))
    assert (tmp_path / "model").read_bytes() == (shared[0] / "model").read_bytes()
    assert not list(tmp_path.glob("*.resume"))


def test_processes_with_different_images_are_refused(images, tmp_path):
    np.save(tmp_path / "0.npy", images[:250])
    np.save(tmp_path / "1.npy", images[250:500])
    workers = start_apart([fit_command(tmp_path, f"{rank}.npy") for rank in (0, 1)])
    outputs = [worker.communicate(timeout=120)[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [1, 1]
    assert "find different images" in outputs[1]


def test_a_machine_reads_each_kind_of_set_once_and_maps_it(images, tmp_path):
    grey = images.numpy()[:40]
    (tmp_path / "folder").mkdir()
    (tmp_path / "temporary").mkdir()
    for row, image in enumerate(grey):
        Image.fromarray(image[..., 0]).save(tmp_path / f"folder/{row:02}.png")
    (tmp_path / "folder/05b.png").touch()
    np.savez_compressed(tmp_path / "packed.npz", labels=np.arange(40), images=grey)
    np.save(tmp_path / "floats.npy", grey / 255)
    np.save(tmp_path / "turned.npy", np.asfortranarray(grey))
    np.save(tmp_path / "plain.npy", grey)
    torchrun(2, [__file__, str(tmp_path), "read"], TMPDIR=str(tmp_path / "temporary"))
    first, second = (pickle.loads((tmp_path / str(rank)).read_bytes()) for rank in (0, 1))
    for (name, side), own, other in zip(SETS, first, second, strict=True):
        assert own["file"] == other["file"]
        assert (Path(own["file"]) == tmp_path / name) == ((name, side) == ("plain.npy", None))
        alone = read_images(tmp_path / name, side)
        assert own["names"] == other["names"] == alone.names
        assert np.array_equal(own["images"], alone.images)
        assert np.array_equal(other["images"], alone.images)
    assert not list((tmp_path / "temporary").glob("rkm-*"))


def test_a_full_temporary_folder_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=99))
    with pytest.raises(RKMError, match="Set TMPDIR"):
        sharing._store(lambda: sharing.empty_images((10, 10)), tmp_path)
    np.savez(tmp_path / "sound.npz", np.zeros((2, 8, 8), np.uint8))
    with pytest.raises(RKMError, match="Set TMPDIR"):
        sharing._store(lambda: read_images(tmp_path / "sound.npz"), tmp_path)


def test_more_processes_than_rows_in_a_batch_are_refused(images, monkeypatch):
    model = build_for(images, "gen_rkm", [4], 3, 0)
    monkeypatch.setattr(distributed, "_members", 64)
    with pytest.raises(RKMError, match="among 64 processes"):
        Trainer(model, images, Schedule(1, 1e-3, 50, 0), [], None)


if __name__ == "__main__":
    with distributed.joined(torch.device("cpu")):
        target = Path(sys.argv[1], str(distributed.rank()))
        if sys.argv[2:]:
            target.write_bytes(pickle.dumps([read_shared(target.parent, *x) for x in SETS]))
        else:
            torch.save(one_epoch_of_each_model(torch.load(target.parent / "images")), target)


@pytest.mark.parametrize(("has_nccl", "backend"), [(True, "cpu:gloo,cuda:nccl"), (False, "gloo")])
def test_gpus_ask_for_nccl_only_where_torch_has_it(monkeypatch, has_nccl, backend):
    asked = []
    stand_in = SimpleNamespace(
        is_nccl_available=lambda: has_nccl,
        init_process_group=lambda backend, timeout: asked.append(backend),
        get_world_size=lambda: 2,
        destroy_process_group=lambda: None,
    )
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(distributed, "distributed", stand_in)
    monkeypatch.setattr(distributed, "_own_device", lambda device: device)
    with distributed.joined(torch.device("cuda")):
        assert asked == [backend]
