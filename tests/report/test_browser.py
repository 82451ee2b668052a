import re
import shlex
import shutil

import numpy as np
import polars as pl
import pypdf
import pytest

import outlier_checks as oc
from outlier_checks.report import render_history
from tests.report.helpers import measurements, nights, report_of, tills
from tests.support import OPEN_GATE, require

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
    return page.locator(SHOWN).evaluate_all("rows => rows.map((row) => Number(row.dataset.row))")


def checked(browser, folder, rules, data, history=None, viewport=(1280, 720), **settings):
    """The report of a run, open in the browser."""
    checks = oc.load({"rules": rules, **settings})
    checks.run(data, None if history is None else checks.fit(history)).write(folder / "the run")
    size = dict(zip(("width", "height"), viewport, strict=True))
    return opened(browser, (folder / "the run" / "report.html").as_uri(), viewport=size)


def on_first_screen(page, selector):
    box = page.locator(selector).bounding_box()
    return box["y"] + box["height"] <= page.viewport_size["height"]


def commands(page):
    return [shlex.split(text) for text in page.locator("#next code").all_inner_texts()]


def keys_found(page, query):
    page.fill("#search", query)
    return page.locator("#flagged tbody .key").all_text_contents()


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


@pytest.mark.parametrize("viewport", [(1280, 720), (375, 740)])
def test_the_first_screen_says_what_waits_and_gives_the_command(browser, tmp_path, viewport):
    rules = {"x": {"method": "mad", "threshold": 8}}
    page = checked(browser, tmp_path, rules, measurements(), viewport=viewport, ledger=tmp_path / "ledger.db")
    assert "Rule x flagged 1 row" in page.inner_text(".verdict")
    assert "1 row waits for review" in page.inner_text("#next") and on_first_screen(page, "#next")
    assert commands(page) == [["outlier-checks", "review", str(tmp_path / "the run")]]
    assert page.inner_text("#rule-0 p") == (
        "Flags a row when x is far above or below what is usual for the rows in this batch. "
        "Such rows are quarantined."
    )


def test_the_first_screen_says_when_there_is_nothing_to_do(browser, tmp_path):
    page = checked(browser, tmp_path, {"y": "iqr"}, measurements())
    assert page.inner_text("#next p") == "Nothing. The clean data is ready to load."


@pytest.mark.parametrize(("action", "heading"), [("fail", "Failed"), ("quarantine", "Passed")])
def test_the_first_screen_names_the_store_and_the_factor(browser, tmp_path, action, heading):
    amount = pl.col("amount")
    batch = tills(1).with_columns(pl.when(shop=3).then(amount * 100).otherwise(amount))
    settings = {"ledger": tmp_path / "ledger.db", "batches": {"checks": {"segment": action}}, "key": "id"}
    page = checked(browser, tmp_path, {"amount": {"by": "shop"}}, batch, tills(0), **settings)
    assert page.inner_text(".verdict h2") == f"{heading}, with 1 incident"
    assert re.search("shop=3.* about 100 times", page.inner_text("#incidents"))
    assert page.inner_text(".verdict").count("about 100 times") == 1 and on_first_screen(page, "#next")
    assert ["outlier-checks", "accept", str(tmp_path / "the run")] in commands(page)
    assert len(shown(page)) == (batch["shop"] == 3).sum()


def test_any_flagged_key_is_found_as_the_file_writes_it_and_exact_matches_come_first(browser, tmp_path):
    hours = np.datetime64("2013-01-01T00:00:00") + np.arange(6000) * np.timedelta64(1, "h")
    data = pl.DataFrame({"at": [f"{hour}Z" for hour in hours], "x": 20_000 - np.arange(6000)})
    data.write_csv(tmp_path / "data.csv")
    rules = {"x": {"method": "range", "max": 100}}
    page = checked(browser, tmp_path, rules, tmp_path / "data.csv", key="at", **OPEN_GATE)
    assert len(shown(page)) == 1000 and "The search finds all of them" in page.inner_text("#rows")
    assert keys_found(page, "2013-07-10T22:00:00Z") == ["2013-07-10 22:00:00"]
    assert "x: x 15,418 is above 100" in page.inner_text("#flagged tbody")
    assert keys_found(page, "2013-07-10T00:00:00Z")[0] == "2013-07-10"
    assert len(keys_found(page, "2013-07-10")) == 24
    for value in ("15000", "15,000", "15000.00"):
        page.fill("#search", value)
        assert shown(page) == [5000]

    data = pl.DataFrame({"shop": 1, "id": np.arange(6000)[::-1], "x": 20_000 - np.arange(6000)})
    page = checked(browser, tmp_path, rules, data, key=["shop", "id"], **OPEN_GATE)
    assert [keys_found(page, query)[0] for query in ("1,500", "1, 500", "500", "59")] == [
        *["1, 500"] * 3,
        "1, 59",
    ]


