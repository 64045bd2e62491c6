import threading

import pytest

from stages.support.resuming import resume_file


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    (tmp_path / "images").write_text("first")
    return tmp_path / "images"


def path_for(settings, images):
    with resume_file(settings, [images]) as path:
        return path


def test_other_settings_or_inputs_never_resume_this_job(images):
    first = path_for({"lr": 0.1}, images)
    assert path_for({"lr": 0.1}, images) == first
    assert path_for({"lr": 0.2}, images) != first
    images.write_text("second")
    assert path_for({"lr": 0.1}, images) != first


def test_the_file_outlives_a_failure_but_not_a_success(images):
    def fail():
        with resume_file(1, [images]) as path:
            path.write_text("epoch 3")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    with resume_file(1, [images]) as path:
        assert path.read_text() == "epoch 3"
    assert not path.exists()


def test_a_second_run_of_the_same_job_waits(images):
    second = threading.Thread(target=path_for, args=(1, images))
    with resume_file(1, [images]):
        second.start()
        second.join(0.5)
        assert second.is_alive()
    second.join()
