"""The page's routes and guards, without a browser."""

import polars as pl
import pytest

from outlier_checks.review import open_run
from outlier_checks.review.web.app import create_app
from tests.review.helpers import AMOUNT, Project, edited, orders


class Page:
    def __init__(self, run):
        self.client = create_app(run, "secret").test_client()
        self.query = {"token": "secret", "run": run.folder.run_id}

    def get(self, path, headers=None, **query):
        return self.client.get(path, query_string=self.query | query, headers=headers)

    def decide(self, decision, rows, headers=None, seen=0, **more):
        body = {"decision": decision, "rows": rows, "by": "ann", "seen": seen, **more}
        return self.client.post("/decisions", query_string=self.query, json=body, headers=headers)

    def rows(self, **query):
        return [row["row"] for row in self.get("/rows", **query).json["rows"]]


@pytest.fixture
def project(tmp_path):
    return Project(
        tmp_path, AMOUNT | {"quantity": {"method": "range", "max": 50, "action": "drop"}}, key="id"
    )


def test_needs_the_token_its_own_host_and_its_own_origin(project):
    page = Page(project.review(orders()))
    for path in ("/", "/rows", "/rows/5", "/charts/0/0", "/assets/page.js"):
        assert [page.get(path, token=token).status_code for token in ("", "wröng")] == [403, 403]
        assert page.get(path, {"Host": "other.invalid"}).status_code == 400
    for headers in ({"Origin": "http://other.invalid"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert page.decide("approve", [5], headers).status_code == 403
    assert not project.ledger.exists()
    assert (
        page.get("/").headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    )
    assert page.decide("approve", [5], {"Origin": "http://localhost"}).status_code == 200


def test_filters_search_and_order(project):
    page = Page(project.review(edited(edited(orders(), [17, 90], quantity=70), 40, country="Ísland")))
    assert page.rows() == [5, 40, 17]
    assert page.rows(order="row", fate="all") == [5, 17, 40, 90]
    assert page.rows(rule="quantity") == [17]
    assert [page.rows(search=words) for words in ("íSLAND", "1017", "below", "row 5", ".*")] == [
        [40],
        [17],
        [17],
        [5],
        [],
    ]
    page.decide("reject", [40])
    assert (page.rows(), page.rows(status="rejected")) == ([5, 17], [40])


def test_a_bulk_decision_covers_every_page_of_a_filter_and_no_other_row(tmp_path):
    data = pl.DataFrame({"amount": range(1000), "shop": ["north", "south"] * 500})
    project = Project(tmp_path, {"amount": {"method": "range", "max": 699}})
    page = Page(project.review(data))
    assert page.rows(search="south", order="row", page=99) == list(range(901, 1000, 2))
    done = page.decide("approve", {"search": "south"}).json
    assert project.held(data) == list(range(700, 1000, 2))
    page.decide("undo", done["rows"], seen=done["version"])
    assert page.get("/rows").json["counts"]["open"] == 300


def test_a_decision_made_meanwhile_is_not_overruled_unseen(project):
    page = Page(project.review(orders()))
    open_run(project.run).decide("reject", 5, by="bo")
    refused = page.decide("approve", [5])
    assert refused.status_code == 409 and "bo has just decided" in refused.text
    assert page.decide("approve", [17]).status_code == 200
    assert page.decide("approve", [5], seen=page.get("/rows").json["version"]).status_code == 200


def test_a_page_of_a_replaced_run_decides_nothing(project):
    page = Page(project.review(orders()))
    new = project.review(edited(orders(), 5, id=1))
    assert page.decide("approve", [5]).status_code == 410
    assert new.folder.run_id in page.get("/").text
    assert page.decide("approve", [5]).status_code == 410  # another tab, not yet reloaded
    assert not project.ledger.exists()


def test_bad_requests_get_a_message(project):
    page = Page(project.review(orders()))
    answers = [
        page.get("/rows", page=-1),
        page.get("/rows/6"),
        page.decide("approve", "all"),
        page.decide("approve", [10**30]),
        page.decide("approve", [5], note="x" * 3000),
        page.decide("correct", [5], values={"amount": "abc"}),
    ]
    assert [answer.status_code for answer in answers] == [400] * len(answers)


def test_times_and_unreadable_values_have_a_detail(tmp_path):
    data = orders().with_columns(pl.col("amount").cast(pl.String), day=pl.lit("2024-01-31"))
    data = edited(edited(edited(data, 6, amount="abc"), 7, amount="inf"), 8, day="1970-01-02")
    project = Project(tmp_path, AMOUNT | {"day": {"method": "range", "min": "2020-01-01"}})
    page = Page(project.review(path := project.csv(data)))
    gauges = [page.get(f"/rows/{row}").json["findings"][0]["gauge"] for row in (6, 7, 8)]
    assert gauges[:2] == [None, None]
    assert (gauges[2]["value"]["text"], gauges[2]["lower"]["text"]) == ("1970-01-02", "2020-01-01")
    page.decide("correct", [6, 7], values={"amount": "100"})
    page.decide("approve", [8])
    assert project.held(path) == [5, 17, 40]


def test_the_browsers_ticket_works_once(project):
    client = create_app(project.review(orders()), "secret", "ticket").test_client()
    assert client.get("/?ticket=other").status_code == 403
    assert client.get("/?ticket=ticket").location == "/?token=secret"
    assert client.get("/?ticket=ticket").status_code == 403
