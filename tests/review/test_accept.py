"""`accept`: a batch's incidents are real."""

import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.pipeline.decisions import acceptances
from tests.review.helpers import FIXED, Project, cli, night


def test_the_rerun_and_the_next_batch_like_it_pass(tmp_path):
    project = Project(tmp_path, {"amount": {"method": "iqr", "action": "warn"}})
    baseline = oc.load(project.rules).fit(night(0, 500, odd=[]))
    first, second = (night(n, 200, odd=[]).with_columns(pl.col("amount") * 100) for n in (1, 2))
    run = project.review(first, baseline)
    assert not run.folder.summary["passed"]
    assert "level" in cli("accept", project.run, "--by", "Ann", "--note", "Now in cents")
    assert "already accepted by Ann" in run.accept()
    [record] = acceptances(oc.load(project.rules).config)
    assert (record["by"], record["note"], record["run_id"]) == ("Ann", "Now in cents", run.folder.run_id)
    assert project.check(first, baseline).passed and project.check(second, baseline).passed


def test_a_run_that_failed_only_by_max_removed_can_be_accepted(tmp_path):
    project, data = Project(tmp_path, FIXED, max_removed=1), night(1)
    assert "max_removed" in project.review(data).accept()
    assert project.check(data).rows["quarantined"] == 2 and project.check(data).passed
    assert not project.check(night(2)).passed


@pytest.mark.parametrize(
    ("action", "rows", "message"),
    [("quarantine", 40, "no incident to accept"), ("fail", 40, "decide on them"), ("warn", 0, "min: 0")],
)
def test_is_refused_where_there_is_nothing_to_accept(tmp_path, action, rows, message):
    project = Project(tmp_path, {"amount": FIXED["amount"] | {"action": action}})
    with pytest.raises(oc.DataError, match=message):
        project.review(night(1)[:rows]).accept()
    assert not project.ledger.exists()


def test_the_rows_of_a_held_segment_can_be_decided_and_released(tmp_path):
    def shops(number):
        return night(number, 600, odd=[]).with_columns(shop=pl.int_range(600) % 6)

    batches = {"segments": "shop", "checks": {"segment": "quarantine"}}
    project = Project(tmp_path, {"amount": {"method": "range", "max": 1e6}}, key="id", batches=batches)
    baseline = oc.load(project.rules).fit(shops(0))
    data = shops(1).with_columns(pl.col("amount") * pl.when(shop=2).then(100).otherwise(1))
    run = project.review(data, baseline)
    assert "held with its segment" in run.explain(2)
    run.decide("approve", 2)
    run.decide("reject", 8)
    run.decide("correct", 14, values={"amount": 90})
    assert pl.read_parquet(run.release().path)["id"].to_list() == [1002, 1014]
    assert project.check(data, baseline).rows == {"input": 600, "clean": 502, "quarantined": 97, "dropped": 1}
    run.accept()
    result = project.check(data, baseline)
    assert result.dropped["id"].to_list() == [1008] and result.clean.filter(id=1014)["amount"].item() == 90
