"""An output replaces only the unedited one of the same set, with its record or without."""

import csv
import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rkm import RobustGenRKM
from rkm.io.tables import write_table
from tests.cli.test_commands import assert_one_line, contents, table

QUICK_SCAN = "--checks", "off_topic", "--contamination", 0.2
OTHER_OPTIONS = {
    "scan": ("--checks", "odd_size"),
    "embeddings": ("--no-classes",),
    "heat maps": ("--no-classes",),
    "fit": ("--size", 12, "--n-components", 3),
    "outliers": ("--cut", 1),
    "report": ("--cut", 1),
}


@pytest.fixture(autouse=True)
def two_sets(tmp_path, monkeypatch, digits):
    """The folders a and b, with the same names for different images."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name, images in (("a", digits[:30]), ("b", digits[30:60])):
        Path(name, "cats").mkdir(parents=True)
        for row, image in enumerate(images.numpy()):
            Image.fromarray(image[..., 0]).save(f"{name}/cats/{row}.png")


@pytest.fixture(params=["recorded", "unrecorded"])
def later(request, tmp_path):
    """Call it between runs. Without its record, an output is as release 1.0 left it."""
    return lambda: request.param == "recorded" or shutil.rmtree(tmp_path / "state")


@pytest.fixture
def run(rkm, digit_run, tiny_backbone):
    def command(what, images, *options, **more):
        scan = "scan", images, "--backbone", tiny_backbone
        own_table = "-o", f"{images}.csv"  # so that only the other output is in the way
        arguments = {
            "scan": (*scan, *(() if options[:1] == ("--checks",) else QUICK_SCAN)),
            "embeddings": (*scan, *QUICK_SCAN, *own_table, "--embeddings", "vectors.npy"),
            "heat maps": (*scan, *QUICK_SCAN, *own_table, "--heat-maps", "maps"),
            "fit": ("fit", images, "--epochs", 1),
            "outliers": ("outliers", digit_run.model, images),
            "report": ("report", digit_run.model, images),
            "denoise": ("denoise", digit_run.model, images),
        }
        return rkm(*arguments[what], *options, **more)

    return command


def rearrange():
    """Rename the set, its class and its files, and remove, add and replace a few images."""
    Path("a").rename("renamed")
    for row in range(30):
        Path(f"renamed/cats/{row}.png").rename(f"renamed/cats/new {row}.png")
    Path("renamed/cats/new 0.png").rename("renamed/cats/1.png")
    for row in (1, 2, 3):
        Path(f"renamed/cats/new {row}.png").unlink()
        shutil.copy(f"b/cats/{row}.png", f"renamed/cats/{row + 1}.png")
    shutil.move("renamed/cats", "renamed/dogs")


@pytest.mark.parametrize("what", OTHER_OPTIONS)
def test_another_sets_output_survives_and_a_rerun_just_works(run, later, what):
    run(what, "a")
    later()
    before = contents(Path())
    assert_one_line(run(what, "b", succeeds=False), "other images")
    assert contents(Path()) == before
    rearrange()
    run(what, "renamed", *OTHER_OPTIONS[what])
    before = contents(Path())
    run(what, "b", "--force")
    assert not before.items() <= contents(Path()).items()


def test_heat_maps_are_redrawn_after_an_image_was_replaced(run):
    run("heat maps", "a")
    before = Path("maps/cats/0.png.png").read_bytes()
    shutil.copy("b/cats/0.png", "a/cats/0.png")
    run("heat maps", "a")
    assert Path("maps/cats/0.png.png").read_bytes() != before


def test_denoise_replaces_only_its_own_unedited_images_of_the_same_set(run):
    run("denoise", "a")
    before = contents(Path("denoised"))
    assert_one_line(run("denoise", "b", succeeds=False), "exists already")
    assert contents(Path("denoised")) == before
    Path("a/cats/0.png").replace("a/cats/1.png")
    run("denoise", "a")
    assert contents(Path("denoised")) == before | {"cats/1.png": before["cats/0.png"]}
    Image.new("L", (8, 8)).save("denoised/cats/2.png")
    assert_one_line(run("denoise", "a", succeeds=False), "2.png exists already")


def test_a_part_of_a_set_is_another_set_but_a_set_that_shrank_is_not(run):
    run("scan", "a")
    shutil.copytree("a", "clean")
    Path("clean/cats/0.png").unlink()
    assert_one_line(run("scan", "clean", succeeds=False), "other images")
    for row in range(20):
        Path(f"a/cats/{row}.png").unlink()
    run("scan", "a")
    assert len(table(Path("scan.csv"))) == 10


def test_a_folder_that_was_filled_anew_is_another_set(run):
    run("scan", "a")
    shutil.copytree("b", "a", dirs_exist_ok=True)
    assert_one_line(run("scan", "a", succeeds=False), "other images")


def saved_by_a_spreadsheet(text):
    return "".join(",".join(row) + "\r\n" for row in csv.reader(text.splitlines()))


EDITS = {
    "a flag set": lambda text: text.replace(",False,", ",True,", 1),
    "a flag cleared": lambda text: text.replace(",True,", ",False,", 1),
    "a flag with its reason": lambda text: ',True,"ugly"'.join(text.rsplit(',False,""', 1)),
    "a note": lambda text: text.replace(',False,""', ',False,"look again"', 1),
    "saved by a spreadsheet": saved_by_a_spreadsheet,
}
# Nothing in a table betrays these.
RECORDED_EDITS = {
    "a row removed": lambda text: "".join(text.splitlines(True)[:-1]),
    "a name": lambda text: text.replace("cats", "dogs", 1),
}


@pytest.mark.parametrize(("what", "options"), [("scan", ()), ("outliers", ("--cut", 1))])
def test_an_edited_table_survives(run, later, what, options):
    run(what, "a", *options)
    path, recorded = Path(f"{what}.csv"), later()
    written = path.read_bytes().decode()
    for name, edit in (EDITS | (RECORDED_EDITS if recorded else {})).items():
        edited = edit(written).encode()
        path.write_bytes(edited)
        assert edited != written.encode(), name
        assert_one_line(run(what, "a", succeeds=False), "has been changed since")
        assert path.read_bytes() == edited, name
    path.write_bytes(written.encode())
    run(what, "a")


def test_a_table_of_outliers_without_hashes_is_known_by_its_scores(run, tmp_path):
    run("outliers", "a")
    rows = [
        (row["path"], float(row["score"]), row["flagged"] == "True", row["reason"])
        for row in table(Path("outliers.csv"))
    ]

    def as_release_1_wrote(rows):
        shutil.rmtree(tmp_path / "state")
        write_table(Path("outliers.csv"), ["path", "score", "flagged", "reason"], rows)

    as_release_1_wrote([(name, 2 * score + 1, *rest) for name, score, *rest in rows])
    run("outliers", "a")  # as after another model
    as_release_1_wrote(rows)
    assert_one_line(run("outliers", "b", succeeds=False), "other images")
    rearrange()
    run("outliers", "renamed")


@pytest.mark.parametrize("source", ["a", "images.npy"])
def test_outliers_has_the_scans_hashes(run, source):
    np.save("images.npy", [np.asarray(Image.open(path)) for path in Path("a").rglob("*.png")])
    Path("a/empty.png").touch()
    Path("a/cut short.png").write_bytes(Path("a/cats/0.png").read_bytes()[:60])
    hashes = []
    for what in ("scan", "outliers"):
        run(what, source)
        hashes.append({row["path"]: row["hash"] for row in table(Path(f"{what}.csv"))})
    assert hashes[0] == hashes[1]


def test_a_model_that_took_the_name_during_training_survives_too(run, digit_run, monkeypatch):
    fit = RobustGenRKM.fit

    def overtaken(*arguments, **options):
        shutil.copy(digit_run.model, "model.safetensors")
        return fit(*arguments, **options)

    monkeypatch.setattr(RobustGenRKM, "fit", overtaken)
    result = run("fit", "a", succeeds=False)
    (other,) = Path().glob("model.*.safetensors")
    assert_one_line(result, f"saved as {other}")
    assert len(RobustGenRKM.load(other).codes_) == 30
    assert Path("model.safetensors").read_bytes() == digit_run.model.read_bytes()


def test_fit_finds_its_sets_decisions_and_no_others(run):
    digest = hashlib.sha256(Path("a/cats/0.png").read_bytes()).hexdigest()
    Path("decisions.csv").write_text(f"path,decision,label,hash\ncats/0.png,reject,,{digest}\n")
    assert "Using the decisions in decisions.csv: 0 kept, 1 rejected" in run("fit", "a").stdout
    assert np.flatnonzero(RobustGenRKM.load("model.safetensors").weights_ == 0).tolist() == [0]
    assert "Using no decisions" in run("fit", "b", "-o", "other").stdout
    assert RobustGenRKM.load("other").weights_.all()


def test_bad_decisions_are_refused_before_the_images_are_read(run):
    Path("typed.csv").write_text("path,decision\ncats/0.png,maybe\n")
    for name, text in {"typed.csv": "Line 2", "absent.csv": "is no file"}.items():
        assert_one_line(run("fit", "no such set", "--decisions", name, succeeds=False), text)


def test_a_home_that_cannot_be_written_costs_nothing(run, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("a/cats/0.png").absolute()))
    run("outliers", "a")
    run("outliers", "a")
    assert_one_line(run("outliers", "b", succeeds=False), "other images")
