"""What `rkm export` writes, what it reports, and what it leaves alone."""

import errno
import os
import shutil

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import given, settings
from hypothesis import strategies as st

from rkm.review.export import destination, writing
from tests.leftovers import left_by_a_kill
from tests.reviews import CLEAN, FLAGGED, contents, digest, read_rows, write_rows, write_scanned_set


@pytest.fixture
def scanned(tmp_path):
    return write_scanned_set(tmp_path)


@pytest.fixture
def export(rkm, scanned, tmp_path):
    def export(*options, output="clean", succeeds=True):
        before = contents(scanned.images)
        arguments = scanned.images, scanned.table, "-o", tmp_path / output, *options
        result = rkm("export", *arguments, succeeds=succeeds)
        assert contents(scanned.images) == before
        return result.output

    return export


def decide(scanned, *rows):
    scanned.decisions.write_text("\n".join(["path,decision,label", *rows]), "utf-8")


def add(scanned, name, source="cat/00.png", **cells):
    """Add an image to the folder and to the table."""
    path = scanned.images / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((scanned.images / source).read_bytes() + name.encode())
    scanned.rows.append(scanned.rows[-1] | {"path": name, "hash": digest(path), **cells})
    write_rows(scanned.table, scanned.rows)


@settings(max_examples=12)
@given(
    st.dictionaries(
        st.sampled_from([name for name, *_ in FLAGGED] + CLEAN[:4]),
        st.sampled_from(["keep,", "reject,", "keep,dog", "keep,bird/small"]),
    ),
    st.none() | st.sets(st.sampled_from(["damaged", "duplicate", "off_topic"])),
    st.sampled_from(["copy", "link"]),
)
def test_decisions_outrank_flags(rkm, tmp_path_factory, decisions, excluded, mode):
    root = tmp_path_factory.mktemp("export")
    scanned = write_scanned_set(root)
    decide(scanned, *(f"{name},{cells}" for name, cells in decisions.items()))
    options = [] if excluded is None else ["--exclude", ",".join(excluded) or "none"]
    rkm("export", scanned.images, scanned.table, "-o", root / "clean", "--mode", mode, *options)
    found, expected = {name: finding for name, finding, *_ in FLAGGED}, []
    for name, content in contents(scanned.images).items():
        bad = name in found and (excluded is None or found[name] in {*excluded, "unreadable"})
        word, label = decisions.get(name, "reject," if bad else "keep,").split(",")
        if excluded is None or "duplicate" in excluded:  # the two are one group of copies
            original, copy = (decisions.get(x, "")[:4] for x in ("cat/00.png", "cat/copy.png"))
            if name == "cat/00.png" and (original, copy) == ("", "keep"):
                word = "reject"
            if name == "cat/copy.png" and (original, copy) == ("reje", ""):
                word = "keep"
        expected += [(label or name.rpartition("/")[0], content)] * (word == "keep")
    written = contents(root / "clean")
    assert sorted((name.rpartition("/")[0], x) for name, x in written.items()) == sorted(expected)
    assert {(root / "clean" / name).is_symlink() for name in written} == {mode == "link"}


def test_sidecars_follow_their_image_to_a_free_name(scanned, export, tmp_path):
    add(scanned, "train/cat/1.png", label="cat")
    add(scanned, "train/dog/1.JPG", label="dog")
    for name in ("train/cat/1.txt", "train/cat/1.png.xmp", "train/dog/1.txt", "dog/dark.xml"):
        (scanned.images / name).write_text(name)
    decide(scanned, "train/cat/1.png,keep,dog")
    assert "'train/cat/1.png' to 'train/dog/1-2.png'" in export()
    source = contents(scanned.images)
    assert contents(tmp_path / "clean") == {
        **{name: source[name] for name in [*CLEAN, "train/dog/1.JPG", "train/dog/1.txt"]},
        **{f"train/dog/1-2{x}": source[f"train/cat/1{x}"] for x in (".png", ".txt", ".png.xmp")},
    }


