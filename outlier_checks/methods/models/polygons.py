"""Convex polygons as arrays of corners in order. One may be as thin as a segment or a point."""

import numpy as np

from outlier_checks.common.arrays import Floats

TOLERANCE = 1e-9  # for coordinates of about 1


def cross(first: Floats, second: Floats) -> Floats:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def _following(corners: Floats) -> Floats:
    return np.concatenate([corners[1:], corners[:1]])


def intersect(corners: Floats, normals: Floats, limits: Floats) -> Floats:
    """The part of a polygon where `normals @ point <= limits`, with no corners if there is none."""
    while len(corners) and len(limits):
        excess = normals @ corners.T - limits[:, None]
        worst = excess.max(axis=1)
        deepest = worst.argmax()
        if worst[deepest] <= TOLERANCE:
            break
        corners = _cut(corners, excess[deepest])
        worst[deepest] = 0
        normals, limits = normals[worst > TOLERANCE], limits[worst > TOLERANCE]
    return corners


def _cut(corners: Floats, excess: Floats) -> Floats:
    excess = np.where(np.abs(excess) <= TOLERANCE, 0, excess)
    following = _following(excess)
    crosses = excess * following < 0
    shares = excess / np.where(crosses, excess - following, 1)
    crossings = corners + shares[:, None] * (_following(corners) - corners)
    return np.hstack([corners, crossings]).reshape(-1, 2)[np.column_stack([excess <= 0, crosses]).ravel()]


def is_flat(corners: Floats) -> bool:
    offsets = corners - corners[0]
    return bool(abs(cross(offsets, _following(offsets)).sum()) <= 10 * TOLERANCE * np.abs(offsets).max())


def centroid(corners: Floats) -> Floats:
    if is_flat(corners):
        along = corners[:, np.ptp(corners, axis=0).argmax()]
        return (corners[along.argmin()] + corners[along.argmax()]) / 2
    offsets = corners - corners[0]
    areas = cross(offsets, _following(offsets))
    return corners[0] + areas @ (offsets + _following(offsets)) / (3 * areas.sum())


def hull(points: Floats) -> Floats:
    """The corners, anticlockwise, around points that span an area."""
    from scipy.spatial import ConvexHull

    offsets = points - points[0]
    return points[ConvexHull(offsets / np.abs(offsets).max(axis=0)).vertices]


def growth_to_reach(corners: Floats, points: Floats) -> Floats:
    """The factor by which an anticlockwise polygon around the origin must grow to reach each point."""
    size = np.abs(corners).max(axis=0)
    corners = corners / size
    with np.errstate(over="ignore"):
        points = (points / size).clip(-1e100, 1e100)
    angles = np.arctan2(corners[:, 1], corners[:, 0])
    corners, angles = np.roll(corners, -angles.argmin(), axis=0), np.sort(angles)
    edges = _following(corners) - corners
    edges /= cross(corners, edges)[:, None]
    facing = np.searchsorted(angles, np.arctan2(points[:, 1], points[:, 0]), side="right") - 1
    return np.abs(cross(points, edges.take(facing, axis=0)))
