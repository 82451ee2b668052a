"""Halfspace depth and its regions, against mrfDepth and against counting in whole numbers."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest

from outlier_checks.methods.models.bagplot import Depths
from outlier_checks.methods.models.scaling import MedianScale
from tests.references import reference


def counted_depth(points, at):
    """Try a direction just to each side of every line from `at` to a point."""
    offsets = points - at
    normals = np.vstack([offsets[(offsets != 0).any(axis=1)][:, ::-1] * [1, -1], [[1, 0]]])
    turned = normals[:, ::-1] * [1, -1]
    directions = np.vstack([side * 10**7 * normals + turn * turned for side in (1, -1) for turn in (1, -1)])
    return (directions @ offsets.T >= 0).sum(axis=1).min()


def lattice(seed):
    random = np.random.default_rng(seed)
    points = random.integers(0, random.choice([2, 4, 9, 50]), size=(random.integers(1, 40), 2))
    if seed % 5 == 0:
        points[:, 1] = points[:, 0] * (seed % 3)
    return points


@pytest.mark.parametrize("name", ["bagplot, cars", "bagplot, 3000 points"])
def test_depths_match_mrfdepth(name):
    entry, points = reference(name)
    assert Depths(MedianScale.of(points).apply(points)).of_points.tolist() == entry["depths"]


@pytest.mark.parametrize("seed", range(40))
def test_depths_with_ties_and_collinear_points_even_as_decimals(seed):
    points = lattice(seed)
    expected = [counted_depth(points, point) for point in points]
    assert Depths(points.astype(float)).of_points.tolist() == expected
    assert Depths(points * [0.1, 0.3] + 7.7).of_points.tolist() == expected


def crossings(points):
    """Where lines through two points meet: every corner of a depth region is one of these."""
    found = {(Fraction(x), Fraction(y)) for x, y in points.tolist()}
    lines = [(b - d, c - a, b * c - a * d) for (a, b), (c, d) in combinations(points.tolist(), 2)]
    for (a, b, e), (c, d, f) in combinations(lines, 2):
        if a * d != b * c:
            found.add((Fraction(e * d - b * f, a * d - b * c), Fraction(a * f - e * c, a * d - b * c)))
    return found


@pytest.mark.parametrize("seed", range(20))
def test_each_region_is_the_hull_of_the_places_that_deep(seed):
    points = lattice(seed)[:9] % 7
    places = list(crossings(points))
    scales = [x.denominator * y.denominator for x, y in places]
    depth_at = np.array(
        [
            counted_depth(points.astype(object) * scale, np.array([int(x * scale), int(y * scale)], object))
            for (x, y), scale in zip(places, scales, strict=True)
        ]
    )
    depths, directions = Depths(points.astype(float)), np.random.default_rng(0).normal(size=(2, 100))
    for depth in range(1, depth_at.max() + 1):
        expected = (np.array(places, float)[depth_at >= depth] @ directions).max(axis=0)
        assert (depths.region(depth) @ directions).max(axis=0) == pytest.approx(expected, abs=1e-7)
    assert len(depths.region(depth_at.max() + 1)) == 0
    deepest = (np.array(places, float)[depth_at == depth_at.max()] @ directions).max(axis=0)
    assert (depths.median() @ directions <= deepest + 1e-7).all()


def test_the_depth_median_need_not_be_a_point():
    assert Depths(np.array([[0.0, 0], [4, 0], [4, 2], [0, 2]])).median() == pytest.approx([2, 1])
    assert Depths(np.array([[0.0, 0], [3, 0], [0, 3]])).median() == pytest.approx([1, 1])
