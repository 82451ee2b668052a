import io
import sys

import pytest

from outlier_checks.cli import terminal


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown_on(stream, monkeypatch, **delays):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.showing_progress(**delays) as progress:
        progress("reading", 0.5)
        progress("checking", 0.25)
    return stream.getvalue()


@pytest.mark.parametrize("stream", [io.StringIO, Terminal])
def test_short_work_shows_nothing(stream, monkeypatch):
    assert shown_on(stream(), monkeypatch) == ""


def test_long_work_logs_plain_lines(monkeypatch):
    assert shown_on(io.StringIO(), monkeypatch, log_every=0) == "reading: 50%\nchecking: 25%\n"


def test_long_work_draws_a_bar_on_a_terminal(monkeypatch):
    shown = shown_on(Terminal(), monkeypatch, bar_after=0)
    assert all(part in shown for part in ("\x1b[", "checking", "25%"))
