"""The routes of the review page. An image is asked for by its row, and never by a path."""

import mimetypes
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from rkm.review.page.gallery import THUMBNAIL_SIDE, EncodedImage, Gallery, Unavailable
from rkm.review.page.queries import Json, Neighbours, Queries
from rkm.review.page.state import ActionResult, ReviewState
from rkm.review.reviewed_set import CHANGED
from rkm.utils.errors import RKMError

MAX_REQUEST_BYTES = 2**25  # This holds the number of every row of the largest table.
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(
    state: ReviewState, gallery: Gallery, neighbours: Neighbours, about: Mapping[str, str]
) -> Flask:
    """Return the application, which does not itself check who is asking.

    `about` has the texts that the page shows as they are: the names of the files, and the command
    that exports the set.
    """
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise.
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]
    reviewed = state.reviewed
    queries = Queries(state)

    def up_to_date(answer: Callable[[], Json]) -> Json:
        """Compute an answer under the lock, from the decisions that the file has now."""
        with state.lock:
            state.refresh()
            return answer() | {"version": state.version}

    def with_totals(result: ActionResult) -> Json:
        """Describe an action's result. Each list of copies becomes its count and first name."""
        answer = result._asdict()
        for key in ("entered", "left"):
            names = answer[key]
            answer[key] = {"count": len(names), "first": names[0] if names else ""}
        return answer | queries.totals()

    def checked_rows(rows: list[Any]) -> list[int]:
        count = len(reviewed)
        if not all(type(row) is int and 0 <= row < count for row in rows):
            abort(404, "The table has no such row.")
        return rows

    @app.url_value_preprocessor
    def check_row_in_path(endpoint: str | None, values: Json | None) -> None:
        if values and "row" in values:
            checked_rows([values["row"]])

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/about")
    def describe() -> Json:
        return {
            **about,
            "scores": list(queries.scores),
            "hasSuggestions": any(reviewed.table.suggestions),
            "hasCopies": len(state.selection.best_first) > 0,
        }

    @app.get("/api/totals")
    def totals() -> Json:
        return up_to_date(queries.totals)

    @app.get("/api/overview")
    def overview() -> Json:
        return up_to_date(queries.overview)

    @app.get("/api/rows")
    def rows() -> Response:
        found = up_to_date(lambda: {"rows": queries.rows(request.args)})["rows"]
        return Response(found.tobytes(), mimetype="application/octet-stream")

    @app.get("/api/cards")
    def cards() -> Json:
        wanted = checked_rows(request.args.getlist("row", int))
        return up_to_date(lambda: {"cards": queries.cards(wanted)})

    @app.get("/api/histogram/<score>")
    def histogram(score: str) -> Json:
        return queries.histogram(score)

    @app.get("/api/threshold/<score>")
    def threshold(score: str) -> Json:
        return up_to_date(lambda: queries.around_threshold(score, request.args.get("at", "")))

    @app.get("/api/details/<int:row>")
    def details(row: int) -> Json:
        on_disk = {"fault": reviewed.fault(row), "heatMap": bool(gallery.heat_map(row))}
        return up_to_date(lambda: queries.details(row)) | on_disk

    @app.get("/api/similar/<int:row>")
    def similar(row: int) -> Json:
        return neighbours.of(row)

    @app.post("/api/decide")
    def decide() -> Json:
        action = _field("action", str)
        chosen = checked_rows(_field("rows", list))
        label = _field("label", str, "")
        if not chosen:
            abort(400, "No image is chosen.")
        return up_to_date(lambda: with_totals(state.decide(action, chosen, label)))

    @app.post("/api/undo")
    def undo() -> Json:
        number = _field("number", int)
        return up_to_date(lambda: with_totals(state.undo(number)))

    @app.post("/api/lost")
    def lost() -> Json:
        resolve = state.restore_lost if _field("restore", bool) else state.discard_lost
        return up_to_date(lambda: with_totals(resolve()))

    @app.get("/thumbnail/<int:row>")
    def thumbnail(row: int) -> Response:
        response = _send(gallery.image(row, THUMBNAIL_SIDE))
        response.headers["X-Changed"] = str(int(reviewed.fault(row) == CHANGED))
        response.headers["Cache-Control"] = "private, max-age=60"
        return response

    @app.get("/original/<int:row>")
    def original(row: int) -> Response:
        return _send(gallery.image(row, None))

    @app.get("/heat-map/<int:row>")
    def heat_map(row: int) -> Response:
        path = gallery.heat_map(row)
        if not path:
            raise Unavailable("This image has no heat map. `rkm scan --heat-maps DIR` writes them.")
        return _send(EncodedImage(path, "image/png"))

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