def test_it_accounts_for_every_file(scanned, export, tmp_path):
    (scanned.images / "cat/00.png").unlink()
    for name in ("cat/01.png", "cat/02.png", "new.png", "new kept.png"):
        (scanned.images / name).write_text(name)
    (scanned.images / "holiday.mp4").write_text("A video")
    decide(scanned, "cat/02.png,keep", "new kept.png,keep", "dog/09.png,reject")
    output = export("--left-out", tmp_path / "left.csv", succeeds=False)
    left = {name.removeprefix("./"): why for name, why, _ in read_rows(tmp_path / "left.csv")}
    assert left == {name: finding for name, finding, *_ in FLAGGED if finding != "duplicate"} | {
        "cat/00.png": "missing",
        "cat/01.png": "changed",
        "new.png": "not_in_table",
        "holiday.mp4": "not_an_image",
        "dog/09.png": "rejected",
    }
    assert contents(tmp_path / "clean").keys() == contents(scanned.images).keys() - left.keys()
    assert "Copied 19 of 29 images" in output
    assert "'new.png' (the table does not know them" in output
    assert "changed since the scan, such as 'cat/02.png'" in output
    assert "such as 'cat/copy.png' that of 'cat/00.png'" in output
    assert (
        "lacks 1 file that it should have: changed since the scan, such as 'cat/01.png'" in output
    )
    assert "No one has decided on 6" in output


