"""The review page in a real browser. Each reviewer has a browser context of their own."""

import shutil
import threading
from contextlib import ExitStack

import numpy as np
import polars as pl
import pytest
from werkzeug.serving import make_server

import outlier_checks as oc
from outlier_checks.review import open_run, open_runs
from outlier_checks.review.web.app import create_app
from tests.review.helpers import AMOUNT, FIXED, Project, edited, night, orders, serving
from tests.support import require

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=20_000)

MARKUP = "<img src=x onerror=alert(1)>"
HIGH_IDS = {"id": {"method": "range", "max": 1119}}  # flags the last 80 orders, the last one worst


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    require(path, "needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def serve():
    """Serves a folder from this process, and returns the address."""
    with ExitStack() as stack:

        def start(folder):
            server = make_server("127.0.0.1", 0, create_app(open_runs(folder), "secret"), threaded=True)
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.port}/?token=secret"

        yield start


@pytest.fixture
def visit(browser):
    """Fails the test on any script error, alert, blocked resource, or request to another place."""
    problems = []
    with ExitStack() as stack:

        def open_page(address, name="Ann", view="Rows", width=1280, context=None):
            context = context or stack.enter_context(
                browser.new_context(viewport={"width": width, "height": 720})
            )
            page, origin = context.new_page(), address.partition("/?")[0]
            page.on("pageerror", problems.append)
            page.on("dialog", problems.append)
            page.on(
                "console", lambda said: "Content Security Policy" in said.text and problems.append(said.text)
            )
            page.on("request", lambda asked: asked.url.startswith(origin) or problems.append(asked.url))
            page.goto(address)
            expect(page.locator("#who")).to_be_visible()
            if name:
                page.fill("#first-name", name)
                page.keyboard.press("Enter")
                expect(page.locator("#name")).to_have_value(name)
                page.click(f"#views >> text={view}")
                page.wait_for_selector("#detail h2" if view == "Rows" else ".card", state="attached")
            return page

        yield open_page
        assert not problems


def expect_row(page, name):
    expect(page.locator("#detail h2")).to_have_text(name)


def expect_count(page, status, number):
    expect(page.locator(f"#count-{status}")).to_have_text(str(number))


def decided(folder, *columns):
    return open_run(folder).decisions.select("row", "decision", *columns).rows()


def sales(number, in_cents=None):
    """300 sales of each of shops 1 to 19. The shop `in_cents` sends its amounts times 100."""
    shop = np.repeat(np.arange(1, 20), 300)
    amount = np.random.default_rng(number).uniform(20, 60, len(shop)).round(2)
    return pl.DataFrame(
        {
            "id": np.arange(len(shop)) + 10_000 * number,
            "shop": shop,
            "amount": np.where(shop == in_cents, (amount * 100).round(), amount),
        }
    )


class Shops(Project):
    def __init__(self, folder, segment="quarantine"):
        rules = {"amount": {"method": "iqr", "by": "shop"}}
        super().__init__(folder, rules, key="id", batches={"checks": {"segment": segment}})
        self.runs, self.baseline = folder / "runs", oc.load(self.rules).fit(sales(0))

    def night(self, name, data):
        result = self.check(self.csv(data, f"{name}.csv"), self.baseline)
        result.write(self.runs / name, report=False)
        return result


def test_approve_correct_reject_and_release_with_the_real_command(visit, tmp_path):
    project = Project(tmp_path, key="id")
    project.review(path := project.csv(orders()), report=True)
    with serving(project.run) as address:
        page = visit(address)
        expect_row(page, "id 1005")
        page.wait_for_function("() => document.querySelector('.charts img').naturalWidth > 0")
        page.fill("#note", "a real order")
        page.dblclick("#approve")
        expect_row(page, "id 1040")
        expect(page.locator("#message")).to_have_text("Approved id 1005.")
        page.fill(".cells [name=amount]", "twelve")
        page.click("#correct")
        expect(page.locator("#message")).to_contain_text("not a number")
        page.fill(".cells [name=amount]", "112.25")
        page.click("#correct")
        expect_row(page, "id 1017")
        page.click("#reject")
        expect(page.locator("#empty")).to_contain_text("All these rows are decided")
        page.click(".run >> text=Release")
        expect(page.locator("#message")).to_contain_text("Released 2 rows")

    fixed = edited(orders(), 40, amount=112.25)
    assert pl.read_csv(project.run / "released.csv").equals(fixed[[5, 40]])
    assert decided(project.run, "by", "note")[0] == (5, "approved", "Ann", "a real order")
    project.review(path)
    assert pl.read_csv(project.run / "clean.csv").equals(fixed.filter(pl.col("id") != 1017))


