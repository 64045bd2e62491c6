import csv
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from rkm import Repairer, RobustGenRKM
from rkm.io.decisions.finding import record_review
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


def test_it_restores_the_noisy_images_and_says_why_it_left_the_others(first):
    assert set(images_in(first.output)) == {"02.png", ODD}
    before, after = (np.std(pixels(f / ODD) - first.clean) for f in (first.folder, first.output))
    assert after < 0.7 * before
    rows = table(first.output)
    assert len(rows) == 62
    assert rows["00.png"]["reason"].endswith("which repair cannot undo")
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
    calls, restore, run_epoch = [], network.restore, loop.Trainer._run_epoch
    monkeypatch.setattr(loop, "STORE_SPACING", 0)
    monkeypatch.setattr(loop.Trainer, "_run_epoch", tiring(run_epoch, 4))
    monkeypatch.setattr(network, "restore", tiring(restore, 20))
    repair("out", succeeds=False)
    assert "Resuming after epoch 3" in repair("out", succeeds=False).output
    assert "61 of 62 images, 19 of them in an earlier run" in repair("out").output
    assert (calls.count(run_epoch), calls.count(restore)) == (10 + 1, 61 + 1)
    assert images_in(tmp_path / "out") == images_in(tmp_path / "unbroken")


def test_a_file_in_the_way_is_kept_and_named(first, rkm, tmp_path):
    (tmp_path / "02.png").write_bytes(b"mine")
    rkm("repair", first.folder, "-o", tmp_path, *first.reuse)
    assert images_in(tmp_path) == images_in(first.output) | {"02.png": b"mine"}
    assert "another file of its name" in table(tmp_path)["02.png"]["reason"]


def test_a_result_goes_into_a_subfolder_that_is_there_already(few):
    (few.output / "sub").mkdir(parents=True)
    few.repair()
    assert set(images_in(few.output)) == {"a.png", "sub/b.png"}


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def few(first, rkm, tmp_path):
    """Two noisy images and two clean ones, and a command that repairs them without learning."""
    folder = tmp_path / "photos"
    folder.mkdir()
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
    other = few.folder if same_place else tmp_path / "other"
    other.mkdir(exist_ok=True)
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


def test_nothing_is_written_into_the_training_images(first, few, rkm, album, tmp_path):
    training = shutil.copytree(album[0], tmp_path / "sub")
    command = "repair", few.folder, "-o", tmp_path, "--learn-from", training, *first.reuse[2:]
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


def test_rejected_images_are_not_learnt_from(album, tiny_backbone, tmp_path):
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
    rows = "".join(f"{number}.png,reject\n" for number in range(20, 45))
    (tmp_path / "chosen.csv").write_text(f"path,decision\n{rows}")
    rkm(*command, "--decisions", tmp_path / "chosen.csv")
    assert Repairer.load(saved).n_sound_ <= before - 5


def test_one_photo_needs_training_images_and_keeps_its_form(first, rkm, album, tmp_path):
    folder = tmp_path / "one"
    folder.mkdir()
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
    assert table(tmp_path) == table(first.output)
    assert sum(found["repaired"]) == 2
    given = np.asarray(Image.open(first.folder / ODD).convert("RGBA"))[None]
    (restored,) = repairer.transform(given)
    assert abs(restored[..., :3] * 255 - pixels(tmp_path / ODD)).max() <= 0.501
    assert (restored[..., 3] == 1).all()


def test_python_with_its_defaults_writes_the_commands_very_files(few, rkm, album, tiny_backbone):
    """Both find the review of the training images by themselves."""
    root = few.folder.parent
    training = shutil.copytree(album[0], root / "training")
    rows = "".join(f"{number}.png,reject\n" for number in range(20, 30))
    (root / "chosen.csv").write_text(f"path,decision\n{rows}")
    record_review(training, root / "chosen.csv")
    options = "--learn-from", training, "--steps", 10, "--every", "--backbone", tiny_backbone
    assert "10 rejected" in rkm("repair", few.folder, "-o", few.output, *options).output
    repairer = Repairer(steps=10, backbone=tiny_backbone)
    repairer.fit_repair(few.folder, root / "python", learn_from=training, every=True)
    assert files_in(root / "python") == files_in(few.output)
    repairer.fit(training).save(root / "saved")
    assert (root / "saved").read_bytes() == (few.output / "repair.safetensors").read_bytes()
    assert repairer.n_sound_ < repairer.fit(training, decisions=[]).n_sound_


def test_python_protects_another_sets_table_until_it_is_forced(first, few, tiny_backbone):
    shutil.copytree(first.output, few.output)
    repairer = Repairer.load(first.reuse[1]).set_params(backbone=tiny_backbone)
    with pytest.raises(RKMError, match=r"repair\.csv belongs to other images.*force=True"):
        repairer.repair(few.folder, few.output)
    assert files_in(few.output) == files_in(first.output)
    repairer.repair(few.folder, few.output, force=True)
    assert len(table(few.output)) == 4


