"""A reviewer who changes their mind is not contradicted when the later decision lapses."""

import pytest

from tests.review.helpers import AMOUNT, Project, edited, orders


@pytest.mark.parametrize("between", [{}, {"quantity": 77}])
def test_an_overruled_rejection_does_not_drop_the_row_again(tmp_path, between):
    project = Project(tmp_path, key="id")
    project.review(orders()).decide("reject", 5)
    project.review(edited(orders(), 5, **between)).decide("correct", 5, values={"country": "DE"})
    run = project.review(edited(orders(), 5, country="DE"))  # fixed at the source
    assert run.folder.summary["rows"] == {"input": 200, "clean": 197, "quarantined": 3, "dropped": 0}
    assert run.decisions.is_empty()
    assert "overruled by a decision which has lapsed" in run.explain(5)


def test_an_overruled_approval_does_not_pass_the_row_again(tmp_path):
    project = Project(tmp_path, AMOUNT | {"quantity": "iqr"}, key="id")
    run = project.review(edited(orders(), 5, quantity=500))
    run.decide("approve", 5)
    run.decide("reject", 5)
    assert project.held(orders()) == [5, 17, 40]


def test_a_decision_on_another_value_overrules_nothing(tmp_path):
    project = Project(tmp_path, key="id")
    project.review(orders()).decide("reject", 5)
    project.review(edited(orders(), 5, amount=700.0)).decide("approve", 5)
    assert project.check(orders()).rows["dropped"] == 1
