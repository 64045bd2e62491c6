"""The report of a scan, read as its recipient would."""

import io
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageFilter

from rkm import as_image_set, export_clean_set, report_scan
from rkm.cli import main
from rkm.io import decoding, names, pages
from rkm.review.reviewed_set import PROBED_FILES
from tests import annotated, reports
from tests.reports import Page, cards, files, images, text
from tests.reviews import FLAGGED, HEADER, MARKUP, contents, digest, write_rows

RELEASE = Path(__file__).parents[1] / "fixtures/release2"


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def run(*arguments, succeeds=True):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code == 0) == succeeds, result.output
    return result.output


def noise(width=40, height=30, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    return Image.fromarray(pixels)


def write_set(cells, folder=Path("set")):
    """Write a table with these cells for each name, and any image that is not there yet."""
    rows = []
    for seed, (name, given_cells) in enumerate(cells.items()):
        path = folder / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            noise(seed=seed).save(path)
        row = {"path": name, "flagged": "findings" in given_cells, "hash": digest(path)}
        rows.append(row | {"score": 1, "width": 40, "height": 30} | given_cells)
    header = [column for column in HEADER if column != "label"]
    write_rows(folder.with_name("scan.csv"), rows, [*header, "similar_group", "learnt_findings"])
    return folder, folder.with_name("scan.csv")


def page_of(*arguments, **options):
    return Page(report_scan(*arguments, **options).html)


def test_each_finding_is_counted_and_shown(scanned):
    page = page_of(scanned.images, scanned.table)
    assert page.texts(".//h1") == ["my images: 7 of 27 images flagged"]
    expected = Counter(finding.replace("_", " ").capitalize() for _, finding, _, _ in FLAGGED)
    assert {title: int(row[0]) for title, row in page.rows("Finding").items()} == expected
    assert list(cards(page.section("Damaged"))) == [MARKUP, "dog/dark.png"]
    assert "dog/broken.pngthe file is empty" in text(page.section("Unreadable"))
    assert "Label: cat, suggested: dog" in text(page.section("Wrong label"))

    image, heat_map = images(page.section("Defect"))
    assert image.tobytes() == Image.open(scanned.images / "dog/scratched.png").tobytes()
    assert heat_map.getcolors() == [(300, (255, 0, 0))]
    copies = cards(page.section("Duplicate"))
    assert [(name, text(card).split()[-1]) for name, card in copies.items()] == [
        ("cat/00.png", "Stays"),
        ("cat/copy.png", "out"),
    ]


def test_users_text_stays_text(tmp_path):
    markup = "<i>{{ 1 }}&amp;\"'"
    cells = {"findings": "<u>odd", "reason": markup, "suggested_label": markup}
    page = page_of(*write_set({f"{markup}/{markup}.png": cells, "b/1.png": {}}, tmp_path / markup))
    assert not page.root.findall(".//i") + page.root.findall(".//u")
    assert page.texts(".//h1")[0].startswith(markup)
    assert markup in page.rows("Class")
    assert f"{markup}/{markup}.png {markup} Label: {markup}, suggested: {markup}" in page.text


@pytest.mark.parametrize("size", [(300, 200), (1500, 1000)])
def test_a_close_up_has_the_sharpest_parts_own_pixels(size):
    width, height = size
    grain = noise(*size).convert("L")
    photo = grain.filter(ImageFilter.GaussianBlur(4))
    photo.paste(grain.crop((0, 0, width // 2, height)), (width // 2, 0))
    Path("set").mkdir()
    photo.save("set/a.png")
    whole, close_up = images(page_of(*write_set({"a.png": {"findings": "damaged"}})).root)
    assert whole.width / whole.height == 1.5
    pixels, part = np.asarray(photo, int), np.asarray(close_up, int)
    side = len(part)
    error, left = min(
        (abs(pixels[top : top + side, left : left + side] - part)[::8].mean(), left)
        for top in range(0, height - side, 16)
        for left in range(0, width - side, 16)
    )
    assert error < 2  # Two parts of this noise differ by about 50.
    assert left + side / 2 > width / 2


@pytest.mark.parametrize("size", [(40, 30), (900, 600)])
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_photos_are_upright_and_lose_their_metadata(size, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "secret"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "secret"
    Path("set").mkdir()
    noise(*size).save(f"set/a.{suffix}", exif=exif, comment="secret", xmp=b"secret")
    assert b"secret" in Path(f"set/a.{suffix}").read_bytes()
    page = page_of(*write_set({f"a.{suffix}": {"findings": "damaged off_topic"}}))
    assert len(files(page.root)) >= 2
    assert not any(b"secret" in file for file in files(page.root))
    assert not any(image.getexif() for image in images(page.root))
    (shown,) = images(page.section("Off topic"))
    assert shown.height > shown.width


def test_the_page_holds_no_absolute_path(tmp_path, monkeypatch):
    folder = tmp_path / "Ann Secret/set"
    outside = f"{tmp_path}/Ann Secret/train/7.png"
    cells = {
        "x/a.png": {"findings": "duplicate", "reason": f"copy of {folder}/x/b.png"},
        "x/b.png": {"findings": "leak", "reason": f"look-alike of {outside} in the reference set"},
        "x/gone.png": {"findings": "odd_size"},
    }
    _, table = write_set({name: {"path": folder / name} | x for name, x in cells.items()}, folder)
    (folder / "x/gone.png").unlink()
    decisions = folder.with_name("mine.csv")
    decisions.write_text("path,decision\nx/b.png,keep\n")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    with pytest.warns(UserWarning, match="lacks 1 image"):
        html = report_scan(folder, table, decisions=decisions).html
    assert "Secret" not in html
    assert tmp_path.name not in html
    page = Page(html)
    assert "copy of x/b.png" in page.text
    assert "rkm review set scan.csv --decisions mine.csv" in page.texts(".//pre")
    assert "put your own path for set, scan.csv and mine.csv" in page.text


def test_groups_put_each_image_beside_the_one_that_gives_it_its_finding():
    copy = {"findings": "duplicate", "duplicate_of": "train/a/0.png", "similar_group": 1}
    cells = {f"train/a/{number}.png": copy for number in range(1, 6)}
    cells["train/a/0.png"] = {"similar_group": 1}
    cells["train/b/0.png"] = copy | {"findings": "duplicate conflict"}
    cells |= {f"train/b/frame{n}.png": {"findings": "leak", "similar_group": 2} for n in range(5)}
    cells["test/b/frame.png"] = {"similar_group": 2}
    cells["test/a/new.png"] = {"findings": "duplicate leak", "duplicate_of": "reference://7.png"}
    page = page_of(*write_set(cells))

    def groups(title):
        return [list(cards(group)) for group in page.section(title).findall("div/div")]

    assert groups("Duplicate") == [[f"train/a/{n}.png" for n in range(4)], ["test/a/new.png"]]
    assert "The group has 3 more images." in text(page.section("Duplicate"))
    assert groups("Conflict")[0][:2] == ["train/a/0.png", "train/b/0.png"]
    frames, newcomer = groups("Leak")
    assert (frames[:2], newcomer) == (
        ["test/b/frame.png", "train/b/frame0.png"],
        ["test/a/new.png"],
    )


ROWS = st.tuples(
    st.sampled_from(["train/cat", "train/dog", "val/cat", "val/dog"]),
    st.sampled_from(["", "", "damaged", "duplicate", "made_up"]),
    st.sampled_from(["", "", "keep,", "reject,", "keep,dog", "keep,bird"]),
)


@settings(max_examples=8)
@given(st.lists(ROWS, min_size=1, max_size=12))
@pytest.mark.filterwarnings("ignore:.*(clean set holds|No image is left)")
def test_the_counts_are_those_of_the_files_before_and_after_an_export(tmp_path_factory, rows):
    root = tmp_path_factory.mktemp("counts")
    cells = {"train/cat/first.png": {}, "val/dog/first.png": {}}
    lines = ["path,decision,label"]
    for number, (folder, finding, decision) in enumerate(rows):
        name = f"{folder}/{number}.png"
        original = "train/cat/first.png" if finding == "duplicate" else ""
        cells[name] = {"findings": finding, "duplicate_of": original} if finding else {}
        lines += [f"{name},{decision}"] if decision else []
    (root / "decisions.csv").write_text("\n".join(lines))
    arguments = write_set(cells, root / "set")
    page = page_of(*arguments)
    export_clean_set(*arguments, root / "clean")

    for heading, depth in (("Split", 0), ("Class", 1)):
        for column, folder in enumerate(("set", "clean")):
            found = Counter(name.split("/")[depth] for name in contents(root / folder))
            assert +Counter({x: int(row[column]) for x, row in page.rows(heading).items()}) == found
    undecided = sum(bool(finding and not decision) for _, finding, decision in rows)
    assert page.texts(".//dd")[2:] == [str(undecided), str(len(contents(root / "clean")))]


def test_the_review_is_found_as_the_export_finds_it_and_the_commands_work(scanned):
    lines = ["cat/wrong.png,keep,dog", "dog/dark.png,reject,", "dog/01.png,reject,"]
    Path("-mine.csv").write_text("\n".join(["path,decision,label", *lines]))
    assert not page_of(scanned.images, scanned.table).texts(".//p[@id='review']")
    export_clean_set(scanned.images, scanned.table, "first", decisions="-mine.csv")

    page = page_of(scanned.images, scanned.table)
    (state,) = page.texts(".//p[@id='review']")
    assert (
        "2 of the 7 flagged images, and on 1 other: 1 kept (1 with a new label) and 2 re" in state
    )
    assert page.rows("Finding")["Damaged"][:4] == ["2", "0", "1", "1"]
    assert text(cards(page.root)["cat/wrong.png"]).endswith("Relabelled as dog")
    assert text(cards(page.root)["dog/dark.png"]).endswith("Rejected in the review")
    run(*shlex.split(page.texts(".//pre")[-1])[1:])
    assert contents(Path("clean")) == contents(Path("first"))


def test_the_export_works_as_pasted_from_within_the_set(scanned, monkeypatch):
    monkeypatch.chdir(scanned.images)
    shutil.copy(scanned.table, "scan.csv")
    run(*shlex.split(page_of(".", "scan.csv").texts(".//pre")[-1])[1:])
    assert len(contents(Path("../clean"))) == 20


def test_missing_changed_and_new_files_are_told_and_never_shown_as_findings(scanned):
    (scanned.images / "dog/dark.png").unlink()
    for name in ("cat/wrong.png", "new.png"):
        noise(seed=len(name)).save(scanned.images / name)
    with pytest.warns(UserWarning, match="lacks 1 image"):
        page = page_of(scanned.images, scanned.table)
    assert "1 image no longer there, 1 image changed, 1 image not in the table" in page.text
    assert list(cards(page.section("Damaged"))) == [MARKUP]
    assert not files(page.section("Wrong label"))
    assert "This file has changed since the scan." in text(page.section("Wrong label"))
    assert page.texts(".//pre")[0] == "rkm scan 'my images' -o scan.csv"


@pytest.mark.parametrize("table", ["scan", "outliers"])
def test_a_table_of_release_1_with_its_decisions(table):
    shutil.copytree(RELEASE, "old", ignore=shutil.ignore_patterns("*.safetensors"))
    arguments = "old/images", f"old/{table}.csv"
    page = page_of(*arguments)
    assert page.texts(".//dd")[-1] == str(len(export_clean_set(*arguments).exported))
    assert text(cards(page.root)["discs/03.png"]).endswith("Kept in the review")


def scanned_annotations(root):
    annotated.scan(root).write_table("scan.csv")
    return root, "scan.csv"


def test_an_annotated_set_shows_its_layout_its_objects_and_a_faulty_box(tmp_path):
    root = tmp_path / "set"
    annotated.yolo(root)
    Image.new("RGB", annotated.SIZE, "white").save(root / "images/val/13.jpg")
    annotated.write(root / "labels/val/13.txt", "1 0.75 0.5 1 0.5\n")
    page = page_of(*scanned_annotations(root))
    assert page.texts(".//p[@id='layout']")[0].startswith("Recognised YOLO")
    assert {
        name: row[:2] for name, row in (page.rows("Object class") | page.rows("Split")).items()
    } == {
        "cat": ["10", "10"],
        "dog": ["10", "9"],
        "train": ["12", "12"],
        "val": ["8", "7"],
    }
    (shown,) = images(page.section("Bad annotation"))
    red, green, _ = np.asarray(shown, int).transpose(2, 0, 1)
    rows, columns = np.nonzero(red - green > 100)
    assert columns.min() / shown.width == pytest.approx(0.25, abs=0.01)
    assert rows.max() / shown.height == pytest.approx(0.75, abs=0.01)


def test_annotations_that_broke_after_the_scan_get_a_warning_without_their_path(tmp_path):
    annotated.coco(tmp_path / "set")
    arguments = scanned_annotations(tmp_path / "set")
    broken = min(tmp_path.glob("set/**/*.json"))
    broken.write_bytes(broken.read_bytes()[:-20])
    page = page_of(*arguments)
    (warning,) = page.texts(".//p[@class='warning']")
    assert f" {broken.relative_to(tmp_path / 'set').as_posix()}" in warning
    assert tmp_path.name not in page.text
    page = page_of(*arguments, layout="folders")
    assert not page.texts(".//p[@class='warning']")
    run(*shlex.split(page.texts(".//pre")[-1])[1:])


def test_a_scan_names_its_commonest_reasons_apart_from_those_of_other_checks():
    both = {"findings": "damaged off_topic", "reason": "noisy; unlike the rest"}
    cells = {f"{n}.png": {"findings": "damaged", "reason": f"blurred (by {n})"} for n in range(3)}
    page = page_of(*write_set(cells | {"both.png": both}))
    assert page.texts(".//p[@class='reasons']") == ["Commonest reasons: blurred 3 noisy 1"]


def test_a_learnt_finding_is_shown_and_leaves_nothing_out():
    learnt = {"flagged": False, "findings": "like_rejected", "learnt_findings": "like_rejected"}
    page = page_of(*write_set({"a.png": learnt, "b.png": {}}))
    assert list(cards(page.section("Like rejected"))) == ["a.png"]
    assert page.texts(".//figcaption/b") == ["b.png", "a.png"]
    assert page.texts(".//dd") == ["2", "0", "0", "2"]
    assert page.texts(".//pre")[0] == "rkm review set scan.csv"


def test_an_array():
    array = np.random.default_rng(0).integers(0, 256, (30, 8, 8), np.uint8)
    np.save("set.npy", array)
    found = as_image_set("set.npy")
    rows = [
        {"path": name, "flagged": row == 7, "hash": found.hashes[row]}
        for row, name in enumerate(found.names)
    ]
    write_rows(Path("outliers.csv"), rows, ["path", "flagged", "hash"])
    run("report", "set.npy", "outliers.csv")
    (shown,) = images(Page(Path("report.html").read_text("utf-8")).section("Outlier"))
    assert np.array_equal(shown, array[7])


def test_a_large_set_gives_a_small_page_and_few_of_its_images_are_read(monkeypatch):
    file = io.BytesIO()
    noise(120, 120).save(file, "PNG")
    cells = {}
    for number in range(600):
        path = Path(f"set/class {number % 200}/{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.getvalue() + b"%d" % number)
        found = {"findings": f"finding_{number % 8}", "reason": "long " * 300}
        cells[path.relative_to("set").as_posix()] = found if number % 3 else {}
    arguments, read = write_set(cells), set()
    for module, name in ((decoding, "reading"), (names, "file_hash")):
        opens = getattr(module, name)
        monkeypatch.setattr(module, name, lambda path, opens=opens: read.add(path) or opens(path))

    html = report_scan(*arguments).html
    page = Page(html)
    assert pages.MAX_BYTES / 2 < len(html.encode()) <= pages.MAX_BYTES
    assert len(cards(page.root)) <= len(read) <= 8 * 12 + 4 + PROBED_FILES
    assert all(cards(section) for section in page.root.iter("section"))
    classes = page.rows("Class")
    assert (len(classes), sum(int(row[0]) for row in classes.values())) == (31, 600)


def test_the_command_takes_either_order_needs_no_torch_and_writes_what_python_does(scanned):
    script = (
        "import sys; from rkm.cli import main\n"
        "main(['report', 'scan.csv', 'my images'], standalone_mode=False)\n"
        "main(['report', 'my images', 'scan.csv', '-o', 'other.html'], standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    root = Path(__file__).parents[2]
    command = [sys.executable, "-c", f"import sys; sys.path[:0] = [{str(root)!r}]\n{script}"]
    assert "7 of 27 images are flagged." in subprocess.check_output(command, text=True)
    report_scan(scanned.images, scanned.table).save("python.html")
    assert len({Path(f"{name}.html").read_bytes() for name in ("report", "other", "python")}) == 1


@pytest.mark.usefixtures("scanned")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("scan.csv 'my images' --cut 2", "--cut applies only to a model"),
        ("scan.csv 'my images' --device auto", "--device applies only to a model"),
        (f"'{RELEASE}/format1.safetensors' maps --decisions x", "applies only to a table"),
        ("scan.cvs 'my images'", "scan.cvs does not exist"),
        ("'my images' scan.cvs", "scan.cvs does not exist"),
        ("scan.csv photos", "photos does not exist"),
        ("photos scan.csv", "photos does not exist"),
        ("maps 'my images'", "maps is neither a table nor a model"),
        ("scan.csv maps", "another set"),
        ("scan.csv 'my images' -o scan.csv --force", "is an input"),
        ("scan.csv 'my images' -o 'my images/cat/00.png' --force", "names an image"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(arguments, message):
    before = contents(Path())
    (line,) = run("report", *shlex.split(arguments), succeeds=False).splitlines()
    assert message in line
    assert contents(Path()) == before


@pytest.mark.parametrize("is_recorded", [True, False])
def test_only_this_sets_report_is_replaced(scanned, is_recorded):
    other = write_set({"a.png": {}, "b.png": {}}, Path("other/set"))
    run("report", scanned.table, scanned.images)
    if not is_recorded:
        shutil.rmtree("state")
    assert "other images" in run("report", *other, succeeds=False)
    run("report", scanned.table, scanned.images)
    Path("report.html").write_text(Path("report.html").read_text("utf-8") + "A note", "utf-8")
    assert "has been changed" in run("report", scanned.table, scanned.images, succeeds=False)
    run("report", *other, "--force")
    assert "0 of 2 images flagged" in Path("report.html").read_text("utf-8")


@reports.needs_chromium
def test_the_page_is_legible_on_a_phone_and_in_print(scanned, tmp_path):
    scanned.decisions.write_text("path,decision,label\ncat/wrong.png,keep," + "long" * 40)
    report_scan(scanned.images, scanned.table).save("report.html")
    with reports.in_a_browser(tmp_path / "report.html", 390) as page:
        for media, width in (("screen", 390), ("print", 700)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            shown = page.evaluate(
                "[...document.images].map(x => [x.width, getComputedStyle(x).imageRendering])"
            )
            assert min(width for width, _ in shown) >= 130
            assert {rendering for _, rendering in shown} == {"pixelated"}
            assert page.evaluate("document.documentElement.scrollWidth") <= width
