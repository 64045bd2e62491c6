import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.datasets import load_digits

from rkm import RobustGenRKM


@pytest.fixture(scope="module")
def run(tmp_path_factory, rkm, digits):
    """A folder for each of three digits, with a model of them inside the set."""
    folder = tmp_path_factory.mktemp("classes")
    for index, (image, label) in enumerate(zip(digits, load_digits().target, strict=False)):
        if label < 3:
            (folder / f"Digit {label}").mkdir(exist_ok=True)
            Image.fromarray(image.numpy()[..., 0]).save(folder / f"Digit {label}/{index}.png")
    output = rkm("fit", folder, "-o", folder / "m", "--epochs", 3, "--detail-steps", 20).output
    return folder, folder / "m", output


def test_fit_tells_its_plan_and_its_copies_and_hides_its_sheet_among_the_images(run):
    folder, _, output = run
    assert "20 steps of 16 images" in output
    assert "Held-out images score" in output
    assert [path.name for path in folder.glob("*.png")] == [".m.samples.png"]


def test_each_kind_of_drawing_is_that_of_python(run, rkm, tmp_path):
    folder, path, _ = run
    model, first, second = (
        RobustGenRKM.load(path),
        folder / "Digit 0/0.png",
        folder / "Digit 1/1.png",
    )
    rng = np.random.RandomState
    for number, (options, expected) in enumerate(
        [
            (["--class", "digit 2"], model.sample(4, rng(0), label="Digit 2")),
            (
                ["--like", first, "--strength", 0.5],
                model.variations([first], 4, rng(0), strength=0.5),
            ),
            (["--between", second, first], model.interpolate([second, first], 4)),
            (["--axis", 0], model.walk(0, 4)),
        ]
    ):
        rkm("generate", path, "-n", 4, "-o", tmp_path / str(number), *options)
        written = [Image.open(file) for file in sorted((tmp_path / str(number)).iterdir())]
        assert_array_equal(written, np.rint(255 * expected[..., 0]))


def test_a_missing_image_gets_one_line(run, rkm, tmp_path):
    gone, there = tmp_path / "gone.png", run[0] / "Digit 0/0.png"
    for options in (["--between", there, gone], ["--between", gone, gone], ["--like", gone]):
        result = rkm("generate", run[1], "-o", tmp_path / "out", *options, succeeds=False)
        [line] = result.stderr.splitlines()
        assert "gone.png" in line


def test_a_grid_holds_the_same_images_and_replaces_no_other(run, rkm, tmp_path):
    sheet = tmp_path / "sheet.png"
    rkm("generate", run[1], "-n", 5, "-o", tmp_path / "each")
    for _ in range(2):
        rkm("generate", run[1], "-n", 5, "--grid", "-o", sheet)
    assert Image.open(sheet).size == (26, 17)
    assert_array_equal(
        np.array(Image.open(sheet))[9:, 9:17, 0], Image.open(tmp_path / "each/sample_4.png")
    )
    assert "exists already" in rkm("generate", run[1], "--grid", "-o", sheet, succeeds=False).output
    rkm("generate", run[1], "--axis", 1, "--grid", "-o", tmp_path / "walk.jpg")
    assert Image.open(tmp_path / "walk.jpg").size == (89, 8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--class", "cat"], "--class cat names none"),
        (["--class", "Digit 1", "--axis", 0], "Give one of them"),
        (["--axis", 99], "--axis 99 is not valid"),
        (["--strength", 0.1], "Give --like"),
        (["--like", "missing.png"], "missing.png"),
        (["--grid"], "such as samples.png"),
        (["--grid", "-n", 5000], "at most 1,024"),
    ],
)
def test_a_bad_request_writes_nothing(run, rkm, tmp_path, options, message):
    assert (
        message in rkm("generate", run[1], "-o", tmp_path / "out", *options, succeeds=False).output
    )
    assert not (tmp_path / "out").exists()


def test_training_continues_with_the_models_own_settings(run, rkm, tmp_path):
    folder, start, _ = run
    output = rkm("fit", folder, "--continue", start, "--minutes", 0.01, "-o", tmp_path / "m").output
    before, after = (RobustGenRKM.load(path) for path in (start, tmp_path / "m"))
    assert f"--detail-steps {after.detail_plan_['detail_steps']}" in output
    assert len(after.loss_history_["mse"]) == 6
    assert after.loss_history_["detail"][:10] == before.loss_history_["detail"]
    assert Image.open(tmp_path / "m.samples.png").size == (53, 53)
    refused = rkm(
        "fit", folder, "--continue", start, "--size", 16, "-o", tmp_path / "n", succeeds=False
    )
    assert "--size cannot change" in refused.output


def test_the_sheet_never_replaces_a_users_image(run, rkm, tmp_path):
    own = shutil.copy(run[0] / "Digit 0/0.png", tmp_path / "m.samples.png")
    assert (
        "something else"
        in rkm("fit", run[0], "--detail", "-o", tmp_path / "m", succeeds=False).output
    )
    assert own.read_bytes() == (run[0] / "Digit 0/0.png").read_bytes()
