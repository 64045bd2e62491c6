"""`serve_review`, which is all that `rkm review` does, and the guard on who can reach the page."""

import errno
import logging
import re
import secrets
import socket
import threading
import webbrowser
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import waitress
from click import echo, format_filename
from flask import Response
from waitress.wasyncore import close_all

from rkm.io.decisions.finding import DEFAULT_NAME, record_review
from rkm.io.decoding import own_limits
from rkm.review.page.app import MAX_REQUEST_BYTES, SECURITY_HEADERS, create_app
from rkm.review.page.session import Review
from rkm.review.page.state import ReviewState
from rkm.review.reviewed_set import PathLike, as_path
from rkm.utils.errors import RKMError, parameter
from rkm.utils.parameters import BIT_DEPTH, integer, optional
from rkm.utils.progress import plural

HOST = "127.0.0.1"
PORT = optional(integer(0, 65535))
THREADS = 8  # This exceeds a browser's six connections, so that no decision waits for an image.
# Any port passes, so that a tunnel works. The host's name is what defeats DNS rebinding.
LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


def serve_review(
    images: PathLike,
    table: PathLike,
    *,
    decisions: PathLike | None = None,
    port: int | None = None,
    open_browser: bool = True,
    backbone: PathLike | None = None,
    bit_depth: int | None = None,
) -> Path:
    """Serve the page on which a scan's findings are reviewed, until Ctrl+C or an interrupt.

    It prints the page's address. Each decision is saved at once, and no image is changed. The page
    is served to this machine only, and works offline.

    Parameters
    ----------
    images : path
        The folder, .npy or .npz file that was scanned.
    table : path
        The table that `rkm scan` or `rkm outliers` wrote for it.
    decisions : path, optional
        The file of decisions. By default it is `decisions.csv` beside the table.
    port : int, optional
        The port to listen on. By default any free one is taken.
    open_browser : bool, default True
        Whether to open the page in the default browser.
    backbone : str or path, optional
        The scan's network, if it was not the default. Its cached features give the similar
        images and the order of the queue.
    bit_depth : int, optional
        How many bits the 16-bit files use, if they do not say. By default they are shown as the
        scan read them.

    Returns
    -------
    Path
        The file of decisions. It exists once a decision has been made.
    """
    PORT.check("port", port)
    BIT_DEPTH.check("bit_depth", bit_depth)
    images = as_path("images", images)
    table = as_path("table", table)
    decisions = None if decisions is None else as_path("decisions", decisions)
    decisions_file = decisions or table.with_name(DEFAULT_NAME)

    # The port is taken first, since reading a large set takes a while.
    with _listen(port) as listener:
        network = None if backbone is None else str(backbone)
        review = Review(images, table, decisions_file, network, bit_depth)
        record_review(images, decisions_file)
        review.session.reviewed.warn_of_missing()
        about = {
            "title": format_filename(images.absolute().name or images),
            "table": format_filename(table),
            "decisions": format_filename(decisions_file),
            "export": review.session.reviewed.command_line("export", decisions) + " -o clean",
        }
        app = create_app(review, about)

        token = secrets.token_hex(16)
        address = f"http://{HOST}:{listener.getsockname()[1]}/{token}/"
        echo(_greeting(review.session.state, address))
        if open_browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        with own_limits():
            _run(_guarded(app, token), listener)
        review.session.suggestions.wait()
    echo(f"\nStopped. Next, write the clean set: {about['export']}")
    return decisions_file


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, port or 0))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else "is not open to you"
        raise RKMError(
            f"Port {port} {cause}. Give {parameter('port')} another, or leave it out for any free "
            "one."
        ) from error


def _greeting(state: ReviewState, address: str) -> str:
    reviewed = state.reviewed
    lines = [
        f"{plural(len(reviewed), 'image')}, {reviewed.table.flagged.sum():,} flagged, "
        f"{(state.states > 0).sum():,} decided. Decisions are saved to "
        f"{format_filename(state.store.path)}."
    ]
    if state.store.lost:
        count = plural(len(state.store.lost), "decision")
        lines.append(f"Another program has saved over {count}. The page offers to restore them.")
    return "\n".join([*lines, f"Open {address}", "Press Ctrl+C to stop."])


def _guarded(app: WSGIApplication, token: str) -> WSGIApplication:
    """Return an application that serves `app` below `/token/`, and only to the page itself.

    The token is in the path because a cookie would also go to every other port of this host.
    """

    def serve(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        host = environ.get("HTTP_HOST", "")
        given_token, slash, rest = environ.get("PATH_INFO", "").removeprefix("/").partition("/")
        if not LOOPBACK.fullmatch(host):
            refusal = "This server answers only at 127.0.0.1."
        elif environ.get("HTTP_ORIGIN", f"http://{host}") != f"http://{host}":
            refusal = "This server answers only its own page."
        elif not secrets.compare_digest(given_token.encode(), token.encode()):
            refusal = "This address lacks the right token, which is new at each start."
        else:
            return app(environ | {"SCRIPT_NAME": f"/{token}", "PATH_INFO": slash + rest}, start)
        text = f"{refusal} Open the whole address that `rkm review` printed.\n"
        return Response(text, 403, SECURITY_HEADERS, "text/plain")(environ, start)

    return serve


def _run(app: WSGIApplication, listener: socket.socket) -> None:
    """Answer requests until Ctrl+C, and then close every connection."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A queue is no fault here.
    connections: dict[int, Any] = {}
    server = waitress.create_server(
        app,
        map=connections,
        sockets=[listener],
        threads=THREADS,
        max_request_body_size=MAX_REQUEST_BYTES,
        asyncore_use_poll=True,
    )
    try:
        server.run()
    finally:
        # If Python goes on, as in a notebook, an open page would otherwise wait for an answer.
        close_all(connections)
