import errno
import shutil

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import given, settings
from hypothesis import strategies as st

from rkm.curating import writing
from tests.audits import FLAGGED, SOUND, contents, digest, read_rows, write_audit, write_rows


@pytest.fixture
def scanned(tmp_path):
    return write_audit(tmp_path)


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
    """Another image, which the table knows."""
    (path := scanned.images / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((scanned.images / source).read_bytes() + name.encode())
    scanned.rows.append(scanned.rows[-1] | {"path": name, "hash": digest(path), **cells})
    write_rows(scanned.table, scanned.rows)


@settings(max_examples=12)
@given(
    st.dictionaries(
        st.sampled_from([name for name, *_ in FLAGGED] + SOUND[:4]),
        st.sampled_from(["keep,", "reject,", "keep,dog", "keep,bird/small"]),
    ),
    st.none() | st.sets(st.sampled_from(["damaged", "duplicate", "off_topic"])),
    st.sampled_from(["copy", "link"]),
)
def test_decisions_outrank_flags(rkm, tmp_path_factory, decisions, excluded, mode):
    scanned = write_audit(root := tmp_path_factory.mktemp("export"))
    decide(scanned, *(f"{name},{cells}" for name, cells in decisions.items()))
    options = [] if excluded is None else ["--exclude", ",".join(excluded) or "none"]
    rkm("export", scanned.images, scanned.table, "-o", root / "clean", "--mode", mode, *options)
    found, expected = {name: finding for name, finding, *_ in FLAGGED}, []
    for name, content in contents(scanned.images).items():
        bad = name in found and (excluded is None or found[name] in {*excluded, "unreadable"})
        word, label = decisions.get(name, "reject," if bad else "keep,").split(",")
        expected += [(label or name.rpartition("/")[0], content)] * (word == "keep")
    written = contents(root / "clean")
    assert sorted((name.rpartition("/")[0], x) for name, x in written.items()) == sorted(expected)
    assert {(root / "clean" / name).is_symlink() for name in written} == {mode == "link"}


def test_companions_follow_their_image_to_a_free_name(scanned, export, tmp_path):
    add(scanned, "train/cat/1.png", label="cat")
    add(scanned, "train/dog/1.JPG", label="dog")
    for name in ("train/cat/1.txt", "train/cat/1.png.xmp", "train/dog/1.txt", "dog/dark.xml"):
        (scanned.images / name).write_text(name)
    decide(scanned, "train/cat/1.png,keep,dog")
    assert "'train/cat/1.png' to 'train/dog/1-2.png'" in export()
    source = contents(scanned.images)
    assert contents(tmp_path / "clean") == {
        **{name: source[name] for name in [*SOUND, "train/dog/1.JPG", "train/dog/1.txt"]},
        **{f"train/dog/1-2{x}": source[f"train/cat/1{x}"] for x in (".png", ".txt", ".png.xmp")},
    }


def test_it_accounts_for_every_file(scanned, export, tmp_path):
    (scanned.images / "cat/00.png").unlink()
    for name in ("cat/01.png", "cat/02.png", "new.png", "new kept.png"):
        shutil.copy(scanned.images / "dog/00.png", scanned.images / name)
    (scanned.images / "README").write_text("About the set")
    decide(scanned, "cat/02.png,keep", "new kept.png,keep", "dog/09.png,reject")
    output = export("--left-out", tmp_path / "left.csv")
    left = {name.removeprefix("./"): why for name, why, _ in read_rows(tmp_path / "left.csv")}
    assert left == {name: finding for name, finding, *_ in FLAGGED} | {
        "cat/00.png": "missing",
        "cat/01.png": "changed",
        "new.png": "not_in_table",
        "README": "not_an_image",
        "dog/09.png": "rejected",
    }
    assert contents(tmp_path / "clean").keys() == contents(scanned.images).keys() - left.keys()
    assert "Copied 18 of 29 images" in output
    assert "'new.png' (the table does not know them" in output
    assert "changed since the scan, such as 'cat/02.png'" in output
    assert "copies of one that is now missing or changed, such as 'cat/copy.png'" in output
    assert "No one has decided on 7" in output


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
    (killed := tmp_path / "clean" / writing.STAGE).mkdir()
    (killed / "99").write_bytes(b"half")
    with FileLock(killed / "lock"):
        assert "Another export is writing" in export(succeeds=False)
    assert "An earlier run had written" in export()
    assert (tmp_path / "clean/cat/00.png").stat().st_ino == first
    source = contents(scanned.images)
    assert contents(tmp_path / "clean") == {name: source[name] for name in SOUND}


def test_nothing_is_overwritten_or_removed(scanned, export, tmp_path):
    (mine := tmp_path / "clean/dog/03.png").parent.mkdir(parents=True)
    mine.write_text("mine")
    assert "'dog/03.png'. Nothing was written" in export(succeeds=False)
    assert contents(tmp_path / "clean") == {"dog/03.png": b"mine"}
    decide(scanned, "dog/03.png,reject")
    assert "also holds 1 file that this export would not write" in export()
    assert mine.read_text() == "mine"
    assert "Nothing was written" in export("--mode", "link", succeeds=False)
    assert "exists already" in export("--mode", "list", output="scan.csv", succeeds=False)


def test_nothing_leads_out_of_the_folder(scanned, export, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    secret = shutil.copy(scanned.images / "cat/00.png", tmp_path / "secret.png")
    for name in ("../secret.png", str(secret)):
        scanned.rows.append(scanned.rows[7] | {"path": name, "label": ""})
    write_rows(scanned.table, scanned.rows)
    export(output="first")
    assert contents(tmp_path / "first").keys() == set(SOUND)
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


def test_a_list(scanned, export, tmp_path):
    decide(scanned, "cat/wrong.png,keep,dog")
    for output in ("list.csv", "list.txt", "folder"):
        export("--mode", "list", output=output)
    rows = sorted([(name, name[:3]) for name in SOUND] + [("cat/wrong.png", "dog")])
    assert read_rows(tmp_path / "list.csv") == read_rows(tmp_path / "folder/images.csv") == rows
    assert (tmp_path / "list.txt").read_text().splitlines() == [name for name, _ in rows]


def test_labels_from_a_table_are_corrected_there(scanned, export, tmp_path):
    write_rows(scanned.table, [row | {"label": "=young"} for row in scanned.rows])
    decide(scanned, "cat/00.png,keep,old")
    export()
    labels = dict(read_rows(tmp_path / "clean/labels.csv"))
    assert labels == dict.fromkeys(SOUND, "./=young") | {"cat/00.png": "old"}
    assert contents(tmp_path / "clean").keys() == {*SOUND, "labels.csv"}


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
