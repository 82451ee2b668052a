"""The review page's routes, guards, filters and groups, without a browser."""

import shutil

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.review import open_run, open_runs
from outlier_checks.review.web.app import create_app
from outlier_checks.review.web.number_style import NumberStyle
from tests.review.helpers import AMOUNT, Project, edited, orders
from tests.support import OPEN_GATE, ROOT


class Page:
    def __init__(self, folder, ledger=None):
        runs = open_runs(folder, ledger)
        self.client, self.run_id = create_app(runs, "secret").test_client(), list(runs.summaries)[-1]

    def get(self, path, headers=None, **query):
        return self.client.get(path, query_string={"token": "secret"} | query, headers=headers)

    def post(self, path, headers=None, **body):
        return self.client.post(
            path, query_string={"token": "secret"}, json={"by": "ann"} | body, headers=headers
        )

    def decide(self, action, rows, headers=None, **more):
        """On rows that had no decision when the page was loaded."""
        return self.post(
            "/decisions", headers, action=action, refs=[(self.run_id, row, 0) for row in rows], **more
        )

    def detail(self, row):
        return self.get(f"/runs/{self.run_id}/rows/{row}")

    def rows(self, **query):
        return [item["ref"][1] for item in self.get("/rows", **query).json["items"]]

    def groups(self, **query):
        return {item["title"]: item["id"] for item in self.get("/groups", **query).json["items"]}


@pytest.fixture
def project(tmp_path):
    return Project(
        tmp_path, AMOUNT | {"quantity": {"method": "range", "max": 50, "action": "drop"}}, key="id"
    )


def page_of(project, data, baseline=None):
    project.review(data, baseline)
    return Page(project.run)