def test_two_clicks_settle_the_300_rows_of_one_shop(serve, visit, tmp_path):
    shops = Shops(tmp_path)
    shops.night("mon", edited(sales(1), 400, amount=110.0))
    shops.night("tue", sales(2, in_cents=1))
    page = visit(serve(shops.runs), view="Groups")
    expect(page.locator(".group h2")).to_have_text(
        ["300 rows of shop 1, about ×100 ›", "1 row, amount too high ›"]
    )
    page.click(".group >> text=Apply suggested values")
    expect(page.locator("#preview tbody tr")).to_have_count(100)
    _, before, after = page.locator("#preview tbody tr").first.locator("td").all_inner_texts()
    assert float(before.split()[1].replace(",", "")) == pytest.approx(100 * float(after))
    assert not decided(shops.runs / "tue")
    page.click("#preview-yes")
    expect_count(page, "corrected", 300)
    assert pl.read_csv(open_run(shops.runs / "tue").release().path).equals(sales(2).filter(shop=1))


def test_rows_can_be_left_out_of_a_group(serve, visit, tmp_path):
    shops = Shops(tmp_path)
    shops.night("tue", sales(2, in_cents=1))
    page = visit(serve(shops.runs), view="Groups")
    page.click(".group >> text=Blank the cell")
    page.click("#preview-choose")
    expect(page.locator("#selected")).to_have_text("300 selected")
    page.fill("#search", "id=20007")
    expect(page.locator(".row")).to_have_count(1)
    page.click(".row input")
    page.click("#blank")
    page.click("text=Confirm for 299 rows")
    expect(page.locator("#message")).to_contain_text("Corrected 299 rows")
    released = pl.read_csv(open_run(shops.runs / "tue").release().path)
    assert released["amount"].null_count() == len(released) == 299 and 20007 not in released["id"]


def test_allowing_a_group_of_several_nights_passes_it_from_then_on(serve, visit, tmp_path):
    shops = Shops(tmp_path)
    for number in (1, 2, 3):
        shops.night(f"night {number}", edited(sales(number), 700, amount=130.5))
    page = visit(serve(shops.runs), view="Groups")
    page.click(".group >> text=Allow from now on")
    page.fill("#allowance [name=where]", "shop ==== ")
    page.click("#preview-yes")
    expect(page.locator("#preview-error")).to_contain_text("SQL")
    page.keyboard.press("Escape")
    page.click(".group >> text=Allow from now on")
    expect(page.locator("#allowance [name=max]")).to_have_value("130.5")
    page.click("#preview-yes")
    expect_count(page, "open", 0)
    later = edited(edited(sales(4), [5, 700], amount=130.5), 701, amount=150.0)
    assert shops.held(later, shops.baseline) == [5, 701]  # another shop, and a higher value
    page.click("#toast-undo")
    expect_count(page, "open", 3)
    assert shops.held(later, shops.baseline) == [5, 700, 701]


def test_a_filter_on_shop_1_leaves_shops_11_to_19_alone(serve, visit, tmp_path):
    shops = Shops(tmp_path)
    shops.night("mon", edited(sales(1), list(range(0, 5700, 100)), amount=500.0))
    page = visit(serve(shops.runs))
    page.keyboard.type("/shop=1\nx")
    page.click("text=Select all 3")
    page.click("#reject")
    page.click("text=Confirm for 3 rows")
    expect_count(page, "rejected", 3)
    assert decided(shops.runs / "mon") == [(0, "rejected"), (100, "rejected"), (200, "rejected")]


def test_the_page_stays_on_a_row_that_someone_else_decided_first(serve, visit, tmp_path):
    project = Project(tmp_path, key="id")
    project.review(orders())
    address = serve(project.run)
    ann, bo = visit(address), visit(address, "Bo")
    bo.fill("#note", "a typo")
    ann.click("#approve")
    expect_row(ann, "id 1040")
    bo.locator("#note").blur()
    bo.keyboard.press("r")
    expect(bo.locator("#contested")).to_contain_text("id 1005 has just changed: approved by Ann")
    expect_row(bo, "id 1005")
    assert decided(project.run) == [(5, "approved")]
    bo.keyboard.press("r")
    expect_row(bo, "id 1040")
    assert decided(project.run, "by", "note") == [(5, "rejected", "Bo", "a typo")]