def test_past_5_mb_keys_come_before_reasons_and_the_page_names_explain(browser, tmp_path):
    keys = pl.format("{}-" + MARKUP * 2, pl.int_range(40_000))
    data = pl.select(id=keys, x=50_000 - pl.int_range(40_000))
    page = checked(browser, tmp_path, {"x": {"method": "range", "max": 0}}, data, key="id", **OPEN_GATE)
    assert 4_900_000 < (tmp_path / "the run" / "report.html").stat().st_size < 5_000_000
    last = int(re.search(r"finds the worst ([\d,]+)", page.inner_text("#rows"))[1].replace(",", "")) - 1
    assert last > 30_000 and keys_found(page, data["id"][last])[0] == data["id"][last]
    assert page.locator("img").count() == 0
    assert keys_found(page, data["id"][39_999]) == []
    assert re.search("outlier-checks explain .*the run' --key", page.inner_text("#matches"))


def test_a_time_axis_names_the_period_of_the_data(browser, tmp_path):
    data = measurements(744).with_columns(pl.col("at").dt.offset_by("-58mo"))
    page = checked(browser, tmp_path, {"x": "iqr"}, data, key="at")
    assert "at (Mar 2019)" in page.locator("[data-kind=time] text").all_text_contents()


def test_a_chart_counts_the_rows_that_are_off_its_scale(browser, tmp_path):
    batch = tills(1).with_columns(pl.col("amount") * np.where(np.arange(900) % 3, 1, 100))
    page = checked(browser, tmp_path, {"amount": {"method": "iqr", "threshold": 9}}, batch, tills(0))
    for chart in page.locator("#rule-0 svg").all():
        assert "Off the scale: 300 rows up to" in chart.text_content()
    assert "300" in page.locator("[data-kind=histogram] text").all_text_contents()


def test_only_the_repair_that_is_in_the_clean_data_shows(browser, tmp_path):
    limits = {"column": "x", "method": "range", "max": 80}
    rules = {"blanked": limits | {"action": "blank"}, "clipped": limits | {"action": "clip"}}
    page = checked(browser, tmp_path, rules, measurements())
    assert pl.read_parquet(tmp_path / "the run" / "clean.parquet")["x"][7] is None
    assert page.locator("#flagged li .repaired").all_inner_texts() == ["now blank"]

    page = checked(
        browser, tmp_path, rules | {"y": {"method": "range", "max": 120, "action": "fail"}}, measurements()
    )
    assert page.locator(".tiles dt").all_inner_texts() == ["Rows in", "Not written", "Quarantined", "Dropped"]
    assert "not written" in page.inner_text("[data-row='7']") and not page.locator(".repaired").count()


def test_a_file_is_named_with_its_partition_folder(browser, tmp_path):
    for month in (1, 2):
        (tmp_path / "in" / f"month={month}").mkdir(parents=True)
        measurements().write_csv(tmp_path / "in" / f"month={month}" / "part-0.csv")
    page = checked(browser, tmp_path, {"x": "iqr"}, tmp_path / "in")
    assert page.locator("td.place").all_inner_texts() == ["month=1/part-0.csv:9", "month=2/part-0.csv:9"]
    assert page.inner_text("h1") == "month=1/part-0.csv and 1 more file"


def test_print_repeats_headers_and_shows_folded_tables_and_the_filter(browser, tmp_path):
    rules = {"x": {"method": "percentile", "lower": "20%", "by": "hour", "min_rows": 5}}
    page = checked(browser, tmp_path, rules, measurements(), **OPEN_GATE)
    page.fill("#search", "below")
    page.select_option("#rule-filter", label="x")
    page.pdf(path=tmp_path / "report.pdf")
    sheets = [
        " ".join(each.extract_text().split()) for each in pypdf.PdfReader(tmp_path / "report.pdf").pages
    ]
    with_rows = [text for text in sheets if "quarantined x" in text]
    assert len(with_rows) > 1 and all("Severity Row Outcome Reasons" in text for text in with_rows)
    assert "Group Bounds Flagged" in " ".join(sheets) and "match search “below” and rule x" in " ".join(
        sheets
    )
    assert not page.is_visible(".bounds")


@pytest.mark.parametrize("width", [360, 1280])
def test_the_history_page_fits_and_links_to_the_reports(browser, tmp_path, width):
    (tmp_path / "history.html").write_text(render_history(nights(30), MARKUP, [MARKUP]), encoding="utf-8")
    (tmp_path / "29.html").write_text("<h1>The last report</h1>")
    page = opened(browser, (tmp_path / "history.html").as_uri(), viewport={"width": width, "height": 720})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.inner_text("h1") == MARKUP and page.locator("img").count() == 0
    assert page.locator("#batches .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    page.locator("#batches a").first.click()
    assert page.inner_text("h1") == "The last report"
