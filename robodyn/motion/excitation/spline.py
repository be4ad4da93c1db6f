"""Motions as uniform cubic B-splines, which keep within position and speed limits by construction.

A B-spline stays within the hull of its control points, and its derivatives within that of their differences.
So limits on the points hold at every instant, not only at the samples.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

DEGREE = 3  # this many equal points make a rest: no speed and no acceleration


class Bounds(NamedTuple):
    """Each (joints,)."""

    lowest: np.ndarray
    highest: np.ndarray
    stride: np.ndarray  # the largest difference between neighbouring points: the speed limit × their spacing


def sample(points: np.ndarray, spacing: float, t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """q, qd and qdd (..., times, joints) of points (..., count, joints). t is clipped to the motion."""
    knots = spacing * (np.arange(points.shape[-2] + DEGREE + 1) - DEGREE)
    # About the first point, so that a rest there is exact.
    origin = points[..., :1, :]
    t = t.clip(0, knots[-DEGREE - 1])
    spline = BSpline(knots, points - origin, DEGREE, axis=-2)
    q = spline(t) + (origin[0] if points.ndim == 2 else origin)
    return q, spline(t, 1), spline(t, 2)


def variations(points: np.ndarray, bounds: Bounds, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random changes (count, length, joints) to a stretch of points, whose first and last three stay.

    Each changes some joints by a bump of any place, width and height. The first is the stretch itself.
    """
    length, joints = points.shape
    shape = count, 1, joints
    place = np.arange(length)[:, None]
    centre, width = rng.uniform(DEGREE - 1, length - DEGREE, shape), rng.uniform(0.3, length / 4, shape)
    height = np.minimum(bounds.stride * width, bounds.highest - bounds.lowest) * rng.normal(size=shape)
    moved = rng.random(shape) < rng.uniform(1 / joints, 1, (count, 1, 1))
    moved[0] = False
    pool = points + moved * height * np.exp(-(((place - centre) / width) ** 2) / 2)
    pool[:, :DEGREE], pool[:, -DEGREE:] = points[:DEGREE], points[-DEGREE:]
    for index in range(DEGREE, length - DEGREE):
        # Within a stride of the point before, and near enough to the fixed end to get there in time.
        reach = (length - DEGREE - index) * bounds.stride
        for low, high in (
            (bounds.lowest, bounds.highest),
            (points[-DEGREE] - reach, points[-DEGREE] + reach),
            (pool[:, index - 1] - bounds.stride, pool[:, index - 1] + bounds.stride),
        ):
            pool[:, index] = pool[:, index].clip(low, high)
    return pool
