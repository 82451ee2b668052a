"""Serves the review page on this machine only."""

import logging
import secrets
import threading
import webbrowser
from contextlib import suppress

import waitress

from outlier_checks.common.errors import ConfigError
from outlier_checks.review.runs import Runs
from outlier_checks.review.web.app import create_app

_LOOPBACK = "127.0.0.1"
_LARGEST_REQUEST = 64 << 20


class PageServer:
    """Binds its port when it is created, and answers requests once `run` is called."""

    def __init__(self, runs: Runs, port: int = 0) -> None:
        token, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # one browser fills its few threads
        try:
            self._server = waitress.create_server(
                create_app(runs, token, ticket),
                host=_LOOPBACK,
                port=port,
                max_request_body_size=_LARGEST_REQUEST,
            )
        except OSError as error:
            raise ConfigError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another --port, or leave it out."
            ) from error
        page = f"http://{_LOOPBACK}:{self._server.effective_port}/"
        self.url = f"{page}?token={token}"
        self._launch_url = f"{page}?ticket={ticket}"  # other users can read a browser's command line

    def run(self, browser: bool = False) -> None:
        """Serves until Ctrl-C. With `browser`, also opens the page in the default browser."""
        if browser:
            threading.Thread(target=_open_window, args=[self._launch_url], daemon=True).start()
        self._server.run()


def _open_window(url: str) -> None:
    """Skips a text browser, which would take over the terminal and cannot run the page."""
    with suppress(webbrowser.Error):
        browser = webbrowser.get()
        if browser.basename not in ("lynx", "links", "elinks", "w3m", "www-browser"):
            browser.open(url)
