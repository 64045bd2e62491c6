"""`export_clean_set` and `serve_review` do from Python what the commands do."""

import csv
import http.client
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from click.testing import CliRunner

from rkm import IncompleteExportError, export_clean_set, serve_review
from rkm.cli import main
from tests.reviews import CLEAN, FLAGGED, ask, contents, read_decided, serving, write_scanned_set

DECISIONS = "path,decision,label\ncat/wrong.png,keep,dog\ncat/01.png,reject,\n"


def test_the_defaults_write_and_say_what_the_command_does(tmp_path, monkeypatch):
    for name in ("command", "python"):
        write_scanned_set(tmp_path / name).decisions.write_text(DECISIONS)
    monkeypatch.chdir(tmp_path / "command")
    printed = CliRunner().invoke(main, ["export", "my images", "scan.csv"]).output
    monkeypatch.chdir(tmp_path / "python")
    summary = export_clean_set("my images", "scan.csv")
    assert f"{summary}\n" == printed.replace("--left-out FILE.csv", "left_out='FILE.csv'")
    assert contents(summary.output) == contents(tmp_path / "command/clean") != {}


def test_the_summary_accounts_for_every_image(scanned, tmp_path, capsys):
    scanned.decisions.write_text(DECISIONS)
    left_out = tmp_path / "left.csv"
    summary = export_clean_set(scanned.images, scanned.table, tmp_path / "out", left_out=left_out)
    expected = {name: name[:3] for name in CLEAN if name != "cat/01.png"} | {"cat/wrong.png": "dog"}
    assert summary.exported == expected
    causes = {name: finding for name, finding, *_ in FLAGGED if name != "cat/wrong.png"}
    assert {file.path: file.why for file in summary.left_out} == causes | {"cat/01.png": "rejected"}
    with left_out.open(encoding="utf-8") as file:
        written = [(row["why"], row["reason"]) for row in csv.DictReader(file)]
    assert written == [(file.why, file.reason) for file in summary.left_out]
    assert (summary.undecided, summary.decisions) == (len(causes), scanned.decisions)
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("exclude", "findings"),
    [
        (["damaged", "off_topic"], {"damaged", "off_topic"}),
        ("damaged,off_topic", {"damaged", "off_topic"}),
        ([], set()),
    ],
)
def test_exclude_takes_a_list_or_the_text_of_the_flag(scanned, tmp_path, exclude, findings):
    summary = export_clean_set(
        scanned.images, scanned.table, tmp_path, mode="list", exclude=exclude
    )
    assert summary.output == tmp_path / "images.csv"
    assert {file.why for file in summary.left_out} == findings | {"unreadable"}


def test_an_incomplete_export_raises_with_its_summary(scanned, tmp_path):
    arguments = scanned.images, scanned.table, tmp_path / "clean"
    export_clean_set(*arguments)
    (tmp_path / "clean/cat/01.png").write_text("retouched")
    (tmp_path / "clean/cat/02.png").unlink()
    with pytest.raises(IncompleteExportError, match=r"left as they are: 'cat/01\.png'") as caught:
        export_clean_set(*arguments)
    assert caught.value.summary.exported.keys() == contents(tmp_path / "clean").keys()
    assert (tmp_path / "clean/cat/01.png").read_text() == "retouched"


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (export_clean_set, {"output": "my images/clean"}, "Give output a place outside"),
        (export_clean_set, {"output": "scan.csv", "mode": "list"}, "exists already"),
        (export_clean_set, {"left_out": "scan.csv"}, "exists already"),
        (export_clean_set, {"mode": "move"}, "mode='move' is not valid"),
        (export_clean_set, {"exclude": ["blurry"]}, r"exclude=\['blurry'\]: give some of"),
        (export_clean_set, {"images": np.zeros((3, 8, 8))}, "images must be a path"),
        (export_clean_set, {"decisions": ["keep"]}, "decisions must be a path"),
        (serve_review, {"table": {"path": []}}, "table must be a path"),
        (serve_review, {"port": 70_000}, "port=70000 is not valid"),
        (serve_review, {"bit_depth": 4}, "bit_depth=4 is not valid"),
        (serve_review, {"decisions": "maps"}, "Give decisions a file's name"),
    ],
)
def test_a_refusal_names_the_parameter_and_changes_no_file(
    scanned, tmp_path, monkeypatch, function, options, message
):
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=message):
        function(**{"images": scanned.images, "table": scanned.table} | options)
    assert contents(tmp_path) == before


def test_a_review_returns_its_file_and_lets_go_of_its_connections(scanned):
    script = (
        "import rkm, sys\n"
        "path = rkm.serve_review(*sys.argv[1:], open_browser=False)\n"
        "print('Returned', path, flush=True)\n"
        "input()"
    )
    arguments = "-c", script, scanned.images, scanned.table
    with serving(*arguments, stdin=subprocess.PIPE) as server:
        assert ask(server, "api/decide", {"action": "reject", "rows": [7]})[0] == 200
        address = urlsplit(server.address)
        open_tab = http.client.HTTPConnection(address.netloc, timeout=30)
        open_tab.request("GET", f"{address.path}api/totals")
        open_tab.getresponse().read()

        server.send_signal(signal.SIGINT)
        returned = next(line for line in server.stdout if line.startswith("Returned"))
        assert Path(returned.removeprefix("Returned").strip()) == scanned.decisions
        assert open_tab.sock.recv(1) == b""
        open_tab.close()
        socket.create_server((address.hostname, address.port)).close()
        assert server.poll() is None
    assert read_decided(scanned.decisions) == [(CLEAN[0], "reject", "")]
