"""The real command, asked over HTTP."""

import io
import json
import queue
import shutil
import signal
import socket
import subprocess
import sys
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rkm.cli import main
from rkm.review.page.filters import reason_kinds
from tests.reviews import (
    HEADER,
    ask,
    digest,
    read_decided,
    reviewing,
    write_rows,
    write_scanned_set,
)

REJECTION = {"action": "reject", "rows": [1]}


def answer(server, path, body=None):
    status, content = ask(server, path, body)
    assert status == 200, content
    return json.loads(content)


def fetch_image(server, path):
    status, content = ask(server, path)
    assert status == 200, content
    return np.asarray(Image.open(io.BytesIO(content)))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Serve a set with many faults. `server.row(path)` gives the row of a path."""
    root = tmp_path_factory.mktemp("served")
    scanned = write_scanned_set(root)
    images, secret = scanned.images, shutil.copy(scanned.images / "dog/00.png", root / "secret.png")
    (images / "notes.txt").write_text("private")
    for name in ("linked.png", "sneaky.png"):
        (images / name).symlink_to(secret)
    pixels = np.arange(30 * 40 * 3, dtype=np.uint8).reshape(30, 40, 3)
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(pixels).save(images / "turned.tif", exif=turned)
    Image.new("RGB", (1800, 900), "blue").save(images / "large.jpg", exif=turned)
    typical = scanned.rows[-1]
    for name in (
        "../secret.png",
        str(secret),
        "notes.txt",
        "linked.png",
        "turned.tif",
        "large.jpg",
    ):
        scanned.rows.append(typical | {"path": name, "hash": digest(images / name)})
    scanned.rows.append(typical | {"path": "sneaky.png", "hash": ""})
    scanned.rows[1]["heat_map"], scanned.rows[2]["heat_map"] = "secret.png", "maps/scratched.png"
    write_rows(scanned.table, scanned.rows)
    (images / "cat/01.png").unlink()
    shutil.copy(secret, images / "cat/02.png")
    with reviewing(images, scanned.table) as process:
        process.scanned, process.pixels, process.secret = scanned, pixels, secret
        process.row = [row["path"] for row in scanned.rows].index
        yield process


def test_it_listens_on_the_loopback_address_only(server):
    connections = psutil.Process(server.pid).net_connections()
    assert [each.laddr.ip for each in connections if each.status == "LISTEN"] == ["127.0.0.1"]


@pytest.mark.parametrize(
    "path", ["", "static/main.js", "api/totals", "thumbnail/1", "original/1", "heat-map/4"]
)
def test_each_request_needs_the_token_the_host_and_the_origin(server, path):
    address = urlsplit(server.address)
    assert ask(server, path, Origin=f"http://{address.netloc}")[0] == 200
    assert ask(server, path, Host=f"localhost:{address.port}")[0] == 200
    for prefix in ("/", f"/{'0' * 32}/", f"{address.path[:-2]}/", "/%C3%A9/"):
        assert ask(server, prefix + path)[0] == 403
    for host in ("example.invalid", f"127.0.0.1.example.invalid:{address.port}"):
        assert ask(server, path, Host=host)[0] == 403
    for origin in ("null", "http://example.invalid", "http://127.0.0.1:1"):
        assert ask(server, path, Origin=origin)[0] == 403


def test_a_refused_change_is_not_made(server):
    statuses = [
        ask(server, "/api/decide", REJECTION),
        ask(server, "api/decide", REJECTION, Origin="http://example.invalid"),
        ask(server, "api/decide", REJECTION, Host="example.invalid"),
        ask(server, "api/decide", REJECTION, **{"Content-Type": "text/plain"}),
        *(ask(server, "api/decide", REJECTION | {"rows": [1, x]}) for x in (-1, 10**6, "1")),
        ask(server, "api/decide", [1]),
        ask(server, "api/decide", {"action": "relabel", "rows": [1], "label": "../up"}),
        ask(server, "api/decide", {"action": "delete", "rows": [1]}),
    ]
    assert [status for status, _ in statuses] == [403, 403, 403, 415, 404, 404, 404, 400, 409, 409]
    assert not server.scanned.decisions.exists()


def test_it_gives_out_no_other_file(server):
    rows = list(map(server.row, ("../secret.png", str(server.secret), "notes.txt", "sneaky.png")))
    paths = [f"{kind}/{row}" for kind in ("original", "thumbnail") for row in [*rows, 10**6]]
    answer(server, "api/totals")  # This looks for files that are back.
    paths += ["heat-map/1", "heat-map/2", "heat-map/3", "static/../app.py", "static/..%2Fapp.py"]
    assert {path: ask(server, path)[0] for path in paths} == dict.fromkeys(paths, 404)
    assert [answer(server, f"api/details/{row}")["heatMap"] for row in (1, 2, 4)] == [0, 0, 1]


def test_originals(server):
    for name in ("cat/00.png", "linked.png"):  # the scan followed the link, and hashed its file
        content = (server.scanned.images / name).read_bytes()
        assert ask(server, f"original/{server.row(name)}") == (200, content)
    for kind in ("original", "thumbnail"):
        shown = fetch_image(server, f"{kind}/{server.row('turned.tif')}")
        np.testing.assert_array_equal(shown, np.rot90(server.pixels, -1))
    assert fetch_image(server, f"thumbnail/{server.row('large.jpg')}").shape == (360, 180, 3)


def test_missing_changed_and_unreadable_files_are_named(server):
    rows = list(map(server.row, ("cat/00.png", "cat/01.png", "cat/02.png")))
    faults = [answer(server, f"api/details/{row}")["fault"] for row in rows]
    assert faults == [None, "missing", "changed"]
    assert b"missing" in ask(server, f"thumbnail/{rows[1]}")[1]
    assert b"the file is empty" in ask(server, "thumbnail/0")[1]


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "finding": st.sampled_from(["flagged", "damaged", "duplicate", "odd_size"]),
            "label": st.sampled_from(["cat", "dog", "", "bird"]),
            "name": st.sampled_from(["0", "DOG/", "<img", ".", "Blur", "looks"]),
            "reason": st.sampled_from(["looks damaged", "looks"]),
            "above": st.floats(0, 3),
        },
    )
)
def test_a_filter_is_what_a_loop_over_the_table_gives(server, wanted):
    def passes(row):
        kinds = [row["findings"], "flagged" if row["flagged"] else ""]
        return (
            ("finding" not in wanted or wanted["finding"] in kinds)
            and row["label"] == wanted.get("label", row["label"])
            and wanted.get("name", "").lower() in f"{row['path']} {row['reason']}".lower()
            and row["reason"] == wanted.get("reason", row["reason"])
            and ("above" not in wanted or row.get("score", -1) > wanted["above"])
        )

    query = urlencode(wanted | ({"score": "score"} if "above" in wanted else {}))
    found = np.frombuffer(ask(server, f"api/rows?{query}")[1], "<i4").tolist()
    assert found == [at for at, row in enumerate(server.scanned.rows) if passes(row)]


@given(st.sampled_from(["damaged", "defect", "score"]), st.sampled_from(["cat", "dog"]))
def test_a_sorted_filter_is_what_sorting_the_table_gives(server, sort, label):
    rows = server.scanned.rows
    found = np.frombuffer(ask(server, f"api/rows?sort={sort}&label={label}")[1], "<i4").tolist()
    of_class = [at for at, row in enumerate(rows) if row["label"] == label]
    assert found == sorted(of_class, key=lambda at: -rows[at].get(sort, -np.inf))


@pytest.mark.parametrize(
    ("reason", "kinds"),
    [
        ("", []),
        ("blurred; low quality, likely from blur", ["blurred", "low quality, likely from blur"]),
        ("near copy of copy of a (1).jpg, a leak between splits", ["near copy"]),
        ("too dark; look-alike of test/a.jpg", ["too dark", "look-alike"]),
        ("like a.jpg, which was relabelled as cat", ["like an image that was relabelled"]),
        ("unknown class (a.txt), no area (b, c) and 2 more", ["unknown class", "no area"]),
    ],
)
def test_reasons_are_grouped_without_the_names_of_files(reason, kinds):
    assert reason_kinds(reason) == set(kinds)


def test_a_kill_a_new_scan_and_a_second_server_lose_nothing(scanned):
    with reviewing(scanned.images, scanned.table) as first:
        answer(first, "api/decide", {"action": "accept", "rows": [2, 3]})
        answer(first, "api/decide", {"action": "keep", "rows": [2, 5]})
    (scanned.images / "dog/dark.png").unlink()
    write_rows(scanned.table, [row for row in scanned.rows[::-1] if row["path"] != "dog/dark.png"])
    with (
        reviewing(scanned.images, scanned.table) as second,
        reviewing(scanned.images, scanned.table) as third,
    ):
        assert urlsplit(first.address).path != urlsplit(second.address).path
        done = answer(second, "api/decide", {"action": "reject", "rows": [0, 1]})
        answer(third, "api/decide", {"action": "keep", "rows": [1]})
        assert answer(second, "api/undo", {"number": done["number"]})["passed_over"] == 1
        assert answer(third, "api/totals")["all"] == {
            "total": 26,
            "undecided": 24,
            "keep": 2,
            "reject": 0,
        }
        third.send_signal(signal.SIGINT)
        assert "rkm export" in third.communicate()[0]
        assert third.returncode == 0
    assert read_decided(scanned.decisions) == [
        ("cat/wrong.png", "keep", "dog"),
        ("dog/dark.png", "keep", ""),
        ("cat/09.png", "keep", ""),
    ]


def test_an_array_with_the_table_of_outliers(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (12, 8, 9), np.uint8)
    np.save(tmp_path / "x.npy", images)
    rows = [{"path": row, "score": 3 * row, "flagged": row > 9} for row in range(11, -1, -1)]
    write_rows(tmp_path / "t.csv", rows, HEADER[:4])
    with reviewing(tmp_path / "x.npy", tmp_path / "t.csv", "--decisions", tmp_path / "d") as server:
        np.testing.assert_array_equal(fetch_image(server, "original/9"), images[2])
        answer(server, "api/decide", {"action": "reject", "rows": [9]})
        histogram = answer(server, "api/histogram/score")
        assert (sum(histogram["flagged"]), sum(histogram["unflagged"])) == (2, 10)
        assert answer(server, f"api/threshold/score?at={histogram['threshold']}")["above"][
            "rows"
        ] == [1, 0]
        assert "rkm scan" in answer(server, "api/similar/0")["note"]
    assert read_decided(tmp_path / "d") == [("02", "reject", "")]


def test_a_port_in_use(scanned):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        arguments = ["review", str(scanned.images), str(scanned.table), "--port", str(port)]
        result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 1
    assert f"Port {port} is in use" in result.output


def test_the_browser_is_opened_at_the_printed_address(scanned, monkeypatch):
    opened = queue.Queue()
    monkeypatch.setattr("webbrowser.open", opened.put)
    monkeypatch.setattr("rkm.review.page.server._run", lambda app, listener: None)
    result = CliRunner().invoke(main, ["review", str(scanned.images), str(scanned.table)])
    assert f"Open {opened.get(timeout=30)}\n" in result.output


def test_neither_review_nor_export_waits_for_torch_or_sklearn():
    code = "import sys; from rkm import export_clean_set, serve_review; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "flask" in loaded
    assert "torch" not in loaded
    assert "sklearn" not in loaded


def test_a_photo_that_replaced_a_copy_is_not_decided_with_its_group(scanned):
    with reviewing(scanned.images, scanned.table) as server:
        (scanned.images / "cat/00.png").write_bytes(b"another photo")
        answer(server, "api/decide", {"action": "reject_group", "rows": [3]})
    assert read_decided(scanned.decisions) == [("cat/copy.png", "reject", "")]
