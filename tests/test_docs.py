"""The examples in the README and docs/ run, and their links lead somewhere."""

import re
import shutil
import subprocess
import sys

import pytest

import outlier_checks as oc
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
README_TABLES = """
import runpy
example = runpy.run_path("examples/weather.py")
weather, day = example["weather"], example["day"]
history, tonight = weather[day < "2013-02"], weather[day == "2013-02-01"]
"""


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


def run_script(path, folder):
    for name in ("configs", "examples"):
        shutil.copytree(ROOT / name, folder / name)
    done = subprocess.run([sys.executable, path], cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_commands(commands, folder):
    installed = f'outlier-checks() {{ "{sys.executable}" -m outlier_checks "$@"; }}'
    done = subprocess.run(
        ["bash", "-ec", f"{installed}\n{commands}"], cwd=folder, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pages_with("yaml")
def test_rules_load(page, tmp_path):
    for block in blocks(page, "yaml"):
        fragment = "" if re.search("^rules:", block, re.MULTILINE) else "rules: {x: auto}\n"
        (tmp_path / "rules.yaml").write_text(block + fragment, encoding="utf-8")
        assert oc.load(tmp_path / "rules.yaml").rules


@pages_with("python")
def test_python_runs(page, tmp_path):
    given = [README_TABLES] * (page.name == "README.md")
    (tmp_path / "page.py").write_text("\n".join(given + blocks(page, "python")), encoding="utf-8")
    run_script("page.py", tmp_path)


def test_the_quick_start_prints_what_the_readme_shows(tmp_path):
    printed = run_script("examples/weather.py", tmp_path)
    assert blocks(ROOT / "README.md", "text")[0] in printed
    assert blocks(ROOT / "README.md", "yaml")[0] in (ROOT / "configs/quickstart.yaml").read_text()
    assert (tmp_path / "runs/weather/report.html").exists()


def test_the_tutorial_runs_and_prints_what_it_shows(tmp_path):
    page = ROOT / "docs/tutorial.md"
    subprocess.run([sys.executable, "-c", blocks(page, "python")[0]], cwd=tmp_path, check=True)
    (tmp_path / "weather.yaml").write_text(blocks(page, "yaml")[0])
    printed = run_commands("".join(blocks(page, "sh")), tmp_path)
    assert [text for text in blocks(page, "text") if text.strip() not in printed] == []
    assert ",10.48" in (tmp_path / "week-07.csv").read_text()


def test_the_readme_links_every_page():
    linked = {ROOT / target for target in re.findall(r"\]\((docs/[^)#]*)", PAGES[0].read_text("utf-8"))}
    assert set(PAGES[1:]) <= linked


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