def test_contested_rows_are_listed_first_and_undo_brings_their_decisions_back(serve, visit, tmp_path):
    project = Project(tmp_path, HIGH_IDS, key="id", max_removed=100)
    project.review(orders())
    address = serve(project.run)
    ann, bo = visit(address), visit(address, "Bo")
    ann.click("#select-page")
    expect(ann.locator("#selected")).to_have_text("50 selected")
    bo.keyboard.type("rr")
    expect_count(ann, "rejected", 2)  # with no action of her own
    ann.click("#next")
    ann.click("#approve")
    expect(ann.locator("#contested-rows li")).to_have_text(
        ["id 1199: rejected by Bo", "id 1198: rejected by Bo"]
    )
    expect(ann.locator("#preview-yes")).to_have_text("Confirm for 48 rows")

    bo.keyboard.press("r")  # while she reads the preview
    expect_count(bo, "rejected", 3)
    ann.click("#preview-yes")
    expect(ann.locator("#contested-rows li")).to_have_count(3)
    ann.click("#overrule")
    ann.click("text=Confirm for 50 rows")
    expect_count(ann, "approved", 50)
    ann.click("#toast-undo")
    expect_count(ann, "approved", 0)
    assert decided(project.run, "by") == [(row, "rejected", "Bo") for row in (197, 198, 199)]


def test_a_note_belongs_to_its_row_and_can_be_added_to_a_decided_one(serve, visit, tmp_path):
    project = Project(tmp_path, key="id")
    project.review(orders())
    page = visit(serve(project.run))
    page.keyboard.type("nask the shop\njja")
    expect_count(page, "approved", 1)
    assert decided(project.run, "note") == [(17, "approved", None)]
    page.click("#unsaved >> text=id 1005")
    expect(page.locator("#note")).to_have_value("ask the shop")
    page.click("#reject")
    expect_count(page, "rejected", 1)
    assert decided(project.run, "note")[0] == (5, "rejected", "ask the shop")

    page.click("#tab-approved")
    expect_row(page, "id 1017")
    page.keyboard.type("na refund\n")
    expect(page.locator("#history")).to_contain_text("a refund")
    assert "a refund" in open_run(project.run).explain(17)
    expect_count(page, "approved", 1)


def test_no_key_is_lost_while_the_server_answers(serve, visit, tmp_path):
    project = Project(tmp_path, key="id")
    project.review(project.csv(orders()))
    page, waiting = visit(serve(project.run)), []
    page.route("**/decisions?*", lambda route: waiting.append(route), times=1)
    page.keyboard.type("rc512349")
    for key in ("Backspace", "Enter", "a"):
        page.keyboard.press(key)
    waiting[0].continue_()
    expect_count(page, "open", 0)
    assert pl.read_csv(open_run(project.run).release().path)["amount"].to_list() == [-500.25, 51234]


def test_an_unsaved_edit_stays_with_its_row(serve, visit, tmp_path):
    project = Project(tmp_path, key="id")
    project.review(orders())
    page = visit(serve(project.run))
    page.keyboard.type("c95.5")
    page.click(".row >> text=id 1017")
    expect(page.locator("#unsaved")).to_contain_text("id 1005(amount = 95.5)")
    page.keyboard.type("kka")
    expect(page.locator("#question")).to_contain_text("id 1005 has unsaved edits")
    page.keyboard.press("Escape")
    page.click("text=Save correction")
    expect(page.locator("#message")).to_have_text("Corrected id 1005: amount = 95.5.")


def test_a_correction_starts_from_the_suggested_value(serve, visit, tmp_path):
    shops = Shops(tmp_path)
    shops.night("tue", sales(2, in_cents=1))
    page = visit(serve(shops.runs))
    page.keyboard.type("c\n")
    expect_count(page, "corrected", 1)
    released = pl.read_csv(open_run(shops.runs / "tue").release().path)
    assert released.equals(sales(2).filter(id=released["id"].item()))