@pytest.mark.parametrize("kind", ["image", "input", "link"])
def test_force_destroys_no_image_no_input_and_nothing_behind_a_link(first, few, tmp_path, kind):
    few.output.mkdir()
    path = tmp_path / "notes.txt" if kind == "link" else few.output / "repair.csv"
    shutil.copyfile(few.folder / "a.png" if kind == "image" else first.reuse[1], path)
    before = path.read_bytes()
    if kind == "link":
        (few.output / "repair.csv").symlink_to(path)
        few.repair("--force")
    else:
        options = ["--repairer", path] if kind == "input" else []
        assert f"is an {kind}" in few.repair("--force", *options, succeeds=False).output
    assert path.read_bytes() == before


def test_a_record_that_a_kill_cut_short_still_vouches_for_the_other_files(few):
    few.repair("--every")
    record = few.output / ".rkm-repair.jsonl"
    record.write_bytes(record.read_bytes()[:-40])
    few.repair()
    assert set(images_in(few.output)) == {"a.png", "sub/b.png"}


def test_every_source_gives_the_same_pixels(first, few, tmp_path):
    repairer = Repairer.load(first.reuse[1])
    paths = sorted(few.folder.rglob("*.png"))
    opened = [Image.fromarray(pixels(path).astype(np.uint8)) for path in paths]
    array = np.stack(opened)
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(array).permute(0, 3, 1, 2))
    expected = repairer.transform(array)
    for number, source in enumerate([few.folder, paths, opened, dataset]):
        assert np.array_equal(repairer.transform(source), expected)
        repairer.repair(source, tmp_path / str(number), every=True)
        written = [pixels(path) for path in sorted((tmp_path / str(number)).rglob("*.png"))]
        assert abs(np.array(written) - 255 * expected).max() <= 0.501
    mixed = repairer.transform([opened[0], opened[1].convert("L").crop((0, 0, 30, 20))])
    assert [image.shape for image in mixed] == [array[0].shape, (20, 30)]
    with pytest.raises(RKMError, match=r"empty\.jpg is unreadable: the file is empty"):
        repairer.transform([first.folder / "empty.jpg"])


def test_a_data_set_gives_the_fit_of_its_array(tiny_backbone):
    array = np.stack(crops(8))
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(array).permute(0, 3, 1, 2))
    with pytest.warns(UserWarning, match="8 images cannot be scanned"):
        fits = [Repairer(steps=10, backbone=tiny_backbone).fit(x) for x in (array, dataset)]
    assert np.array_equal(*(repairer.transform(array[:1]) for repairer in fits))


@pytest.mark.parametrize("setting", [{"steps": 0}, {"precision": "half"}, {"random_state": -1}])
def test_a_wrong_parameter_is_named_before_any_image_is_read(setting, tmp_path):
    with pytest.raises(RKMError, match=f"{next(iter(setting))}=.* is not valid"):
        Repairer(**setting).fit(tmp_path / "absent")


def test_wrong_requests_are_refused_before_any_work(first, rkm, digit_run, tmp_path):
    def refusal(*options, output=tmp_path / "out"):
        return rkm("repair", first.folder, "-o", output, *options, succeeds=False).output

    assert "learnt already" in refusal(*first.reuse, "--steps", 5)
    assert "not learnt for repair" in refusal("--repairer", digit_run.model)
    assert "a place outside" in refusal(*first.reuse, output=first.folder / "fixed")
    assert not list(tmp_path.iterdir())
    with pytest.raises(RKMError, match="rkm repair --repairer"):
        RobustGenRKM.load(first.reuse[1])


@pytest.mark.usefixtures("few_corruptions")
@pytest.mark.parametrize("fault", ["noise", "blocks"])
def test_a_set_with_one_fault_throughout_is_not_learnt_from(fault, tiny_backbone, tmp_path):
    rng = np.random.default_rng(0)
    for row, crop in enumerate(crops(40)):
        if fault == "noise":
            crop = (crop + rng.normal(0, 25, crop.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(crop).save(tmp_path / f"{row}.jpg", quality=95 if fault == "noise" else 10)
    with pytest.raises(RKMError, match=r"too few clean images.*learn_from"):
        Repairer(steps=10, backbone=tiny_backbone).fit(tmp_path)


def test_denoise_points_here_when_it_has_to_shrink(rkm, digit_run, album, tmp_path):
    def says(folder, name):
        return "rkm repair" in rkm("denoise", digit_run.model, folder, "-o", tmp_path / name).output

    small = Path(tmp_path, "small")
    small.mkdir()
    Image.new("L", (8, 8)).save(small / "a.png")
    assert (says(album[0], "a"), says(small, "b")) == (True, False)
