"""The page's requests. An image is asked for by its row, and never by a path."""

import mimetypes
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from rkm.review.page.gallery import THUMBNAIL, Gallery, Picture, Unavailable
from rkm.review.page.queries import Json, Queries
from rkm.review.page.similar import Similar
from rkm.review.page.state import Done, ReviewState
from rkm.review.reviewed_set import CHANGED
from rkm.utils.errors import RKMError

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


MAX_REQUEST = 2**25  # bytes; the number of every row of the largest table


def create_app(
    board: ReviewState, gallery: Gallery, similar: Similar, about: Mapping[str, str]
) -> Flask:
    """`about` is shown as it is: the names of the files, and the command that comes next."""
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    app, audit, queries = Flask(__name__), board.audit, Queries(board)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST
    app.json.sort_keys = False  # type: ignore[attr-defined]

    def current(answer: Callable[[], Json]) -> Json:
        """With the decisions as the file has them now."""
        with board.lock:
            board.refresh()
            return answer() | {"version": board.version}

    def told(done: Done) -> Json:
        """With the totals, and of the copies that it affected only their number and the first."""
        copies = {"entered": done.entered, "left": done.left}
        brief = {key: {"count": len(x), "first": x[0] if x else ""} for key, x in copies.items()}
        return done._asdict() | brief | queries.totals()

    def checked(rows: Any) -> list[int]:
        count = len(audit)
        if not (isinstance(rows, list) and all(type(x) is int and 0 <= x < count for x in rows)):
            abort(404, "The table has no such row.")
        return rows

    def field(name: str, kind: type, default: Any = None) -> Any:
        value = body.get(name, default) if isinstance(body := request.get_json(), dict) else None
        if not isinstance(value, kind):
            abort(400, f"The request lacks its {name}.")
        return value

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/about")
    def describe() -> Json:
        offers = {
            "suggests": any(audit.table.suggestions),
            "hasCopies": bool(len(board.selection.best_first)),
        }
        return {**about, "scores": list(queries.scores), **offers}

    @app.get("/api/totals")
    def totals() -> Json:
        return current(queries.totals)

    @app.get("/api/overview")
    def overview() -> Json:
        return current(queries.overview)

    @app.get("/api/rows")
    def rows() -> Response:
        found = current(lambda: {"rows": queries.rows(request.args)})["rows"]
        return Response(found.tobytes(), mimetype="application/octet-stream")

    @app.get("/api/cards")
    def cards() -> Json:
        wanted = checked(request.args.getlist("row", int))
        return current(lambda: {"cards": queries.cards(wanted)})

    @app.get("/api/histogram/<score>")
    def histogram(score: str) -> Json:
        return queries.histogram(score)

    @app.get("/api/cut/<score>")
    def cut(score: str) -> Json:
        return current(lambda: queries.cut(score, request.args.get("at", "")))

    @app.url_value_preprocessor
    def check_row(endpoint: str | None, values: Json | None) -> None:
        checked([values["row"]] if values and "row" in values else [])

    @app.get("/api/details/<int:row>")
    def details(row: int) -> Json:
        on_disk = {"fault": audit.fault(row), "heatMap": bool(gallery.heat_map(row))}
        return current(lambda: queries.details(row)) | on_disk

    @app.get("/api/similar/<int:row>")
    def similar_to(row: int) -> Json:
        return similar.to(row)

    @app.post("/api/decide")
    def decide() -> Json:
        action, chosen = field("action", str), checked(field("rows", list))
        label = field("label", str, "")
        if not chosen:
            abort(400, "No image is chosen.")
        return current(lambda: told(board.decide(action, chosen, label)))

    @app.post("/api/undo")
    def undo() -> Json:
        number = field("number", int)
        return current(lambda: told(board.undo(number)))

    @app.post("/api/lost")
    def lost() -> Json:
        settle = board.restore_lost if field("restore", bool) else board.discard_lost
        return current(lambda: told(settle()))

    @app.get("/thumbnail/<int:row>")
    def thumbnail(row: int) -> Response:
        response = _sent(gallery.picture(row, THUMBNAIL))
        response.headers["X-Changed"] = str(int(audit.fault(row) == CHANGED))
        response.headers["Cache-Control"] = "private, max-age=60"
        return response

    @app.get("/original/<int:row>")
    def original(row: int) -> Response:
        return _sent(gallery.picture(row, None))

    @app.get("/heat-map/<int:row>")
    def heat_map(row: int) -> Response:
        if not (path := gallery.heat_map(row)):
            raise Unavailable("This image has no heat map. `rkm scan --heat-maps DIR` writes them.")
        return _sent(Picture(path, "image/png"))

    @app.errorhandler(RKMError)
    def refused(error: RKMError) -> tuple[Json, int]:
        return {"error": str(error)}, 409

    @app.errorhandler(OSError)
    def failed(error: OSError) -> tuple[Json, int]:
        return {"error": f"Cannot read {error.filename}: {error.strerror or error}."}, 409

    @app.errorhandler(Unavailable)
    def unavailable(error: Unavailable) -> tuple[Json, int]:
        return {"error": str(error)}, 404

    @app.errorhandler(HTTPException)
    def malformed(error: HTTPException) -> tuple[Json, int]:
        return {"error": error.description}, error.code or 500

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return app


def _sent(picture: Picture) -> Response:
    if isinstance(picture.content, Path):  # opened here, so that its name enters no header
        return send_file(picture.content.open("rb"), picture.media_type)
    return Response(picture.content, mimetype=picture.media_type)
