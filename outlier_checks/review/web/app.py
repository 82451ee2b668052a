"""The review page's routes and guards."""

import hmac
import json
import threading
from functools import cached_property
from typing import Any, Literal

from flask import Flask, Response, abort, redirect, render_template, request, url_for
from pydantic import BaseModel, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Response as BaseResponse

from outlier_checks.common.errors import OutlierChecksError
from outlier_checks.review.entries import LONGEST_NAME, LONGEST_NOTE, login_name
from outlier_checks.review.session import DecisionConflict, Review
from outlier_checks.review.web.detail import row_detail
from outlier_checks.review.web.queue import Filter, Queue
from outlier_checks.store.run_reader import RunReplaced

_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_CHART_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'; sandbox"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Decision(BaseModel):
    decision: Literal["approve", "reject", "correct", "undo"]
    rows: list[int] | Filter
    values: dict[str, str] = {}
    by: str
    note: str = ""
    seen: int


class _Shown:
    """One run, and what the page needs of it."""

    def __init__(self, review: Review) -> None:
        self.review, self.queue = review, Queue(review)

    @cached_property
    def charts(self) -> dict[int, list[str]]:
        file = self.review.folder.path / "charts.json"
        by_name = json.loads(file.read_bytes()) if file.is_file() else {}
        charts = {at: by_name.get(name, []) for at, name in enumerate(self.review.folder.config.rules)}
        self.review.folder.check_current()
        return charts


def create_app(review: Review, token: str, ticket: str | None = None) -> Flask:
    """A `ticket` can be traded for the token, once."""
    app = Flask(__name__, static_folder="assets", template_folder="assets")
    _guard(app, token, [ticket] if ticket else [])
    shown, turn = _Shown(review), threading.Lock()

    def current() -> _Shown:
        """Row numbers mean something only in the run that the page was loaded with."""
        shown.review.folder.check_current()
        if request.args.get("run") != shown.review.folder.run_id:
            raise RunReplaced("A newer run has replaced the one on this page.")
        return shown

    @app.get("/")
    def page() -> str:
        nonlocal shown
        with turn:
            try:
                shown.review.folder.check_current()
            except RunReplaced:
                shown = _Shown(shown.review.reopened())
            folder = shown.review.folder
            return render_template(
                "page.html",
                token=token,
                folder=folder,
                summary=folder.summary,
                fates=shown.queue.fates(),
                rules=[
                    each["rule"]
                    for each in folder.summary["coverage"]
                    if each["rule"] in folder.findings["rule"]
                ],
                name=login_name(),
                longest={"name": LONGEST_NAME, "note": LONGEST_NOTE},
            )

    @app.get("/rows")
    def rows() -> dict[str, Any]:
        with turn:
            return current().queue.page(Filter.model_validate(request.args.to_dict()))

    @app.get("/rows/<int(max=1000000000000):row>")
    def detail(row: int) -> dict[str, Any]:
        with turn:
            run = current()
            told = row_detail(run.review, row)
            return told | {
                "charts": {each["index"]: len(run.charts.get(each["index"], [])) for each in told["findings"]}
            }

    @app.get("/charts/<int:rule>/<int:number>")
    def chart(rule: int, number: int) -> Response:
        with turn:
            charts = current().charts.get(rule, [])
        if number >= len(charts):
            abort(404)
        headers = {"Content-Security-Policy": _CHART_POLICY}
        return Response(charts[number], mimetype="image/svg+xml", headers=headers)

    @app.post("/decisions")
    def decide() -> dict[str, Any]:
        asked = _Decision.model_validate(request.get_json())
        with turn:
            run = current()
            chosen = run.queue.matching(asked.rows)["row"] if isinstance(asked.rows, Filter) else asked.rows
            signed: dict[str, Any] = {"by": asked.by, "note": asked.note, "seen": asked.seen}
            if asked.decision == "undo":
                done = run.review.undo(chosen, **signed)
            else:
                done = run.review.decide(asked.decision, chosen, values=asked.values, **signed)
            return {
                "message": str(done),
                "rows": done.rows,
                "has_notes": bool(done.notes),
                "version": done.version,
            }

    @app.post("/release")
    def release() -> dict[str, Any]:
        with turn:
            return {"message": str(current().review.release())}

    return app


def _was_sent(name: str, secret: str) -> bool:
    return hmac.compare_digest(request.args.get(name, "").encode(), secret.encode())


def _guard(app: Flask, token: str, tickets: list[str]) -> None:
    # Any port, so that an SSH tunnel works; no other name, since a site can point its own at this machine.
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]

    @app.before_request
    def admit() -> BaseResponse | None:
        own = f"http://{request.host}"
        is_visit = request.path == "/" and request.headers.get("Sec-Fetch-Mode") == "navigate"
        is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if request.headers.get("Origin", own) != own or (is_foreign and not is_visit):
            abort(403, "Requests from other sites are refused.")
        if any(_was_sent("ticket", ticket) for ticket in tickets):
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

    def refusal(text: str, status: int) -> Response:
        return Response(text, status, mimetype="text/plain")

    @app.errorhandler(OutlierChecksError)
    def ours(error: OutlierChecksError) -> Response:
        status = (
            410 if isinstance(error, RunReplaced) else 409 if isinstance(error, DecisionConflict) else 400
        )
        return refusal(str(error), status)

    @app.errorhandler(ValidationError)
    def malformed(error: ValidationError) -> Response:
        first = error.errors()[0]
        return refusal(f"{'.'.join(map(str, first['loc'])) or 'The request'}: {first['msg']}.", 400)

    @app.errorhandler(HTTPException)
    def plain(error: HTTPException) -> Response:
        return refusal(error.description or error.name, error.code or 500)
