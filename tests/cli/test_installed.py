"""The package as a user installs it: outside the checkout, without the pipeline's packages."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.reviews import ask, read_decided, reviewing

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]
SCRIPT = """
import sys
from importlib.machinery import PathFinder
from importlib.metadata import entry_points

absent = "dvc stages pandas pydantic timm torchvision mlxtend pytorch_fid".split()
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *more: None if name in absent else find(name, *more)
main = entry_points(group="console_scripts")["rkm"].load()
from rkm.scan.checks import damaged
damaged.SETTINGS = damaged.Settings(n_corrupted=1, n_harmless=4)
images, model = sys.argv[1], "model.safetensors"
main(["fit", images, "--epochs", "2"], standalone_mode=False)
main(["scan", images, "--backbone", sys.argv[2]], standalone_mode=False)
main(["export", images, "scan.csv", "--exclude", "none"], standalone_mode=False)
main(["generate", model], standalone_mode=False)
for command in ("outliers", "report", "denoise"):
    main([command, model, images], standalone_mode=False)
main(["repair", images, "--steps", "2", "--backbone", sys.argv[2]], standalone_mode=False)
import rkm.machines
print(sys.modules["rkm"].__file__)
"""


def install(folder, source):
    project, site = folder / "project", folder / "site"
    shutil.copytree(ROOT / "rkm", project / "rkm")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, project], check=True)
        (requirement,) = folder.glob("*.whl")
    else:
        git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=t@example.invalid"]
        for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
            subprocess.run([*git, *arguments], check=True, capture_output=True)
        requirement = f"git+{project.as_uri()}"
    subprocess.run(
        [*PIP, "install", *OFFLINE, "--no-compile", "--target", site, requirement], check=True
    )
    return site


def test_a_wheel_and_a_git_address_install_the_same_working_commands(
    digit_run, tmp_path, tiny_backbone
):
    site, cloned = (install(tmp_path / source, source) for source in ("wheel", "git"))
    files = [
        {p.relative_to(x): p.read_bytes() for p in x.glob("rkm/**/*.*") if p.suffix != ".pyc"}
        for x in (site, cloned)
    ]
    assert files[0] == files[1]
    work = tmp_path / "work"
    work.mkdir()
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, digit_run.folder, tiny_backbone],
        cwd=work,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[-1] == str(site / "rkm/__init__.py")
    made = {"model.safetensors", "samples", "outliers.csv", "report.html", "denoised", "scan.csv"}
    assert {path.name for path in work.iterdir()} == made | {"repaired", "clean"}
    assert (site / "bin/rkm").exists()
    assert len(list((work / "clean").rglob("*.[pP][nN][gG]"))) == 200
    installed = os.environ | {"PYTHONPATH": str(site)}
    with reviewing(digit_run.folder, "scan.csv", cwd=work, env=installed) as server:
        for file in (ROOT / "rkm/review/page/static").iterdir():
            assert ask(server, f"static/{file.name}") == (200, file.read_bytes())
        assert ask(server, "api/decide", {"action": "reject", "rows": [0]})[0] == 200
    assert read_decided(work / "decisions.csv") == [("./<b>broken.jpg", "reject", "")]
