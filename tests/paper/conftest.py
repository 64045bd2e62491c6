import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from stages.figures import Excerpt
from stages.support.files import METHODS

ROOT, HERE = Path(__file__).parents[2], Path(__file__).parent


@pytest.fixture(scope="session")
def excerpt():
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (18, 8, 8, 3), np.uint8)
    mask = np.arange(30) < 6
    arrays = {"mask": mask, "clean": images[:4], "noisy": images[4:8], "device": np.array("Abacus")}
    for method in METHODS:
        arrays |= {
            f"{method}.samples": images,
            f"{method}.denoised": images[:4],
            f"{method}.codes": rng.normal(size=(30, 3)) + 5 * mask[:, None],
            f"{method}.weights": np.where(mask & (method == "robust"), 1e-4, 1),
            f"{method}.traversals": images.reshape(3, 6, 8, 8, 3),
        }
    return Excerpt(arrays)


def git(*arguments):
    subprocess.run(["git", *arguments], check=True)


@pytest.fixture
def outside(tmp_path, monkeypatch, excerpt):
    """Enter a mock project whose Git has no identity. Returns the folder that steers its stages."""
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("MOCK_FOLDER", str(tmp_path))
    excerpt.save(tmp_path / "excerpt.npz")
    (tmp_path / "a project/.dvc").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a project")
    for name in ("params.yaml", ".gitignore", ".dvc/config", ".dvc/.gitignore"):
        shutil.copy(ROOT / name, name)
    shutil.copy(HERE / "mock_stage.py", ".")
    shutil.copy(HERE / "mock_dvc.yaml", "dvc.yaml")
    git("init", "--quiet")
    git("add", "--all")
    git("-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "mock")
    return tmp_path
