"""Against a server on loopback that breaks off, stalls or ignores ranges as it is told."""

import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from rkm.experiments.datasets import fetching
from rkm.experiments.datasets.fetching import NotDownloaded, download

CONTENT = np.random.default_rng(0).bytes(3_000_000)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, asked = self.server, self.headers.get("Range")
        start = int(asked[6:].partition("-")[0]) if asked and server.ranges else 0
        server.starts.append(start)
        if start >= len(CONTENT):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(CONTENT) - 1}/{len(CONTENT)}")
        self.send_header("Content-Length", str(len(CONTENT) - start))
        self.end_headers()
        stop = server.breaks.pop(0) if server.breaks else None
        self.wfile.write(CONTENT[start:stop])
        if stop:
            server.flowing.wait()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/file"
        server.starts, server.breaks, server.ranges = [], [], True
        server.flowing, server.handle_error = threading.Event(), lambda *_: None
        server.flowing.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.flowing.set()
        server.shutdown()


def fetch(server, tmp_path):
    download([server.url], tmp_path / "file", lambda path: path.read_bytes() == CONTENT)
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert not parts(tmp_path)


def parts(tmp_path):
    return list(tmp_path.glob("cache/rkm/downloads/*/*"))


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_connection_is_tried_again(server, tmp_path, ranges):
    server.breaks, server.ranges = [2_000_000], ranges
    fetch(server, tmp_path)
    assert (server.starts[-1] > 1_000_000) == ranges


@pytest.mark.parametrize("part", ["sound", "spoiled", "too long", "no ranges"])
def test_a_later_run_goes_on_from_a_part_but_never_trusts_it(server, tmp_path, monkeypatch, part):
    monkeypatch.setattr(fetching, "RETRIES", 0)
    server.breaks = [2_000_000]
    with pytest.raises(NotDownloaded, match=server.url):
        fetch(server, tmp_path)
    assert not (tmp_path / "file").exists()
    (left,) = parts(tmp_path)
    size, server.ranges = left.stat().st_size, part != "no ranges"
    if part in ("spoiled", "too long"):
        left.write_bytes(bytes(size if part == "spoiled" else len(CONTENT) + 1))
    fetch(server, tmp_path)
    assert server.starts[-1] == (size if part == "sound" else 0)


def test_a_killed_download_is_resumed(server, tmp_path):
    server.breaks = [2_000_000]
    server.flowing.clear()
    code = (
        "import pathlib, sys; from rkm.experiments.datasets.fetching import download; "
        "download(sys.argv[1:2], pathlib.Path(sys.argv[2]), bool)"
    )
    command = [sys.executable, "-c", code, server.url, tmp_path / "file"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], env=os.environ) as process:
        while process.poll() is None and not any(p.stat().st_size for p in parts(tmp_path)):
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "file").exists()
    fetch(server, tmp_path)
    assert server.starts[-1] > 0
