"""The routes of the review page. An image is asked for by its row, and never by a path."""

import mimetypes
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
from flask import Blueprint, Flask, Response, abort, g, request, send_file
from werkzeug.exceptions import HTTPException
from werkzeug.local import LocalProxy

from rkm.review.page.gallery import THUMBNAIL_SIDE, EncodedImage, Unavailable
from rkm.review.page.queries import Json
from rkm.review.page.queue import extend_queue
from rkm.review.page.session import Review, Session
from rkm.review.page.state import ActionResult
from rkm.review.page.suggestions import Decided
from rkm.utils.errors import RKMError

MAX_ALIKE = 200  # "More like this" lists this many images.
MAX_REQUEST_BYTES = 2**25  # This holds the number of every row of the largest table.
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

routes = Blueprint("review", __name__)
# A request stays with the session that it began in, though another may open a new table meanwhile.
session = cast(Session, LocalProxy(lambda: g.session))


def create_app(review: Review, about: Mapping[str, str]) -> Flask:
    """Return the application, which does not itself check who is asking.

    `about` has the texts that the page shows as they are: the names of the files, and the command
    that exports the set.
    """
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise.
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.register_blueprint(routes)

    @app.before_request
    def choose_session() -> None:
        g.session = review.session
        if request.headers.get("X-Session", session.number, int) != session.number:
            abort(410, "The server has opened a new scan. Reload this page.")
        if request.view_args and "row" in request.view_args:
            _checked_rows([request.view_args["row"]])

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/about")
    def describe() -> Json:
        return {**about, "session": session.number} | session.queries.about_table()

    @app.post("/api/reopen")
    def reopen() -> Json:
        review.reopen()
        return {}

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
        response.headers.update(SECURITY_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return app


@routes.get("/api/totals")
def totals() -> Json:
    session.watch.look()
    return _up_to_date(session.queries.totals) | {"tableFault": session.table_fault()}


@routes.get("/api/overview")
def overview() -> Json:
    return _up_to_date(session.queries.overview)


@routes.get("/api/classes")
def classes() -> Json:
    return _up_to_date(lambda: {"classes": session.state.classes_in_use()})


@routes.get("/api/rows")
def rows() -> Response:
    """Answer with the filter's rows, or with status 202 while the features are being loaded."""
    among = None
    if "like" in request.args:
        examples = [int(x) if x.isdecimal() else x for x in request.args["like"].split(",")]
        by = request.args.get("by", "subject")
        alike = session.suggestions.similar(_checked_rows(examples), by, MAX_ALIKE)
        if "loading" in alike:
            return Response(status=202)
        if "note" in alike:
            raise RKMError(alike["note"])
        among = np.array(alike["rows"], int)
    found = _up_to_date(lambda: {"rows": session.queries.filters.rows(request.args, among)})
    return Response(found["rows"].tobytes(), mimetype="application/octet-stream")


@routes.get("/api/cards")
def cards() -> Json:
    wanted = _checked_rows(request.args.getlist("row", int))
    session.watch.note_shown(wanted)
    answer = _up_to_date(lambda: {"cards": session.queries.cards(wanted)})
    for card in answer["cards"]:
        card["caption"] = session.annotated.caption(card["row"])
    return answer


@routes.get("/api/histogram/<score>")
def histogram(score: str) -> Json:
    return session.queries.histogram(score)


@routes.get("/api/threshold/<score>")
def threshold(score: str) -> Json:
    at = request.args.get("at", "")
    return _up_to_date(lambda: session.queries.around_threshold(score, at))


@routes.get("/api/details/<int:row>")
def details(row: int) -> Json:
    session.reviewed.fault(row)  # This reads the file again.
    on_disk = {"heatMap": bool(session.gallery.heat_map(row))} | session.annotated.details(row)
    answer = _up_to_date(lambda: session.queries.details(row))
    session.watch.note_shown([row, *(copy["row"] for copy in answer["copies"])])
    return answer | on_disk


@routes.get("/api/similar/<int:row>")
def similar(row: int) -> Json:
    return session.suggestions.similar([row])


@routes.post("/api/queue")
def queue() -> Json:
    shown = _checked_rows(_field("shown", list))
    cursor = _field("cursor", int)
    decided = _up_to_date(lambda: {"decided": Decided.of(session.state)})["decided"]
    # The ranking works on a copy and without the lock, so that no decision waits for it.
    return extend_queue(session.suggestions, decided, shown, cursor)


@routes.post("/api/decide")
def decide() -> Json:
    action = _field("action", str)
    chosen = _checked_rows(_field("rows", list))
    label = _field("label", str, "")
    if not chosen:
        abort(400, "No image is chosen.")
    first = {"first": session.reviewed.names[chosen[0]]}
    return _changed_by(lambda: session.state.decide(action, chosen, label)) | first


@routes.post("/api/undo")
def undo() -> Json:
    number = _field("number", int)
    return _changed_by(lambda: session.state.undo(number))


@routes.post("/api/lost")
def lost() -> Json:
    state = session.state
    return _changed_by(state.restore_lost if _field("restore", bool) else state.discard_lost)


@routes.get("/thumbnail/<int:row>")
def thumbnail(row: int) -> Response:
    response = _send_image(row, _thumbnail_side())
    response.headers["Cache-Control"] = "private, max-age=60"
    response.headers["Vary"] = "X-Session"
    return response


@routes.get("/original/<int:row>")
def original(row: int) -> Response:
    return _send_image(row, None)


@routes.get("/drawing/<int:row>")
def drawing(row: int) -> Response:
    sheet = session.annotated.drawing(row, _thumbnail_side())
    return _send(sheet) if sheet else Response(status=204)


@routes.get("/heat-map/<int:row>")
def heat_map(row: int) -> Response:
    path = session.gallery.heat_map(row)
    if not path:
        raise Unavailable("This image has no heat map. `rkm scan --heat-maps DIR` writes them.")
    return _send(EncodedImage(path, "image/png"))


def _up_to_date(answer: Callable[[], Json]) -> Json:
    """Compute an answer under the lock, from the decisions that the file has now."""
    with session.state.lock:
        session.state.refresh()
        return answer() | {"version": session.state.version}


def _changed_by(action: Callable[[], ActionResult]) -> Json:
    """Return an action's result and the new totals. A list of copies is told by its first."""

    def answer() -> Json:
        result = action()._asdict()
        for key in ("entered", "left"):
            names = result[key]
            result[key] = {"count": len(names), "first": names[0] if names else ""}
        return result | {"totals": session.queries.totals()}

    return _up_to_date(answer)


def _checked_rows(rows: list[Any]) -> list[int]:
    count = len(session.reviewed)
    if not all(type(row) is int and 0 <= row < count for row in rows):
        abort(404, "The table has no such row.")
    return rows


def _thumbnail_side() -> int:
    return THUMBNAIL_SIDE * (3 if "large" in request.args else 1)


def _send_image(row: int, side: int | None) -> Response:
    session.reviewed.fault(row)  # This reads the file again.
    content = session.queries.content(row)
    response = _send(session.gallery.image(row, side))
    response.headers["X-Content"] = content
    return response


def _field(name: str, kind: type, default: Any = None) -> Any:
    """Return a field of the request's JSON body, which must be of this type."""
    body = request.get_json()
    value = body.get(name, default) if isinstance(body, dict) else None
    if not isinstance(value, kind):
        abort(400, f"The request lacks its {name}.")
    return value


def _send(image: EncodedImage) -> Response:
    if isinstance(image.content, Path):
        # The file is opened here, so that its name enters no header.
        return send_file(image.content.open("rb"), image.media_type)
    return Response(image.content, mimetype=image.media_type)
