import threading
from pathlib import Path

import pytest

from stages.support.params import load_params
from stages.support.training import resume_folder

PARAMS = load_params(Path(__file__).parents[2] / "params.yaml")


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    (tmp_path / "images").write_text("first")
    return tmp_path / "images"


def path_for(settings, images):
    with resume_folder(PARAMS, "cpu", settings, [images]) as path:
        return path


def test_other_settings_or_inputs_never_resume_this_job(images):
    first = path_for({"lr": 0.1}, images)
    assert path_for({"lr": 0.1}, images) == first
    assert path_for({"lr": 0.2}, images) != first
    images.write_text("second")
    assert path_for({"lr": 0.1}, images) != first


def test_the_folder_outlives_a_failure_but_not_a_success(images):
    def fail():
        with resume_folder(PARAMS, "cpu", 1, [images]) as folder:
            (folder / "vae.resume").write_text("epoch 3")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    with resume_folder(PARAMS, "cpu", 1, [images]) as folder:
        assert (folder / "vae.resume").read_text() == "epoch 3"
    assert not folder.exists()


def test_a_second_run_of_the_same_job_waits(images):
    second = threading.Thread(target=path_for, args=(1, images))
    with resume_folder(PARAMS, "cpu", 1, [images]):
        second.start()
        second.join(0.5)
        assert second.is_alive()
    second.join()
