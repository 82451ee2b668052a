import numpy as np
import pytest
from scipy import stats

from outlier_checks.methods.fences.esd import Esd, critical_values, remove_extremes
from outlier_checks.methods.statistics.samples import Grouping, GroupSamples, OneSample
from tests.references import reference

pytestmark = pytest.mark.filterwarnings("error")


def figures(samples, **settings):
    return {name: each.of(samples) for name, each in Esd(**settings).statistics().items()}


def flagged(values, new=None, **settings):
    found, new = figures(OneSample(values), **settings), values if new is None else new
    assert np.isfinite(list(found.values())).all()
    return np.flatnonzero((new < found["lower"]) | (new > found["upper"])).tolist()


def rosner(values, most, alpha=0.05):
    left, removed, outliers = list(range(len(values))), [], 0
    for step in range(1, most + 1):
        rest, size = values[left], len(left)
        distances = np.abs(rest - rest.mean()) / rest.std(ddof=1)
        student = stats.t.isf(alpha / (2 * size), size - 2)
        if distances.max() > (size - 1) * student / np.sqrt((size - 2 + student**2) * size):
            outliers = step
        removed.append(left.pop(distances.argmax()))
    return sorted(removed[:outliers])


def test_matches_the_nist_handbook():
    entry, points = reference("generalized ESD")
    steps = remove_extremes(np.sort(points[:, 0]), 9)
    assert steps.statistics == pytest.approx(entry["statistics"])
    assert critical_values(steps.sizes, 0.05) == pytest.approx(entry["critical_values"])
    assert flagged(points[:, 0], max_outliers=10) == flagged(points[:, 0]) == entry["flagged"]


@pytest.mark.parametrize("seed", range(60))
def test_the_bounds_flag_exactly_the_outliers_of_the_test(seed):
    random = np.random.default_rng(seed)
    values = random.standard_t(random.choice([1, 2, 5]), size=random.integers(5, 120))
    most = int(random.integers(1, (len(values) + 1) // 2))
    assert flagged(values, max_outliers=most) == rosner(values, most)


def test_a_new_value_is_flagged_if_it_would_have_been_in_the_sample():
    values, new = np.random.default_rng(0).normal(size=50), np.linspace(-5, 5, 101)
    expected = [index for index, value in enumerate(new) if rosner(np.append(values, value), 1) == [50]]
    assert flagged(values, new) == expected


def test_by_default_up_to_a_tenth_can_be_outliers():
    values = np.random.default_rng(1).normal(size=100_000)
    values[:8_000] += 30
    assert flagged(values) == list(range(8_000))


def test_equal_values_share_a_verdict_past_the_limit():
    values = np.append(np.full(6, 9999.0), np.random.default_rng(2).normal(size=200))
    assert flagged(values, max_outliers=3) == list(range(6))


def test_huge_values_and_offsets_hide_nothing():
    values = np.append([1.7e308, -1e30, 1e12 + 9], np.random.default_rng(3).normal(1e12, size=100))
    assert flagged(values) == [0, 1, 2]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 50])
def test_constant_and_tiny_samples_flag_nothing(count):
    assert flagged(np.full(count, -0.087), max_outliers=100) == []
    assert flagged(np.arange(float(count))) == []
    assert flagged(np.full(count, 3.0), np.array([3, 3.1])) == [1]


@pytest.mark.parametrize("size", [10, 30, 100])
def test_about_alpha_of_clean_groups_have_a_value_flagged(size):
    values = np.random.default_rng(4).normal(size=(size, 2000))
    found = figures(
        GroupSamples(values.ravel(), Grouping(np.tile(np.arange(2000), size), np.full(2000, size)))
    )
    outside = (values < found["lower"]) | (values > found["upper"])
    assert outside.any(axis=0).mean() == pytest.approx(0.05, abs=0.025)
