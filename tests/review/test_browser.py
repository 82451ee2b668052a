"""The page in a real browser, served by the real command."""

import shutil
from contextlib import contextmanager

import polars as pl
import pytest

from outlier_checks.review import open_run
from tests.review.helpers import AMOUNT, Project, edited, orders, serving
from tests.support import require

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    require(path, "needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@contextmanager
def visiting(browser, folder, width=1280):
    """Fails on any script error, dialog, blocked resource, or request to another place."""
    with serving(folder) as address, browser.new_page(viewport={"width": width, "height": 800}) as page:
        problems, origin = [], address.partition("/?")[0]
        assert origin.startswith("http://127.0.0.1:")
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and problems.append(said.text))
        page.on("request", lambda asked: asked.url.startswith(origin) or problems.append(asked.url))
        page.goto(address)
        yield page
        assert not problems


def test_approve_correct_reject_and_release_then_a_rerun_passes_them(browser, tmp_path):
    project = Project(tmp_path, key="id")
    project.review(path := project.csv(orders()), report=True)
    with visiting(browser, project.run) as page:
        expect(page.locator("#detail h2")).to_have_text("id 1005")
        page.wait_for_function("() => document.querySelector('.charts img').naturalWidth > 0")
        page.fill("#name", "Ann")
        page.fill("#note", "a real order")
        page.dblclick("#approve")
        expect(page.locator("#detail h2")).to_have_text("id 1040")
        expect(page.locator("#message")).to_have_text("Approved id 1005.")
        page.fill(".cells [name=amount]", "twelve")
        page.click("#correct")
        expect(page.locator("#message")).to_contain_text("not a number")
        page.fill(".cells [name=amount]", "112.25")
        page.click("#correct")
        expect(page.locator("#detail h2")).to_have_text("id 1017")
        page.click("#reject")
        expect(page.locator("#empty")).to_contain_text("All these rows are decided")
        page.click("#release")
        expect(page.locator("#message")).to_contain_text("Released 2 rows")

    fixed = edited(orders(), 40, amount=112.25)
    assert pl.read_csv(project.run / "released.csv").equals(fixed[[5, 40]])
    assert open_run(project.run).decisions.row(0)[:4] == (5, "approved", "Ann", "a real order")
    assert project.review(path).folder.summary["rows"] == {
        "input": 200,
        "clean": 199,
        "quarantined": 0,
        "dropped": 1,
    }
    assert pl.read_csv(project.run / "clean.csv").equals(fixed.filter(pl.col("id") != 1017))


def test_the_keyboard_bulk_decisions_and_a_rerun_under_the_page(browser, tmp_path):
    project, data = Project(tmp_path, {"id": {"method": "range", "max": 1119}}), orders()
    run = project.review(data)
    with visiting(browser, project.run) as page:
        expect(page.locator("#range")).to_have_text("1–50 of 80")
        page.keyboard.type("jaru")  # faster than the server answers
        expect(page.locator("#message")).to_contain_text("Undid the decision on row 197")
        page.keyboard.press("c")
        expect(page.locator(".cells [name=id]")).to_be_focused()
        page.keyboard.type("7\n")
        expect(page.locator("#count-corrected")).to_have_text("1")
        assert run.decisions.select("row", "decision").rows() == [(197, "corrected"), (198, "approved")]

        page.keyboard.press("x")
        page.click("#pick-all")
        page.keyboard.press("r")
        page.click("#confirm-yes")
        expect(page.locator("#count-rejected")).to_have_text("78")
        page.click("#toast-undo")
        expect(page.locator("#count-open")).to_have_text("78")

        new = project.review(data.reverse())
        page.keyboard.press("a")
        page.click("#reload")
        expect(page.locator("#detail h2")).to_have_text("Row 0")
        assert len(new.decisions) == 2


def test_markup_stays_text_on_a_phone(browser, tmp_path):
    data = orders().select(
        pl.lit(MARKUP).alias("group"), pl.col("amount").alias(MARKUP), key=MARKUP + pl.col("id").cast(str)
    )
    project = Project(tmp_path, {MARKUP: AMOUNT["amount"] | {"by": "group"}}, key="key")
    project.review(data).decide("approve", 5, by=MARKUP, note=MARKUP)
    with visiting(browser, project.run, width=375) as page:
        page.click(".tabs >> text=Approved")
        expect(page.locator("#rows .badge")).to_have_text(f"approved by {MARKUP}")
        page.click("#rows button")
        for part in ("h2", ".history", ".finding h3", ".reason", ".gauge", ".judged span"):
            expect(page.locator(f"#detail {part}")).to_contain_text(MARKUP)
        expect(page.locator("#undo")).to_be_in_viewport()
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_rows_that_share_a_key_are_told_apart_in_the_list(browser, tmp_path):
    project = Project(tmp_path, key="id")
    project.review(edited(orders(), 40, id=1005))
    with visiting(browser, project.run) as page:
        expect(page.locator("#rows small")).to_have_text(["row 5", "row 40"])
