import csv
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from rkm import Repairer, RobustGenRKM
from rkm.repair import network
from rkm.training import loop
from rkm.utils.errors import RKMError
from tests.photos import crops

ODD = 'sub/=<img src=x onerror=alert(1)> é, "b".png'


def pixels(path):
    return np.asarray(Image.open(path), float)


def images_in(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.png")}


def table(folder):
    with (folder / "repair.csv").open(encoding="utf-8", newline="") as file:
        return {row["path"]: row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def first(rkm, album, tiny_backbone, tmp_path_factory):
    """The album, with a second noisy image and a broken file, repaired once. Do not alter."""
    root = tmp_path_factory.mktemp("repair")
    folder, output = shutil.copytree(album[0], root / "my photos"), root / "out"
    (folder / "sub").mkdir()
    clean = crops(1, seed=5)[0]
    noisy = (clean + np.random.default_rng(0).normal(0, 50, clean.shape)).clip(0, 255)
    Image.fromarray(noisy.astype(np.uint8)).save(folder / ODD)
    (folder / "empty.jpg").touch()
    before, options = images_in(folder), ["--backbone", tiny_backbone]
    result = rkm("repair", folder, "-o", output, "--steps", 150, *options)
    assert images_in(folder) == before
    reuse = ["--repairer", output / "repair.safetensors", *options]
    return SimpleNamespace(folder=folder, output=output, result=result, clean=clean, reuse=reuse)


def test_it_mends_the_noisy_images_and_says_why_it_left_the_others(first):
    assert set(images_in(first.output)) == {"02.png", ODD}
    before, after = (np.std(pixels(f / ODD) - first.clean) for f in (first.folder, first.output))
    assert after < 0.7 * before
    rows = table(first.output)
    assert len(rows) == 62
    assert rows["00.png"]["reason"].endswith("which repair cannot mend")
    assert rows["empty.jpg"]["reason"] == "unreadable: the file is empty"
    assert rows["10.png"]["reason"] == "sound"
    assert "Repaired 2 of 62 images" in first.result.output


def test_the_sheet_shows_both_and_keeps_names_as_text(first):
    page = (first.output / "repair.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 4
    assert "&lt;img src=x" in page
    assert "<img src=x" not in page
    assert "empty.jpg" in page


def test_the_same_command_again_learns_and_writes_no_image(first, rkm, tmp_path):
    output = shutil.copytree(first.output, tmp_path / "out")
    shutil.rmtree(output / ".repair", ignore_errors=True)
    written = (output / ODD).stat().st_ino
    result = rkm("repair", first.folder, "-o", output, "--steps", 150, *first.reuse[2:])
    assert "what an earlier run learnt" in result.output
    assert "2 of them in an earlier run" in result.output
    assert (output / ODD).stat().st_ino == written


def test_an_interrupted_run_goes_on_where_it_stopped(first, rkm, tmp_path, monkeypatch):
    def tiring(function, limit):
        def call(*arguments):
            calls.append(function)
            if calls.count(function) == limit:
                raise KeyboardInterrupt
            return function(*arguments)

        return call

    def repair(name, **more):
        options = "--steps", 10, "--every", *first.reuse[2:]
        return rkm("repair", first.folder, "-o", tmp_path / name, *options, **more)

    repair("unbroken")
    calls, mend, run_epoch = [], network.restore, loop.Trainer._run_epoch
    monkeypatch.setattr(loop, "STORE_SPACING", 0)
    monkeypatch.setattr(loop.Trainer, "_run_epoch", tiring(run_epoch, 4))
    monkeypatch.setattr(network, "restore", tiring(mend, 20))
    repair("out", succeeds=False)
    assert "Resuming after epoch 3" in repair("out", succeeds=False).output
    assert "61 of 62 images, 19 of them in an earlier run" in repair("out").output
    assert (calls.count(run_epoch), calls.count(mend)) == (10 + 1, 61 + 1)
    assert images_in(tmp_path / "out") == images_in(tmp_path / "unbroken")


def test_a_file_in_the_way_is_kept_and_named(first, rkm, tmp_path):
    (tmp_path / "02.png").write_bytes(b"mine")
    rkm("repair", first.folder, "-o", tmp_path, *first.reuse)
    assert images_in(tmp_path) == images_in(first.output) | {"02.png": b"mine"}
    assert "another file of its name" in table(tmp_path)["02.png"]["reason"]


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def few(first, rkm, tmp_path):
    """Two noisy images and two sound ones, and a command that repairs them without learning."""
    (folder := tmp_path / "photos").mkdir()
    (folder / "sub").mkdir()
    for source, name in [("02.png", "a"), (ODD, "sub/b"), ("10.png", "c"), ("11.png", "d")]:
        shutil.copyfile(first.folder / source, folder / f"{name}.png")

    def repair(*options, source=folder, output=tmp_path / "out", **more):
        return rkm("repair", source, "-o", output, *first.reuse, *options, **more)

    return SimpleNamespace(folder=folder, output=tmp_path / "out", repair=repair)


@pytest.fixture(scope="module")
def other_repairer(album, tiny_backbone, tmp_path_factory):
    path = tmp_path_factory.mktemp("other") / "other.safetensors"
    Repairer(steps=10, backbone=tiny_backbone, random_state=1).fit(album[0]).save(path)
    return path


def test_a_rerun_leaves_what_a_first_run_would(few, other_repairer, tmp_path):
    def rename():
        (few.folder / "sub").rename(few.folder / "moved")

    other, seen = ["--repairer", other_repairer], []
    steps = [(None, ["--every"]), (None, [*other, "--every"]), (None, []), (rename, [])]
    for number, (change, options) in enumerate(steps):
        if change:
            change()
        shutil.rmtree(few.output / ".repair", ignore_errors=True)
        few.repair(*options)
        few.repair(*options, output=tmp_path / f"fresh{number}")
        assert files_in(few.output) == files_in(tmp_path / f"fresh{number}")
        assert images_in(few.output) not in seen
        seen.append(images_in(few.output))
    assert not (few.output / "sub").exists()


def test_a_result_that_the_user_changed_is_never_touched(few, other_repairer):
    few.repair("--every")
    for name in ("a.png", "c.png"):
        (few.output / name).write_bytes(b"retouched")
    few.repair("--repairer", other_repairer, "--every")
    few.repair()
    assert [images_in(few.output)[name] for name in ("a.png", "c.png")] == [b"retouched"] * 2
    assert "another file of its name" in table(few.output)["a.png"]["reason"]


def test_the_last_copy_of_a_photo_is_set_aside(few):
    few.repair()
    repaired = (few.output / "a.png").read_bytes()
    (few.folder / "a.png").unlink()
    assert "Moved 1 repaired image" in few.repair().output
    assert not (few.output / "a.png").exists()
    assert list(images_in(few.output / ".earlier").values()) == [repaired]


@pytest.mark.parametrize("same_place", [False, True])
def test_another_sets_results_survive(first, few, rkm, tmp_path, same_place):
    few.repair()
    before = files_in(few.output)
    (other := few.folder if same_place else tmp_path / "other").mkdir(exist_ok=True)
    for number, name in enumerate(images_in(few.folder)):
        (other / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(first.folder / f"{20 + number}.png", other / name)
    assert "belongs to other images" in few.repair(source=other, succeeds=False).output
    assert files_in(few.output) == before
    few.repair("--force", "--every", source=other)
    assert images_in(few.output)["a.png"] == before["a.png"]


def test_another_sets_repairer_and_an_edited_table_survive(first, few, rkm, album):
    shutil.copytree(first.output, few.output)
    command = "repair", few.folder, "-o", few.output, "--learn-from", album[0], *first.reuse[2:]
    assert "repair.safetensors belongs to other" in rkm(*command, succeeds=False).output
    assert files_in(few.output) == files_in(first.output)
    with (few.output / "repair.csv").open("a") as file:
        file.write("a note")
    assert "repair.csv is not as" in few.repair(source=first.folder, succeeds=False).output


@pytest.mark.parametrize("way", ["nested", "link in output", "link in source", "file link"])
def test_nothing_is_written_into_the_source(few, tmp_path, way):
    output = tmp_path if way == "nested" else few.output
    output.mkdir(exist_ok=True)
    if way == "nested":
        (few.folder / "sub").rename(few.folder / "photos")
    elif way == "link in output":
        (output / "sub").symlink_to(few.folder)
    elif way == "link in source":
        (few.folder / "results").symlink_to(output)
    else:
        (few.folder / "e.png").symlink_to(output / "a.png")
    before = files_in(tmp_path)
    assert "within the input" in few.repair("--force", output=output, succeeds=False).output
    assert files_in(tmp_path) == before


def test_nothing_is_written_into_the_teachers(first, few, rkm, album, tmp_path):
    teachers = shutil.copytree(album[0], tmp_path / "sub")
    command = "repair", few.folder, "-o", tmp_path, "--learn-from", teachers, *first.reuse[2:]
    assert "within the input" in rkm(*command, succeeds=False).output
    few.repair(output=tmp_path, source=(few.folder / "sub"))
    assert (tmp_path / "b.png").is_file()


def test_python_adds_batches_to_one_folder_and_refuses_their_own(first, few, tiny_backbone):
    repairer = Repairer.load(first.reuse[1]).set_params(backbone=tiny_backbone)
    paths = sorted(few.folder.glob("*.png"))
    for batch in (paths, paths[:2], [few.folder / "sub/b.png"]):
        repairer.repair(batch, few.output, every=True)
    assert set(images_in(few.output)) == {"a.png", "b.png", "c.png", "d.png"}
    with pytest.raises(RKMError, match="one of the images"):
        repairer.repair(paths, few.folder)


def test_rejected_images_teach_nothing(album, tiny_backbone, tmp_path):
    def learnt(paths, decisions=None):
        repairer = Repairer(steps=10, backbone=tiny_backbone, random_state=0)
        repairer.fit(paths, decisions=decisions).save(tmp_path / "saved")
        return (tmp_path / "saved").read_bytes()

    paths = sorted(album[0].glob("*.png"))
    decisions = [""] * (len(paths) - 9) + ["reject"] * 9
    assert learnt(paths, decisions) == learnt(paths[:-9]) != learnt(paths)
    with pytest.raises(RKMError, match="reject every image"):
        learnt(paths, ["reject"] * len(paths))


def test_new_decisions_make_the_command_learn_again(first, rkm, tmp_path):
    command = "repair", first.folder, "-o", tmp_path / "out", "--steps", 10, *first.reuse[2:]
    rkm(*command)
    saved = tmp_path / "out/repair.safetensors"
    before = Repairer.load(saved).n_sound_
    rows = "".join(f"{number}.png,reject\n" for number in range(20, 30))
    (tmp_path / "chosen.csv").write_text(f"path,decision\n{rows}")
    rkm(*command, "--decisions", tmp_path / "chosen.csv")
    assert Repairer.load(saved).n_sound_ <= before - 5


def test_one_photo_needs_teachers_and_keeps_its_form(first, rkm, album, tmp_path):
    (folder := tmp_path / "one").mkdir()
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "a maker"
    Image.open(first.folder / ODD).crop((0, 0, 61, 50)).save(folder / "a.JPG", exif=exif)
    command = "repair", folder, "-o", tmp_path / "out", *first.reuse[2:]
    assert "--learn-from" in rkm(*command, succeeds=False).output
    rkm(*command, "--learn-from", album[0], "--steps", 10, "--every")
    result = Image.open(tmp_path / "out/a.JPG")
    assert (result.format, result.size, result.getexif()) == ("JPEG", (61, 50), exif)


def test_python_gives_what_the_command_gives(first, tiny_backbone, tmp_path):
    repairer = Repairer.load(first.reuse[1]).set_params(backbone=tiny_backbone)
    found = repairer.repair(first.folder, tmp_path)
    assert images_in(tmp_path) == images_in(first.output)
    assert sum(found["repaired"]) == 2
    given = np.asarray(Image.open(first.folder / ODD).convert("RGBA"))[None]
    (mended,) = repairer.transform(given)
    assert abs(mended[..., :3] * 255 - pixels(tmp_path / ODD)).max() <= 0.501
    assert (mended[..., 3] == 1).all()


def test_wrong_requests_are_refused_before_any_work(first, rkm, study, tmp_path):
    def refusal(*options, output=tmp_path / "out"):
        return rkm("repair", first.folder, "-o", output, *options, succeeds=False).output

    assert "learnt already" in refusal(*first.reuse, "--steps", 5)
    assert "not learnt for repair" in refusal("--repairer", study.model)
    assert "a place outside" in refusal(*first.reuse, output=first.folder / "fixed")
    assert not list(tmp_path.iterdir())
    with pytest.raises(RKMError, match="rkm repair --repairer"):
        RobustGenRKM.load(first.reuse[1])


@pytest.mark.parametrize("fault", ["noise", "blocks"])
def test_a_set_with_one_fault_throughout_teaches_nothing(fault, tiny_backbone, tmp_path):
    rng = np.random.default_rng(0)
    for row, crop in enumerate(crops(40)):
        if fault == "noise":
            crop = (crop + rng.normal(0, 25, crop.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(crop).save(tmp_path / f"{row}.jpg", quality=95 if fault == "noise" else 10)
    with pytest.raises(RKMError, match="--learn-from"):
        Repairer(steps=10, backbone=tiny_backbone).fit(tmp_path)


def test_denoise_points_here_when_it_has_to_shrink(rkm, study, album, tmp_path):
    def says(folder, name):
        return "rkm repair" in rkm("denoise", study.model, folder, "-o", tmp_path / name).output

    (small := Path(tmp_path, "small")).mkdir()
    Image.new("L", (8, 8)).save(small / "a.png")
    assert (says(album[0], "a"), says(small, "b")) == (True, False)
