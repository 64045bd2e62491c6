import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

from benchmarks.feedback import reviewer
from benchmarks.feedback.__main__ import main
from rkm import Scanner
from rkm.scan import backbone
from tests.photos import crops


@pytest.mark.filterwarnings("ignore::rkm.scan.scanner.CheckWarning")
def test_the_fixed_list_is_the_scans_and_a_whole_review_finds_all(
    tmp_path, tiny_backbone, few_corruptions, monkeypatch
):
    monkeypatch.setattr(backbone, "DEFAULT", str(tiny_backbone))
    monkeypatch.setattr(reviewer, "VIEWS", (10, 40))
    images = np.concatenate([crops(28, 32), crops(12, 32, "flower.jpg")])
    for row, image in enumerate(images):
        path = tmp_path / f"set/{'house' if row < 28 else 'flower'}/{row}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    arguments = ["taste", tmp_path / "set", "--seed", 0, "-o", tmp_path / "out.csv"]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.exception
    runs = pd.read_csv(tmp_path / "out.csv").query("reviewer == 'queue' and case == 'flower'")
    worst = np.argsort(-Scanner().fit(images).outlier_scores_)[:10]
    assert runs.fixed_10.tolist() == runs.learning_10.tolist() == [(worst >= 28).sum()] * 2
    assert runs.learning_40.tolist() == [12, 12]