@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
def test_long_cells_show_whole_and_keep_their_line_breaks(serve, visit, tmp_path, line_break):
    address, story = line_break.join(["12 High Street", "Leeds"]), "word " * 600 + "end"
    project = Project(tmp_path, key="id")
    project.review(project.csv(orders().with_columns(address=pl.lit(address), story=pl.lit(story))))
    page = visit(serve(project.run))
    expect(page.locator("[name=story]")).to_have_value(story)
    assert page.locator("textarea").evaluate_all(
        "all => all.every(each => each.scrollHeight <= each.clientHeight + 1)"
    )
    page.focus("[name=address]")
    page.keyboard.press("Control+End")
    page.keyboard.type("\nUK")
    page.keyboard.press("Control+Enter")
    expect_count(page, "corrected", 1)
    released = pl.read_csv(open_run(project.run).release().path)
    assert released.select("address", "story").row(0) == (f"{address}{line_break}UK", story)


def test_each_tab_has_its_own_name_and_a_restart_offers_the_last_one(serve, visit, tmp_path):
    project = Project(tmp_path, key="id")
    project.review(orders())
    ann = visit(address := serve(project.run))
    bo = visit(address, "Bo", context=ann.context)
    ann.reload()
    expect_row(ann, "id 1005")
    ann.keyboard.press("a")
    expect(bo.locator("#status")).to_have_text("approved by Ann")
    expect_row(bo, "id 1005")

    restarted = visit(serve(project.run), name=None, context=bo.context)
    expect(restarted.locator("#first-name")).to_have_value("Bo")
    restarted.click("text=Only look")
    restarted.click(".group >> text=Reject")
    restarted.click("#who >> text=Start")
    restarted.click("#preview-yes")
    expect_count(restarted, "rejected", 1)
    assert sorted(open_run(project.run).decisions["by"]) == ["Ann", "Bo"]


def test_a_failed_run_says_what_would_make_it_pass(serve, visit, tmp_path):
    project = Project(tmp_path, key="id", max_removed=1)
    project.review(orders()).decide("reject", [5, 17, 40])
    project.review(orders())
    page = visit(serve(project.run), view="Groups")
    expect(page.locator(".advice")).to_contain_text("Approve or correct 2 more rows")
    expect(page.locator(".advice")).to_contain_text("max_removed: 3")
    page.click("#tab-rejected")
    page.click(".group:has-text('too low') >> text=Approve")
    page.click("#preview-yes")
    expect(page.locator(".advice")).to_contain_text("Approve or correct 1 more row,")
    assert not project.check(orders()).passed
    open_run(project.run).decide("approve", 5)
    expect(page.locator(".advice")).to_contain_text("Run the check again, and it will pass")
    assert project.check(orders()).passed


def test_an_incident_is_shown_and_can_be_accepted(serve, visit, tmp_path):
    shops = Shops(tmp_path, segment="fail")
    shops.night("mon", sales(1))
    failed = shops.night("tue", sales(2, in_cents=1))
    page = visit(serve(shops.runs), view="Groups")
    expect(page.locator(".run .incidents")).to_contain_text(failed.verdict.incidents[0].reason)
    expect(page.locator(".advice")).to_contain_text("choose Accept")
    page.click(".run button:text-is('Accept')")
    page.click("#confirm-yes")
    expect(page.locator(".run")).to_contain_text("Accepted by Ann")
    expect(page.locator(".advice")).to_contain_text("it will pass")
    assert shops.night("tue", sales(2, in_cents=1)).passed


def test_a_stale_batch_is_not_called_clean_and_accepting_it_is_not_advised(serve, visit, tmp_path):
    project = Project(tmp_path, FIXED, key="id", batches={"time": "day"})
    oc.load(project.rules).run(night(1), as_of="2024-01-03").write(project.run)
    page = visit(serve(project.run), view="Groups")
    expect(page.locator(".run .facts")).to_have_text("38 not written · 2 quarantined · 0 dropped")
    expect(page.locator(".advice")).to_contain_text("may load its rows twice")
    report = (project.run / "report.html").read_text()
    assert "loaded twice" in report and "outlier-checks accept" not in report


