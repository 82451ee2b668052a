"""The routes of the review page."""

import hmac
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

from flask import Flask, Response, abort, redirect, render_template, request, url_for
from pydantic import BaseModel, Field, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Response as BaseResponse

from outlier_checks.common.errors import OutlierChecksError
from outlier_checks.review.entries import LONGEST_NAME, LONGEST_NOTE
from outlier_checks.review.runs import Runs
from outlier_checks.review.session import DecisionConflict
from outlier_checks.review.web import decisions
from outlier_checks.review.web.detail import charts_of, row_detail
from outlier_checks.review.web.overview import advice, overview
from outlier_checks.review.web.queue import STATUSES, Filter, Queue
from outlier_checks.store.run_folder import RunReplaced

_ROW = "/runs/<run_id>/rows/<int(max=1000000000000):row>"
_ERROR_CODES = {RunReplaced: 410, DecisionConflict: 409, decisions.StaleDecision: 409}
_LISTING_RUNS = ("/version", "/overview")  # other reads skip it, since it is slow with many runs
_Json = dict[str, Any]
# Any port is allowed, so that an SSH tunnel works. Other host names are not, to prevent DNS rebinding.
_HOSTS = ("127.0.0.1", "localhost")
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
CHART_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'; sandbox"
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Signature(BaseModel):
    by: str = Field(pattern=r"\S")
    note: str = ""


def create_app(runs: Runs, token: str, ticket: str | None = None) -> Flask:
    """A `ticket` can be exchanged for the token, once."""
    app = Flask(__name__, static_folder="assets", template_folder="assets")
    _add_access_checks(app, token, ticket)
    _add_error_messages(app)
    queue, lock = Queue(runs), threading.Lock()

    def route(path: str, method: str = "GET") -> Callable[[Callable[..., Any]], None]:
        """Registers a view. Views run one at a time, each on the latest runs and decisions."""

        def register(view: Callable[..., Any]) -> None:
            @wraps(view)
            def up_to_date(**parts: Any) -> Any:
                nonlocal queue
                with lock:
                    if method == "POST" or path in _LISTING_RUNS:
                        runs.refresh()
                    else:
                        runs.read_ledger()
                    if queue.run_ids != list(runs.summaries):
                        queue = Queue(runs)
                    if "run_id" in parts and parts["run_id"] not in runs.summaries:
                        raise RunReplaced("A newer run has replaced the one on this page.")
                    return view(**parts)

            app.add_url_rule(path, view_func=up_to_date, methods=[method])

        return register

    def chosen() -> Filter:
        return Filter.model_validate(request.args.to_dict())

    @app.get("/")
    def page() -> str:
        longest = {"name": LONGEST_NAME, "note": LONGEST_NOTE}
        return render_template(
            "page.html", token=token, title=queue.config.identity or "", statuses=STATUSES, longest=longest
        )

    @route("/version")
    def version() -> _Json:
        return {"version": queue.version}

    @route("/overview")
    def run_overview() -> _Json:
        return overview(queue)

    @route("/groups")
    def groups() -> _Json:
        return queue.page_of_groups(chosen())

    @route("/rows")
    def rows() -> _Json:
        return queue.page_of_rows(chosen())

    @route("/selection")
    def selection() -> _Json:
        return {"refs": queue.matching_refs(chosen())}

    @route(_ROW)
    def detail(run_id: str, row: int) -> _Json:
        return row_detail(queue, run_id, row)

    @route("/runs/<run_id>/chart")
    def chart(run_id: str) -> Response:
        charts = charts_of(runs.stored[run_id]).get(request.args["rule"], [])
        if not 0 <= (number := request.args.get("number", 0, int)) < len(charts):
            abort(404)
        return Response(
            charts[number], mimetype="image/svg+xml", headers={"Content-Security-Policy": CHART_POLICY}
        )

    @route("/preview", "POST")
    def preview() -> _Json:
        return decisions.preview(queue, decisions.Request.model_validate(request.get_json()))

    @route("/decisions", "POST")
    def decide() -> _Json:
        return decisions.record(queue, decisions.Request.model_validate(request.get_json()))

    @route(f"{_ROW}/notes", "POST")
    def add_note(run_id: str, row: int) -> _Json:
        signed = _Signature.model_validate(request.get_json())
        runs.add_note({run_id: [row]}, signed.note, by=signed.by)
        return {}

    @route("/runs/<run_id>/accept", "POST")
    def accept(run_id: str) -> _Json:
        signed = _Signature.model_validate(request.get_json())
        runs.review(run_id).accept(by=signed.by, note=signed.note)
        return {"message": f"Accepted {queue.names[run_id]}. {advice(queue, run_id, True) or ''}"}

    @route("/runs/<run_id>/release", "POST")
    def release(run_id: str) -> _Json:
        signed = _Signature.model_validate(request.get_json())
        return {"message": queue.style.restyle(str(runs.review(run_id).release(by=signed.by)))}

    return app


def _add_error_messages(app: Flask) -> None:
    """Errors are answered in plain text, which the page shows as it is."""

    def refusal(text: str, status: int) -> Response:
        return Response(text, status, mimetype="text/plain")

    @app.errorhandler(OutlierChecksError)
    def ours(error: OutlierChecksError) -> Response:
        return refusal(str(error), _ERROR_CODES.get(type(error), 400))

    @app.errorhandler(ValidationError)
    def malformed(error: ValidationError) -> Response:
        first = error.errors()[0]
        return refusal(f"{'.'.join(map(str, first['loc'])) or 'The request'}: {first['msg']}.", 400)

    @app.errorhandler(HTTPException)
    def plain(error: HTTPException) -> Response:
        return refusal(error.description or error.name, error.code or 500)


def _add_access_checks(app: Flask, token: str, ticket: str | None) -> None:
    """Answers only local requests that carry the token and come from no other site."""
    tickets = [ticket] if ticket else []

    @app.before_request
    def admit() -> BaseResponse | None:
        name, has_port, port = request.host.partition(":")
        if name not in _HOSTS or (has_port and not port.isdecimal()):
            abort(400, "Open the page at 127.0.0.1 or localhost.")
        own = f"http://{request.host}"
        is_visit = request.path == "/" and request.headers.get("Sec-Fetch-Mode") == "navigate"
        is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if request.headers.get("Origin", own) != own or (is_foreign and not is_visit):
            abort(403, "Requests from other sites are refused.")
        if any(_was_sent("ticket", each) for each in tickets):
            tickets.clear()
            return redirect(url_for("page", token=token))
        if not _was_sent("token", token):
            abort(403, "The token is missing or out of date. Open the whole address that `review` printed.")
        return None

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.setdefault("Content-Security-Policy", _PAGE_POLICY)
        response.headers.update(_HEADERS)
        return response


def _was_sent(name: str, secret: str) -> bool:
    return hmac.compare_digest(request.args.get(name, "").encode(), secret.encode())
