"""A real scan's table and cache, through the review, to a clean folder."""

import json
import shutil
import time

import numpy as np
from click.testing import CliRunner

from rkm.cli import main
from tests.reviews import ask, contents, read_rows, reviewing


def test_scan_review_export(album, tiny_backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(album[0], tmp_path / "photos/town")
    shutil.copy("photos/town/30.png", "photos/town/=copy.png")
    options = ["--backbone", str(tiny_backbone)]
    scan = CliRunner().invoke(main, ["scan", "photos", *options, "--embeddings", "e.npy"])
    assert scan.exit_code == 0, scan.output
    table = read_rows(tmp_path / "scan.csv")
    names = [row[0] for row in table]
    copy, original = sorted(map(names.index, ["town/=copy.png", "town/30.png"]))  # worst first

    def answer(path, body=None):
        return json.loads(ask(server, path, body)[1])

    with reviewing("photos", "scan.csv", *options) as server:
        group = [each["row"] for each in answer(f"api/details/{copy}")["copies"]]
        assert group[0] == original
        assert copy in group
        while "loading" in answer(f"api/similar/{copy}"):
            time.sleep(0.1)
        similar = answer(f"api/similar/{copy}")
        cosines = np.load("e.npy") @ np.load("e.npy")[copy]
        np.testing.assert_allclose(cosines[similar["rows"]], np.sort(cosines)[-2:-11:-1], atol=2e-3)
        answer("api/decide", {"action": "prefer", "rows": [copy]})
        answer("api/decide", {"action": "relabel", "rows": [copy], "label": "village"})
    export = CliRunner().invoke(main, ["export", "photos", "scan.csv"])
    assert export.exit_code == 0, export.output
    source = contents(tmp_path / "photos")
    clean = {row[0] for at, row in enumerate(table) if row[2] == "False" and at not in group}
    assert clean.isdisjoint(f"town/{name}" for name in album[1])
    moved = {names[copy].replace("town", "village"): source[names[copy]]}
    assert contents(tmp_path / "clean") == {name: source[name] for name in clean} | moved