def test_decisions_stay_in_sight_after_a_rerun_and_on_the_next_night(serve, visit, tmp_path):
    shops = Shops(tmp_path)
    shops.night("mon", monday := edited(sales(1), [3, 4], amount=500.0))
    open_run(shops.runs / "mon").decide("approve", 3)
    shops.night("mon", monday)
    page = visit(serve(shops.runs), view="Groups")
    expect_count(page, "approved", 1)
    shops.night("tue", edited(sales(2), 9, amount=500.0))
    expect_count(page, "open", 2)
    expect_count(page, "approved", 1)
    alone = visit(serve(shops.runs / "tue"), view="Groups")
    expect(alone.locator("#earlier")).to_contain_text("1 decision on rows of other runs")


def test_a_rerun_under_the_page_takes_no_decision_meant_for_the_old_run(serve, visit, tmp_path):
    project = Project(tmp_path, key="id")
    project.review(orders())
    page = visit(serve(project.run))
    new = project.review(orders().reverse())
    page.keyboard.type("aa")
    expect(page.locator("#message")).to_contain_text("The run of id 1005 was replaced")
    assert new.decisions.is_empty()


def test_numbers_are_written_as_the_file_writes_them(serve, visit, tmp_path):
    project = Project(tmp_path, {"pm2.5": {"method": "range", "max": 91.574}}, key="id")
    cells = ["58,20"] * 30 + ["5.820,00"]
    project.review(project.csv(pl.DataFrame({"id": range(31), "pm2.5": cells}), separator=";"))
    page = visit(serve(project.run))
    expect(page.locator("[name='pm2.5']")).to_have_value("5.820,00")
    for reason in (".row .reason", ".finding .reason"):
        expect(page.locator(reason)).to_contain_text("pm2.5 5.820 is above 91,57")
    expect(page.locator(".gauge")).to_have_text("pm2.5 5.82091,574")
    page.click("#tab-all")
    page.keyboard.type("c58,25\n")
    expect(page.locator("#message")).to_contain_text("pm2.5 = 58,25")
    expect(page.locator("#history")).to_contain_text("pm2.5 = 58,25")


def test_shortcuts_work_with_caps_lock_and_other_layouts(serve, visit, tmp_path):
    project = Project(tmp_path, key="id")
    project.review(orders())
    page = visit(serve(project.run))
    # Caps Lock; Russian; and Dvorak, whose R is on the key that QWERTY calls O.
    for key, code in [("A", "KeyA"), ("ф", "KeyA"), ("r", "KeyO")]:
        page.dispatch_event("body", "keydown", {"key": key, "code": code})
    expect_count(page, "open", 0)
    assert decided(project.run) == [(5, "approved"), (17, "rejected"), (40, "approved")]


def test_back_on_a_phone_returns_to_the_list_and_then_to_the_groups(serve, visit, tmp_path):
    project = Project(tmp_path, key="id")
    project.review(orders())
    page = visit(serve(project.run), view="Groups", width=375)
    page.click(".group h2 button")
    page.click(".row button")
    expect(page.locator("#approve")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("#detail")).to_be_hidden()
    expect(page.locator(".row").first).to_be_in_viewport()
    page.go_back()
    expect(page.locator(".group").first).to_be_in_viewport()


def test_markup_stays_text_on_a_phone(serve, visit, tmp_path):
    data = orders().select(
        pl.lit(MARKUP).alias("group"), pl.col("amount").alias(MARKUP), key=MARKUP + pl.col("id").cast(str)
    )
    project = Project(tmp_path, {MARKUP: AMOUNT["amount"] | {"by": "group"}}, key="key")
    project.review(data).decide("approve", 5, by=MARKUP, note=MARKUP)
    page = visit(serve(project.run), view="Groups", width=375)
    page.click(".group >> text=Reject")
    for part in ("#preview-title", "#preview tbody"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    page.keyboard.press("Escape")
    page.click("#views >> text=Rows")
    page.click("#tab-approved")
    expect(page.locator(".row .badge")).to_have_text(f"approved by {MARKUP}")
    page.click(".row button")
    for part in ("h2", ".history", ".finding h3", ".reason", ".gauge", ".judged span"):
        expect(page.locator(f"#detail {part}").first).to_contain_text(MARKUP)
    expect(page.locator("#undo")).to_be_in_viewport()
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_rows_that_share_a_key_are_told_apart_in_the_list(serve, visit, tmp_path):
    project = Project(tmp_path, key="id")
    project.review(edited(orders(), 40, id=1005))
    expect(visit(serve(project.run)).locator(".row small")).to_have_text(["row 5", "row 40", ""])
