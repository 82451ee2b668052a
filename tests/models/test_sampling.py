import numpy as np
import pytest

from outlier_checks.methods.statistics.sampling import Copies, seeded_sample


@pytest.mark.parametrize("size", [10, 500, 5_000])
def test_the_sample_is_the_same_in_any_order(size):
    random = np.random.default_rng(0)
    points = random.normal(size=(500, 3)).round()  # repeats, and zeros of both signs
    sample = seeded_sample(points, size)
    assert len(sample) == min(size, 500)
    assert sample.tobytes() == seeded_sample(random.permutation(points), size).tobytes()


def test_no_row_is_drawn_twice():
    assert sorted(seeded_sample(np.arange(100.0)[:, None], 100)[:, 0]) == list(range(100))


def test_a_repeated_row_keeps_its_share():
    points = np.random.default_rng(0).normal(size=(100_000, 2))
    points[::2] = 7
    assert (seeded_sample(points, 2_000) == 7).mean() == pytest.approx(0.5, abs=0.04)


def test_copies_are_counted_as_numpy_counts_them():
    points = np.random.default_rng(0).integers(-3, 4, size=(5_000, 4)).astype(float)
    copies = Copies.of(points)
    rows, counts = np.unique(points, axis=0, return_counts=True)
    assert dict(zip(map(tuple, points[copies.firsts]), copies.counts, strict=True)) == dict(
        zip(map(tuple, rows), counts, strict=True)
    )
