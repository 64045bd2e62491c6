"""Who may ask the server anything: a page of its own, at the printed address."""

import re
import secrets
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Response

# Any port, so that a tunnel works. It is the name that keeps another site's DNS from reaching us.
LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guarded(application: WSGIApplication, token: str) -> WSGIApplication:
    """The application below `/token/`. A cookie would also go to every other port of this host."""

    def serve(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        host = environ.get("HTTP_HOST", "")
        given, slash, rest = environ.get("PATH_INFO", "").removeprefix("/").partition("/")
        if not LOOPBACK.fullmatch(host):
            refusal = "This server answers only at 127.0.0.1."
        elif environ.get("HTTP_ORIGIN", f"http://{host}") != f"http://{host}":
            refusal = "This server answers only its own page."
        elif not secrets.compare_digest(given.encode(), token.encode()):
            refusal = "This address lacks the right token, which is new at each start."
        else:
            return application(
                environ | {"SCRIPT_NAME": f"/{token}", "PATH_INFO": slash + rest}, start
            )
        text = f"{refusal} Open the whole address that `rkm review` printed.\n"
        return Response(text, 403, HEADERS, "text/plain")(environ, start)

    return serve
