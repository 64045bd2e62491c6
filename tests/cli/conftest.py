from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from PIL import Image

from rkm.cli import main

ODD_NAMES = ["=1+1.png", "<img src=x onerror=alert(1)>.png", 'sub/é, "b";=2.PNG', "$(touch x).png"]


def run(*arguments, succeeds=True):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code == 0) == succeeds, result.output
    return result


@pytest.fixture(scope="session")
def rkm():
    return run


@pytest.fixture(scope="session")
def digit_run(tmp_path_factory, dirty_digits):
    """A folder of 200 digits and a broken file, its model, and the noisy images' names."""
    root = tmp_path_factory.mktemp("digit_run")
    folder, odd, noisy = root / "my images", iter(ODD_NAMES), set()
    (folder / "sub").mkdir(parents=True)
    for index, (image, is_noisy) in enumerate(
        zip(*(part[:200] for part in dirty_digits), strict=True)
    ):
        name = next(odd, f"{index}.png") if is_noisy else f"{index}.png"
        Image.fromarray(image.numpy()[..., 0]).save(folder / name)
        noisy |= {name} if is_noisy else set()
    (folder / "<b>broken.jpg").write_bytes(b"")
    result = run("fit", folder, "-o", root / "model.safetensors", "--epochs", 12)
    model = root / "model.safetensors"
    return SimpleNamespace(folder=folder, model=model, noisy=noisy, fit=result)
