import re

import pytest

from outlier_checks.cli import app
from tests.review.helpers import cli


@pytest.mark.parametrize("name", [each.callback.__name__ for each in app.registered_commands])
def test_help_shows_no_python_types(name):
    assert not re.search(r"<(str|path|int|list)|\{|None", cli(name, "--help"))


def test_usage_names_the_arguments():
    assert "check [OPTIONS] RULES DATA...\n" in cli("check", "--help")
    assert "export [OPTIONS] [RULES]\n" in cli("export", "--help")