def test_needs_the_token_its_own_host_and_its_own_origin(project):
    page = page_of(project, orders())
    for path in ("/", "/rows", "/overview", f"/runs/{page.run_id}/rows/5", "/assets/list.js"):
        assert [page.get(path, token=token).status_code for token in ("", "wröng")] == [403, 403]
        for host in ("other.invalid", "localhost.other.invalid"):
            assert page.get(path, {"Host": host}).status_code == 400
    for headers in ({"Origin": "http://other.invalid"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert page.decide("approve", [5], headers).status_code == 403
    assert open_run(project.run).decisions.is_empty()
    assert (
        page.get("/").headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    )
    assert page.decide("approve", [5], {"Origin": "http://localhost"}).status_code == 200


def test_the_browsers_ticket_works_once(project):
    project.review(orders())
    client = create_app(open_runs(project.run), "secret", "ticket").test_client()
    assert client.get("/?ticket=other").status_code == 403
    assert client.get("/?ticket=ticket").location == "/?token=secret"
    assert client.get("/?ticket=ticket").status_code == 403


def test_filters_search_and_order(project):
    page = page_of(project, edited(edited(orders(), [17, 90], quantity=70), 40, country="Ísland"))
    assert page.rows() == [5, 40, 17]
    assert page.rows(order="row", outcome="all") == [5, 17, 40, 90]
    assert page.rows(rule="quantity") == page.rows(cause="too low") == [17]
    searches = {"íSLAND": [40], "1017": [17], "below": [17], "row 5": [5], ".*": [], "a=b": []}
    exact = {"country=Ísland": [40], "Country = Ísl": [], "id=100": [], "quantity=70.0, id=1017": [17]}
    assert {words: page.rows(search=words) for words in searches | exact} == searches | exact
    page.decide("reject", [40])
    page.decide("reject", [5], by="bo")
    assert (page.rows(), page.rows(status="rejected"), page.rows(status="all", reviewer="bo")) == (
        [17],
        [5, 40],
        [5],
    )


def test_a_derived_group_is_filtered_exactly(tmp_path):
    rules = {"amount": AMOUNT["amount"] | {"by": "till"}}
    page = page_of(
        Project(tmp_path, rules, derive={"till": "case when id < 1030 or id > 1100 then 1 else 11 end"}),
        orders(),
    )
    assert (page.rows(search="till=1"), page.rows(search="till=11")) == ([5, 17], [40])


def test_groups_follow_a_broken_segment_and_a_product_over_nights(tmp_path):
    def sales(night):
        random = np.random.default_rng(night)
        shop, product = np.divmod(np.arange(1200) % 12, 3)
        return pl.DataFrame(
            {
                "shop": shop,
                "product": np.take(["tea", "milk, whole", "jam"], product),
                "price": random.uniform(2, 4, 1200).round(2),
            }
        )

    project = Project(
        tmp_path,
        {"price": {"method": "iqr", "by": ["shop", "product"]}},
        batches={"checks": {"segment": "warn"}},
        max_removed="50%",
    )
    baseline = oc.load(project.rules).fit(sales(0))
    for night in range(1, 5):
        data = sales(night)
        if night == 4:
            data = edited(
                data.with_columns(price=pl.when(shop=2).then(pl.col("price") / 100).otherwise("price")),
                0,
                price=-999,
            )
        data = edited(data, 3 * (night % 2) + 1, price=6.5 + night / 10)
        project.check(data, baseline).write(tmp_path / "runs" / f"night={night}", report=False)
    page = Page(tmp_path / "runs")
    groups = page.groups()
    assert list(groups) == [
        "300 rows of shop 2, about ÷100",
        "4 rows of product milk, whole, too high",
        "1 row, price with the placeholder -999",
    ]
    milk = groups["4 rows of product milk, whole, too high"]
    assert (
        page.rows(group=milk, order="row")
        == page.rows(search="product=milk, whole", cause="too high", order="row")
        == [4, 1, 4, 1]
    )
    assert page.rows(run="night=3") == [4]
    refs = page.get("/selection", group=milk).json["refs"]
    assert page.post("/preview", action="suggested", refs=refs).json["total"] == 0
    assert page.post("/decisions", action="blank", refs=refs).status_code == 200
    assert [len(open_run(folder).decisions) for folder in (tmp_path / "runs").iterdir()] == [1] * 4


def test_a_row_in_cents_gets_the_suggested_value_of_each_of_its_columns(tmp_path):
    def sales(seed):
        price = np.random.default_rng(seed).uniform(20, 30, 900).round(2)
        return pl.DataFrame({"shop": np.arange(900) % 9, "price": price, "cost": (price - 5).round(2)})

    rules = {name: {"method": "iqr", "by": "shop"} for name in ("price", "cost")}
    project = Project(tmp_path, rules, batches={"checks": {"segment": "quarantine"}})
    in_cents = sales(1).with_columns(
        pl.when(shop=1).then((pl.col(name) * 100).round()).otherwise(name).alias(name) for name in rules
    )
    page = page_of(project, in_cents, oc.load(project.rules).fit(sales(0)))
    assert list(page.groups()) == ["100 rows of shop 1, about ×100"]
    page.post("/decisions", action="suggested", refs=page.get("/selection").json["refs"])
    assert pl.read_parquet(open_run(project.run).release().path).equals(sales(1).filter(shop=1))


def test_a_slipped_decimal_point_is_undone_and_not_replaced_by_a_relations_estimate(tmp_path):
    rng = np.random.default_rng(0)
    miles = rng.uniform(2, 9, 2000).round(2)
    history = pl.DataFrame({"miles": miles, "fare": (3 * miles + rng.normal(0, 0.3, 2000)).round(2)})
    project = Project(
        tmp_path, {"fare": "auto", "by miles": {"method": "relation", "column": "fare", "given": "miles"}}
    )
    batch = edited(history[:100], 5, fare=round(history["fare"][5] * 100))
    page = page_of(project, batch, oc.load(project.rules).fit(history))
    assert list(page.groups()) == ["1 row, fare about ×100"]
    page.decide("suggested", [5])
    assert pl.read_parquet(open_run(project.run).release().path).equals(history[5])


def test_a_typo_gets_the_suggested_word_and_a_new_word_can_be_allowed(tmp_path):
    project = Project(tmp_path, {"payment": "category"})
    history = pl.DataFrame({"payment": ["cash", "credit card"] * 1000})
    batch = edited(edited(history, [1, 2], payment="credit crad"), 3, payment="o'pay")
    page = page_of(project, batch, baseline := oc.load(project.rules).fit(history))
    assert page.detail(1).json["findings"][0]["suggestion"] == {"column": "payment", "text": "credit card"}
    assert "2 rows, payment probably 'credit card'" in page.groups()
    page.decide("suggested", [1, 2])
    proposed = page.post("/preview", action="allow", refs=[(page.run_id, 3, 0)]).json["allowance"]
    page.decide("allow", [3], allowance=proposed)
    assert project.check(batch, baseline).clean["payment"][1:3].to_list() == ["credit card"] * 2
    assert project.held(edited(history, [8, 9], payment=["o'pay", "barter"]), baseline) == [9]


def test_a_run_and_a_ledger_of_version_1_open(tmp_path):
    stored = shutil.copytree(ROOT / "tests/formats/v1", tmp_path / "v1")
    page = Page(stored / "run", stored / "orders.decisions.db")
    assert [page.rows(status=status) for status in ("corrected", "rejected", "approved")] == [[3], [10], [17]]
    assert page.groups() and page.detail(3).json["cells"][0]["corrected"] == "51.25"
    assert page.get("/overview").json["earlier_decisions"] == 0
    assert page.decide("approve", [40]).json["message"].startswith("Approved id 1040.")


def test_a_selection_covers_every_page_of_a_filter_and_no_other_row(tmp_path):
    data = pl.DataFrame({"amount": range(1000), "shop": ["north", "south"] * 500})
    project = Project(tmp_path, {"amount": {"method": "range", "max": 699}}, **OPEN_GATE)
    page = page_of(project, data)
    assert page.rows(search="south", order="row", page=99) == list(range(901, 1000, 2))
    done = page.post(
        "/decisions", action="approve", refs=page.get("/selection", search="south").json["refs"]
    ).json
    assert project.held(data) == list(range(700, 1000, 2))
    page.post("/decisions", action="undo", refs=done["refs"])
    assert page.get("/rows").json["counts"]["open"] == 300


def test_a_decision_from_a_script_is_not_overruled_unseen(project):
    page = page_of(project, orders())
    open_run(project.run).decide("reject", 5, by="bo")
    refused = page.decide("approve", [5, 17])
    assert refused.status_code == 409 and "id 1005 has just changed: rejected by bo" in refused.text
    assert page.rows() == [40, 17]


def test_a_damaged_run_is_named_and_the_others_are_listed(project):
    for name in ("mon", "tue"):
        project.check(orders()).write(project.folder / "runs" / name, report=False)
    (project.folder / "runs/tue/summary.json").write_text("{")
    page = Page(project.folder / "runs")
    assert page.rows() == [5, 40, 17]
    assert "tue" in page.get("/overview").json["problems"][0]


def test_a_run_with_no_findings_opens(project):
    page = page_of(project, orders().filter(pl.col("amount").is_between(0, 200)))
    assert page.groups() == {} and page.rows(search="id=1") == page.rows(search="x") == []
    assert page.get("/overview").json["runs"][0]["waiting"] == 0


def test_rejecting_the_rows_of_a_fail_rule_is_enough_where_the_page_says_so(tmp_path):
    project = Project(tmp_path, {"amount": AMOUNT["amount"] | {"action": "fail"}})
    page = page_of(project, orders())
    assert "Decide the 2 rows" in page.decide("reject", [5]).json["message"]
    assert "it will pass" in page.decide("reject", [17, 40]).json["message"]
    assert project.check(orders()).passed


def test_bad_requests_get_a_message(project):
    page = page_of(project, orders())
    answers = [
        page.get("/rows", page=-1),
        page.detail(6),
        page.decide("approve", []),
        page.decide("approve", [6]),
        page.decide("approve", [10**30]),
        page.decide("approve", [5], by=" "),
        page.decide("approve", [5], note="x" * 3000),
        page.decide("correct", [5], values={"amount": "abc"}),
        page.decide("suggested", [17]),
        page.decide("allow", [5]),
    ]
    assert [answer.status_code for answer in answers] == [400] * len(answers)
    assert open_run(project.run).decisions.is_empty()


def test_times_and_unreadable_values_have_a_detail_and_a_preview(tmp_path):
    data = orders().with_columns(pl.col("amount").cast(pl.String), day=pl.lit("2024-01-31"))
    data = edited(edited(edited(data, 6, amount="abc"), 7, amount="inf"), 8, day="1970-01-02")
    project = Project(tmp_path, AMOUNT | {"day": {"method": "range", "min": "2020-01-01"}}, **OPEN_GATE)
    page = page_of(project, path := project.csv(data))
    gauges = [page.detail(row).json["findings"][0]["gauge"] for row in (6, 7, 8)]
    assert gauges[:2] == [None, None]
    assert (gauges[2]["value"]["text"], gauges[2]["lower"]["text"]) == ("1970-01-02", "2020-01-01")
    assert "1 row, amount with unexpected text" in page.groups()
    preview = page.post("/preview", action="blank", refs=[(page.run_id, row, 0) for row in (6, 7, 8)]).json
    assert sorted(each["before"] for each in preview["examples"]) == [
        "amount abc",
        "amount inf",
        "day 1970-01-02",
    ]
    page.decide("correct", [6, 7], values={"amount": "100"})
    page.decide("approve", [8])
    assert project.held(path) == [5, 17, 40]


def test_decimal_commas_change_numbers_and_nothing_else():
    kept = "for size=0.5 l, rule 'a 1.5', pm 2.5 at 10:30:00.5 on 31.01.2024 in v1.2/3.5"
    style = NumberStyle(",", ["pm 2.5"])
    assert style.restyle(f"-1,234.5 is below 0.25, 12.50% of 1,000. {kept}", "size=0.5 l") == (
        f"-1.234,5 is below 0,25, 12,50% of 1.000. {kept}"
    )


def test_the_preview_says_that_a_second_flagged_cell_would_pass_too(project):
    page = page_of(project, edited(orders(), 5, quantity=51))

    def effects(action, rows):
        refs = [(page.run_id, row, 0) for row in rows]
        return " ".join(page.post("/preview", action=action, refs=refs).json["effects"])

    assert "Also flagged in 1 row, and passing as it came: quantity." in effects("blank", [5, 40])
    assert "Also flagged" not in effects("approve", [40]) + effects("reject", [5])
