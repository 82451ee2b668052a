import shutil

import polars as pl
import pytest

from tests.report.helpers import measurements, report_of
from tests.support import require

MARKUP = "</svg></script><img src=x onerror=alert(1)>"
SHOWN = "#flagged tbody tr:visible"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    require(chromium := shutil.which("chromium"), "needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("report"), measurements()
    data[100, "x"], data[20, "y"], data[7, "y"] = 200, 900, 400
    data = data.with_columns(name=pl.format("till {}", pl.int_range(600))).rename({"y": "<i>y</i>"})
    data[20, "name"] = MARKUP
    rules = {"x": "iqr", "<u>rule</u>": {"column": "<i>y</i>", "method": "iqr", "by": "shop"}}
    data = data.with_columns(shop=pl.format("<s>{}</s>", "shop"))
    report_of(rules, data, folder, key="name", report={"title": MARKUP})
    return (folder / "run" / "report.html").as_uri()


def opened(browser, address, **options):
    page = browser.new_page(**options)
    page.goto(address)
    return page


def shown(page):
    return [int(row.get_attribute("data-row")) for row in page.locator(SHOWN).all()]


def test_the_table_filters_searches_and_sorts(browser, address):
    page = opened(browser, address)
    assert shown(page) == [20, 7, 100]
    page.select_option("#rule-filter", label="x")
    assert shown(page) == [7, 100]
    page.fill("#search", "TILL 100")
    assert shown(page) == [100] and "1 of 3" in page.inner_text("#matches")
    page.click("#rule-1 h3 a")
    assert shown(page) == [20, 7]
    page.select_option("#rule-filter", "")
    page.get_by_role("button", name="Row").press("Enter")
    assert shown(page) == [7, 20, 100]
    page.get_by_role("button", name="Row").click()
    assert shown(page) == [100, 20, 7]


def test_it_asks_for_nothing_and_markup_stays_text(browser, address):
    page, events = browser.new_page(), []
    page.on("request", lambda request: events.append(request.url))
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.goto(address, wait_until="networkidle")
    assert events == [address]
    assert page.locator("img, u, s, i:not(:empty)").count() == 0
    assert page.inner_text("h1") == MARKUP and MARKUP in page.inner_text("#flagged")
    assert {"<s>0</s>", "<i>y</i> by shop"} <= set(page.locator("#rule-1 svg text").all_text_contents())


def test_it_reads_without_javascript(browser, address):
    page = opened(browser, address, java_script_enabled=False)
    assert shown(page) == [20, 7, 100]
    assert page.locator("figure svg:visible").count() == 5 and not page.is_visible("#search")


@pytest.mark.parametrize(("width", "media"), [(360, "screen"), (1280, "screen"), (690, "print")])
def test_nothing_sticks_out(browser, address, width, media):
    page = opened(browser, address, viewport={"width": width, "height": 300})
    page.emulate_media(media=media)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    outside = """() => [...document.querySelectorAll("svg text")].filter((text) => {
        const own = text.getBoundingClientRect(), chart = text.ownerSVGElement.getBoundingClientRect();
        return own.left < chart.left - 1 || own.right > chart.right + 1 || own.bottom > chart.bottom + 1;
    }).map((text) => text.textContent)"""
    assert page.evaluate(outside) == []
    if media == "print":
        assert page.locator("#rows .scroll").evaluate("box => box.scrollHeight <= box.clientHeight")


def test_an_ordinary_rule_name_stays_on_one_line_of_the_overview(browser, tmp_path):
    rules = {
        "temperature_spike": {"column": "x", "method": "iqr", "action": "interpolate", "order": "at"},
        "y": "iqr",
    }
    report_of(rules, measurements(), tmp_path)
    page = opened(browser, (tmp_path / "run" / "report.html").as_uri())
    assert page.locator(".glance a").first.evaluate("link => link.getClientRects().length") == 1
