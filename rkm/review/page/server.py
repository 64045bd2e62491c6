"""The application on a port of the loopback address."""

import errno
import logging
import secrets
import socket

import waitress
from flask import Flask

from rkm.review.page.app import MAX_REQUEST, guarded
from rkm.utils.errors import RKMError

HOST = "127.0.0.1"
THREADS = 8  # more than a browser's six connections, so that no decision waits for a picture


def listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, port or 0))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else "is not open to you"
        raise RKMError(
            f"Port {port} {cause}. Give --port another, or leave it out for any free one."
        ) from error


class Server:
    def __init__(self, app: Flask, listener: socket.socket) -> None:
        token = secrets.token_hex(16)
        self.address = f"http://{HOST}:{listener.getsockname()[1]}/{token}/"
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a queue is no fault here
        self._server = waitress.create_server(
            guarded(app, token),
            sockets=[listener],
            threads=THREADS,
            max_request_body_size=MAX_REQUEST,
            asyncore_use_poll=True,
        )

    def run(self) -> None:
        """Until Ctrl+C."""
        self._server.run()
