"""Who may use the review page: only requests with its token, from its own origin, to a loopback name."""

import hmac

from flask import Flask, Response, abort, redirect, request, url_for
from werkzeug.wrappers import Response as BaseResponse

# With any port, so that an SSH tunnel works. No other name, since a site can point its own at this machine.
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


def add_guards(app: Flask, token: str, ticket: str | None) -> None:
    """A `ticket` can be exchanged for the token, once."""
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