def test_an_interrupted_run_goes_on(scanned, export, tmp_path, monkeypatch):
    copy = shutil.copyfile

    def failing(source, target):
        if source.name == "05.png":
            target.write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        copy(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(writing.shutil, "copyfile", failing)
        patch.setattr(writing, "THREADS", 1)
        assert "No space left" in export(succeeds=False)
    first = (tmp_path / "clean/cat/00.png").stat().st_ino
    left_by_a_kill(tmp_path / "clean/dog/05.png")
    with FileLock(tmp_path / "clean" / destination.LOCK):
        assert "Another export is writing" in export(succeeds=False)
    assert "An earlier run had written" in export()
    assert (tmp_path / "clean/cat/00.png").stat().st_ino == first
    source = contents(scanned.images)
    assert contents(tmp_path / "clean") == {name: source[name] for name in CLEAN}


def test_the_users_own_files_are_never_touched(scanned, export, tmp_path):
    mine = tmp_path / "clean/dog/03.png"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    assert "'dog/03.png'. Nothing was written" in export(succeeds=False)
    assert contents(tmp_path / "clean") == {"dog/03.png": b"mine"}
    decide(scanned, "dog/03.png,reject")
    assert "also holds 1 file of your own, untouched: 'dog/03.png'" in export()
    assert mine.read_text() == "mine"
    for name in ("cat/01.png", "cat/02.png"):
        (tmp_path / "clean" / name).write_text("retouched")
    decide(scanned, "dog/03.png,reject", "cat/02.png,reject", "cat/03.png,reject")
    output = export(succeeds=False)
    assert "left as they are: 'cat/01.png'" in output
    assert "should not be there: 'cat/02.png'" in output
    written = contents(tmp_path / "clean")
    assert written["cat/01.png"] == written["cat/02.png"] == b"retouched"
    assert "cat/03.png" not in written
    assert "exists already" in export("--mode", "list", output="scan.csv", succeeds=False)


def test_nothing_leads_out_of_the_folder(scanned, export, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    secret = shutil.copy(scanned.images / "cat/00.png", tmp_path / "secret.png")
    for name in ("../secret.png", str(secret)):
        scanned.rows.append(scanned.rows[7] | {"path": name, "label": ""})
    write_rows(scanned.table, scanned.rows)
    assert "no longer in the source" in export(output="first", succeeds=False)
    assert contents(tmp_path / "first").keys() == set(CLEAN)
    decide(scanned, "cat/00.png,keep,../outside")
    assert "cannot be a folder's name" in export(succeeds=False)
    decide(scanned, "cat/00.png,keep,dog/01.png")
    assert "both a file and a folder" in export(succeeds=False)
    decide(scanned, "cat/00.png,keep,door")
    (tmp_path / "clean").mkdir()
    (tmp_path / "clean/door").symlink_to(outside)
    assert "leads to" in export(succeeds=False)
    assert "within the input" in export(output="my images/clean", succeeds=False)
    assert not contents(outside)


def test_a_later_export_leaves_what_a_first_would(scanned, export, tmp_path):
    (scanned.images / "cat/01.txt").write_text("a cat")
    decide(scanned, "cat/01.png,keep,lion/young", "dog/dark.png,keep")
    export("--left-out", tmp_path / "left.csv")
    export("--mode", "list", output="list.csv")
    decide(scanned, "cat/02.png,reject", "cat/03.png,keep,dog")
    (scanned.images / "cat/01.txt").write_text("a tabby cat")
    for mode in ("copy", "link", "copy"):
        export("--mode", mode, "--left-out", tmp_path / "left.csv")
        export("--mode", mode, output=mode)
        assert contents(tmp_path / "clean") == contents(tmp_path / mode)
        assert (tmp_path / "clean/cat/01.png").is_symlink() == (mode == "link")
    assert not (tmp_path / "clean/lion").exists()
    assert ("cat/02.png", "rejected", "") in read_rows(tmp_path / "left.csv")
    export("--mode", "list", output="list.csv")
    assert "cat/02.png" not in dict(read_rows(tmp_path / "list.csv"))


def test_a_folder_without_a_manifest_keeps_its_files_and_fails(scanned, export, tmp_path):
    export()
    (tmp_path / "clean/.rkm-export.json").unlink()
    export()
    decide(scanned, "cat/02.png,reject")
    assert "should not be there: 'cat/02.png'" in export(succeeds=False)
    assert contents(tmp_path / "clean").keys() == set(CLEAN)


def test_the_export_of_another_set_survives(rkm, export, tmp_path):
    export()
    export("--mode", "list", output="list.csv")
    before, other = contents(tmp_path / "clean"), write_scanned_set(tmp_path / "other")
    for row in other.rows:
        path = other.images / row["path"]
        path.write_bytes(path.read_bytes() + b"other")
        row["hash"] = digest(path)
    write_rows(other.table, other.rows[:-1])
    arguments = "export", other.images, other.table, "-o"
    assert "another set" in rkm(*arguments, tmp_path / "clean", succeeds=False).output
    rkm(*arguments, tmp_path / "list.csv", "--mode", "list", succeeds=False)
    assert contents(tmp_path / "clean") == before
    assert len(read_rows(tmp_path / "list.csv")) == len(CLEAN)


def test_the_last_copy_of_an_image_is_never_deleted(scanned, export, tmp_path):
    (scanned.images / "dog/05.txt").write_text("a dog")
    export()
    before = contents(tmp_path / "clean")
    for name in ("dog/05.png", "dog/05.txt"):
        (scanned.images / name).unlink()
    assert "no longer in the source, such as 'dog/05.png'" in export(succeeds=False)
    assert contents(tmp_path / "clean") == before
    write_rows(scanned.table, [row for row in scanned.rows if row["path"] != "dog/05.png"])
    assert "Moved 2 files that the source no longer has" in export()
    assert contents(tmp_path / "clean.removed").keys() == {"dog/05.png", "dog/05.txt"}
    assert contents(tmp_path / "clean") | contents(tmp_path / "clean.removed") == before


def test_a_folder_that_cannot_be_listed_fails_the_export(rkm, scanned, tmp_path, monkeypatch):
    arguments = "export", scanned.images, scanned.table, "-o", tmp_path / "clean"
    scandir = os.scandir
    rkm(*arguments)

    def refusing(path):  # Permissions would not bind root.
        if path == str(scanned.images / "dog"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    output = rkm(*arguments, succeeds=False).output
    assert "lacks 10 files that it should have: not readable" in output
    assert "no longer" not in output
    assert contents(tmp_path / "clean").keys() == set(CLEAN)


def test_a_link_from_the_source_into_the_output_is_refused(scanned, export, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/notes.txt").write_text("notes")
    (scanned.images / "more").symlink_to(tmp_path / "shared")
    assert "a part of the source" in export(output="shared/clean", succeeds=False)


def test_a_caption_goes_with_the_image_but_coordinates_do_not(scanned, export, tmp_path):
    files = {"copy.txt": "a cat", "copy.png.xmp": "5 stars", "copy.xml": "<bndbox>…</bndbox>"}
    for name, text in files.items():
        (scanned.images / "cat" / name).write_text(text, "utf-8")
    assert "'cat/copy.xml' (named after a dropped copy" in export()
    written = contents(tmp_path / "clean")
    beside = {name: written[name] for name in written.keys() - set(CLEAN)}
    assert beside == {"cat/00.txt": b"a cat", "cat/00.png.xmp": b"5 stars"}


def test_keeping_several_copies_names_the_leak_and_the_conflict(scanned, export):
    add(scanned, "train/cat/1.png", label="cat", flagged=False)
    copy = {"flagged": True, "findings": "duplicate leak", "duplicate_of": "train/cat/1.png"}
    add(scanned, "val/cat/1.png", label="cat", **copy)
    decide(scanned, "val/cat/1.png,keep,dog")
    assert "The clean set holds" not in export()
    decide(scanned, "val/cat/1.png,keep,dog", "train/cat/1.png,keep")
    output = export()
    for what in ("a leak between splits", "a conflict between classes"):
        assert f"{what}, in 1 group of copies:\n  'train/cat/1.png', 'val/cat/1.png'" in output


def test_the_splits_keep_the_same_classes(scanned, export, tmp_path):
    for split in ("train", "val"):
        for label in ("daisy", "rose", "tulip"):
            add(scanned, f"{split}/{label}/1.png", label=label)
    add(scanned, "train/rose/2.png", label="rose")
    rejected = [f"{name}/1.png,reject" for name in ("val/daisy", "train/tulip", "val/tulip")]
    decide(scanned, *rejected, "train/rose/2.png,keep,lily")
    output = export()
    assert "stay empty: 'val/daisy', 'val/lily'" in output
    assert "No image is left of 1 of the classes: 'tulip'" in output
    for split in ("train", "val"):
        classes = sorted(path.name for path in (tmp_path / "clean" / split).iterdir())
        assert classes == ["daisy", "lily", "rose"]


@pytest.mark.parametrize("folder", ["rose ", os.fsdecode(b"ros\xe9"), "rose\u0301", "007", "cat?"])
def test_relabelling_out_of_and_into_a_class_with_an_odd_name(scanned, export, tmp_path, folder):
    (scanned.images / folder).mkdir()
    (scanned.images / folder / "1.png").write_bytes(b"a rose")
    spelt = {"rose\u0301": "ros\xe9", "007": "7"}.get(folder, folder)  # as a spreadsheet saves it
    own = {
        "path": f"{folder}/1.png",
        "label": spelt,
        "hash": digest(scanned.images / folder / "1.png"),
    }
    write_rows(scanned.table, [*scanned.rows, scanned.rows[-1] | own])
    rows = [{"path": own["path"], "label": "dog"}, {"path": "cat/01.png", "label": spelt}]
    write_rows(scanned.decisions, rows, ["path", "decision", "label"])
    export()
    assert contents(tmp_path / "clean").keys() == {*CLEAN, "dog/1.png", f"{folder}/01.png"} - {
        "cat/01.png"
    }


def test_a_name_at_the_limit_is_shortened_to_take_its_number(scanned, export, tmp_path):
    stem = "é" * 123 + "x"
    for label in ("cat", "dog"):
        add(scanned, f"{label}/{stem}.png", label=label)
    (scanned.images / f"cat/{stem}.png.xmp").write_text("5 stars")
    decide(scanned, f"cat/{stem}.png,keep,dog")
    export()
    moved = {f"dog/{'é' * 122}-2.png", f"dog/{'é' * 122}-2.png.xmp"}
    assert contents(tmp_path / "clean").keys() == {*CLEAN, f"dog/{stem}.png", *moved}


def test_the_decisions_of_a_review_are_found_from_a_table_elsewhere(scanned, export, tmp_path):
    (tmp_path / "mine.csv").write_text("path,decision\ncat/02.png,reject\n")
    export("--decisions", tmp_path / "mine.csv")
    assert "mine.csv" in export()
    assert "cat/02.png" not in contents(tmp_path / "clean")
    export("--decisions", shutil.copy(tmp_path / "mine.csv", tmp_path / "yours.csv"))
    assert "several reviews" in export(succeeds=False)


def test_a_list(scanned, export, tmp_path):
    decide(scanned, "cat/wrong.png,keep,dog")
    for output in ("list.csv", "list.txt", "folder"):
        export("--mode", "list", output=output)
    rows = sorted([(name, name[:3]) for name in CLEAN] + [("cat/wrong.png", "dog")])
    assert read_rows(tmp_path / "list.csv") == read_rows(tmp_path / "folder/images.csv") == rows
    assert (tmp_path / "list.txt").read_text().splitlines() == [name for name, _ in rows]


def test_labels_from_a_table_are_corrected_there(scanned, export, tmp_path):
    write_rows(scanned.table, [row | {"label": "=young"} for row in scanned.rows])
    decide(scanned, "cat/00.png,keep,old")
    export()
    labels = dict(read_rows(tmp_path / "clean/labels.csv"))
    assert labels == dict.fromkeys(CLEAN, "./=young") | {"cat/00.png": "old"}
    assert contents(tmp_path / "clean").keys() == {*CLEAN, "labels.csv"}


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_an_array(rkm, tmp_path, suffix):
    images, path = np.random.default_rng(0).random((12, 8, 8), np.float32), tmp_path / f"x{suffix}"
    if suffix == ".npy":
        np.save(path, images)
    else:
        np.savez(path, images=images, y=np.arange(12), classes=np.arange(3))
    rows = [{"path": row, "score": 0, "flagged": row < 9} for row in range(12)]
    write_rows(tmp_path / "t.csv", rows, ["path", "score", "flagged"])
    (tmp_path / "decisions.csv").write_text("path,decision,label\n2,keep,seven\n10,reject,\n")
    for _ in range(2):
        rkm("export", path, tmp_path / "t.csv", "-o", tmp_path / "clean")
    clean = np.load(tmp_path / "clean" / path.name)
    if suffix == ".npz":
        assert (clean["y"].tolist(), clean["classes"].tolist()) == ([2, 9, 11], [0, 1, 2])
        clean = clean["images"]
    assert (clean.shape, clean.tobytes()) == ((3, 8, 8), images[[2, 9, 11]].tobytes())
    labels = [("0", "seven", "2"), ("1", "", "9"), ("2", "", "11")]
    assert read_rows(tmp_path / "clean/rows.csv") == labels


@pytest.mark.skipif(os.name == "nt", reason="it has no limit on a file's size")
def test_an_array_that_does_not_fit_is_an_error_and_the_earlier_one_stays(rkm, tmp_path):
    import resource

    np.save(tmp_path / "x.npy", np.random.default_rng(0).integers(0, 256, (50, 64, 64), np.uint8))
    arguments = "export", tmp_path / "x.npy", tmp_path / "t.csv", "-o", tmp_path / "clean"
    rows = [{"path": row, "flagged": row > 9} for row in range(50)]
    write_rows(tmp_path / "t.csv", rows, ["path", "flagged"])
    rkm(*arguments)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        output = rkm(*arguments, "--exclude", "none", succeeds=False).output
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Cannot write" in output
    assert len(np.load(tmp_path / "clean/x.npy")) == 10
    rkm(*arguments, "--exclude", "none")
    assert len(np.load(tmp_path / "clean/x.npy")) == 50


@pytest.mark.parametrize(
    ("options", "output", "message"),
    [
        (["--exclude", "blurry"], "clean", "give some of"),
        (["--decisions", "absent.csv"], "clean", "absent.csv is no file"),
        ([], "scan.csv", "both a file and a folder"),
        ([], "scan.csv/clean", "Cannot write"),
    ],
)
def test_what_is_refused(export, options, output, message):
    assert message in export(*options, output=output, succeeds=False)


def test_a_rejection_survives_deleting_an_exact_copy_and_renumbering(scanned, export, tmp_path):
    original, copy = scanned.images / "cat/00.png", scanned.images / "cat/copy.png"
    shutil.copy(original, copy)
    scanned.rows[3]["hash"] = digest(copy)
    write_rows(scanned.table, scanned.rows)
    export()
    scanned.decisions.write_text(f"path,decision,hash\ncat/copy.png,reject,{digest(copy)}")
    original.unlink()
    copy.rename(scanned.images / "cat/10.png")
    export(succeeds=False)
    assert contents(tmp_path / "clean").keys() == set(CLEAN[1:])
