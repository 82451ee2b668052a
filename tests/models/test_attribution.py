import numpy as np
import polars as pl
import pytest

from outlier_checks.methods.models.attribution import attribute
from tests.references import reference
from tests.support import shared_path


def against_the_rest(points, rows):
    rest = np.random.default_rng(0).permutation(np.delete(points, rows, axis=0))
    return attribute(rest[:500], points[rows])


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_light_car_with_a_huge_engine(order):
    entry, points = reference("bagplot, cars")
    found = against_the_rest(points[:, order], entry["flagged"])
    assert (found.column == order[1]).all()
    assert (found.given == order[0]).all()
    assert found.expected[0] == pytest.approx(195, abs=10)


@pytest.mark.parametrize("columns", [["carat", "z"], ["z", "x"], ["z", "y", "x", "carat", "depth", "price"]])
def test_carat_typed_into_z(columns):
    diamonds, rows = pl.read_parquet(shared_path("tables/diamonds.parquet")), [14635, 20694, 21654]
    found = against_the_rest(diamonds.select(columns).to_numpy(), rows)
    implied = diamonds[rows].select(pl.col("depth") * (pl.col("x") + pl.col("y")) / 200).to_series()
    assert (found.column == columns.index("z")).all()
    assert found.expected == pytest.approx(implied.to_numpy(), rel=0.04)


def test_a_stuck_sensor():
    bike = pl.read_csv(shared_path("tables/bike.csv"), columns=["temp", "atemp"]).to_numpy()
    found = against_the_rest(bike, list(range(8991, 9015)))
    assert (found.column == 1).all()
    assert (found.expected > 27).all()


@pytest.mark.parametrize("width", [4, 64])
def test_one_wrong_cell_in_correlated_columns(width):
    random = np.random.default_rng(1)
    rows = random.normal(size=(700, 1)) + 0.1 * random.normal(size=(700, width))
    points, wrong = rows[500:].copy(), random.integers(width, size=200)
    points[np.arange(200), wrong] += 1.5
    found = attribute(rows[:500], points)
    assert (found.column == wrong).all()
    assert np.median(np.abs(found.expected - rows[500:][np.arange(200), wrong])) < 0.12
    alone = [attribute(rows[:500][::-1], point[None]).expected[0] for point in points[:5]]
    assert alone == found.expected[:5].tolist()


def test_the_expected_value_follows_a_curve():
    noise, x, error = np.random.default_rng(2).uniform(-3, 3, size=(3, 500))
    found = attribute(np.column_stack([noise, x, x**2 + error / 20]), np.array([[0.0, 0, 12]]))
    assert (found.column[0], found.given[0]) == (2, 1)
    assert found.expected[0] == pytest.approx(0, abs=0.3)


def test_a_value_unrelated_to_the_others_is_odd_on_its_own():
    rows = np.random.default_rng(3).normal([0, 50, 0], size=(500, 3))
    found = attribute(rows, np.array([[1, 1.7e308, -1]]))
    assert (found.column[0], found.given[0]) == (1, -1)
    assert found.expected[0] == pytest.approx(50, abs=0.2)


def test_a_change_in_a_constant_column_is_blamed():
    rows = np.column_stack([np.arange(20.0), np.full(20, 7)])
    found = attribute(rows, np.array([[3.0, 8], [90, 7]]))
    assert [part.tolist() for part in found] == [[1, 0], [-1, -1], [7, 9]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("width", [1, 2, 9])
def test_tiny_references_give_a_value_in_their_range(count, width):
    rows = np.random.default_rng(count).normal(size=(count, width))
    found = attribute(rows, np.eye(width) * 100)
    assert (rows.min(axis=0)[found.column] <= found.expected).all()
    assert (found.expected <= rows.max(axis=0)[found.column]).all()
    assert (found.given != found.column).all()
