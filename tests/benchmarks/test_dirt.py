import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from dvc.utils.hydra import apply_overrides
from PIL import Image
from scipy.spatial.distance import cdist

from benchmarks import dirt
from benchmarks.photos import contenders
from rkm.experiments.metrics.features import NETWORKS
from rkm.scan import backbone
from rkm.utils.precision import preferring
from stages import baselines, contaminate, download, evaluate, generate, reference, reweight, train
from stages.support import files
from stages.support.params import load_params
from tests.photos import crops

TINY = (
    *("data.size=16", "model.channels=[4,4]", "model.n_components=2", "train.batch_size=10"),
    *("train.epochs=5", "reweight.epochs=8", "reweight.rounds=1", "train.lr=0.01"),
    *("evaluate.samples=40", "precision=float32"),
)


@pytest.mark.usefixtures("few_corruptions")
def test_the_figures_are_those_of_the_stages(tmp_path, monkeypatch, tiny_backbone):
    colours = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    monkeypatch.setitem(NETWORKS, "resnet18", lambda: colours)
    monkeypatch.setattr(backbone, "DEFAULT", str(tiny_backbone))
    images, is_bad = crops(50), np.arange(50) < 12
    images[is_bad] //= 8
    truth = pd.DataFrame({"path": [f"{row}.png" for row in range(50)], "bad": is_bad.astype(int)})
    (tmp_path / "images").mkdir()
    for name, image in zip(truth.path, images, strict=True):
        Image.fromarray(image).save(tmp_path / "images" / name)
    truth.to_csv(tmp_path / "truth.csv")
    truth[is_bad].to_csv(tmp_path / "bad.csv")

    def flag_five(embeddings):
        flags = np.arange(len(embeddings)) < 5
        return contenders.Detection(flags, flags)

    monkeypatch.setattr(contenders, "datalab", flag_five)
    options = ["--seeds=1", f"--output={tmp_path}/out.csv", *(f"--set={each}" for each in TINY)]
    result = CliRunner().invoke(dirt.main, [str(tmp_path), *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    table = pd.read_csv(tmp_path / "out.csv", index_col="method")

    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    own = f"data.path={tmp_path}/images", f"data.truth={tmp_path}/bad.csv"
    apply_overrides(shutil.copy(dirt.PARAMS, "."), [*dirt.SETTINGS, *TINY, *own])
    params = load_params()
    with preferring(params.precision):
        for stage in (download, reference, contaminate, train, reweight, baselines):
            stage.main(params)
        generate.main(params, *files.METHODS)
    is_listed = evaluate.true_outliers(params.data)
    evaluate.summarise(params, is_listed)
    summary = json.loads(files.SUMMARY.read_bytes())
    pairs = {
        ("unweighted", "kid"): "gen_rkm.kid_resnet18",
        ("unweighted", "reconstruction_mse"): "gen_rkm.reconstruction_mse",
        ("profile", "kid"): "robust.kid_resnet18",
        ("profile", "recall"): "robust.recall",
        ("profile", "false_flags"): "robust.false_flags",
        ("profile", "test"): "distance.test_images",
    }
    for cell, key in pairs.items():
        assert table.loc[cell] == pytest.approx(summary[key], rel=1e-5), key
    samples, trained_on = (
        np.load(files.generated("gen_rkm"))["samples"][0],
        np.load(files.TRAIN_IMAGES),
    )
    nearest = cdist(samples.reshape(40, -1), trained_on.reshape(len(trained_on), -1)).argmin(1)
    assert table.near_bad["unweighted"] == pytest.approx(is_listed[nearest].mean())
    assert table.near_bad["truth"] < table.near_bad["unweighted"]
    assert table.recall["datalab"] == pytest.approx(is_listed[:5].sum() / is_listed.sum(), abs=1e-4)
