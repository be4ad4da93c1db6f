"""What a trajectory controller makes of a motion's rows: Hermite polynomials from each row to the next."""

from itertools import pairwise

import numpy as np
from scipy.interpolate import BPoly

PARTS = 8  # of an interval: the shorter a curve, the nearer it is to the hull of its control points
RESOLUTION = 0.0025  # s between the points at which the curves are looked at
MOST_POINTS = 32  # in one interval


def controller_curves(t: np.ndarray, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray) -> tuple[BPoly, BPoly]:
    """The cubic through q and qd (rows, joints), and the quintic through qdd too."""
    period = np.diff(t)[:, None]
    start, leaving, pushing = q[:-1], period * qd[:-1], period**2 * qdd[:-1]
    end, arriving, braking = q[1:], period * qd[1:], period**2 * qdd[1:]
    cubic = [start, start + leaving / 3, end - arriving / 3, end]
    quintic = [
        start,
        start + leaving / 5,
        start + 2 * leaving / 5 + pushing / 20,
        end - 2 * arriving / 5 + braking / 20,
        end - arriving / 5,
        end,
    ]
    return BPoly(np.array(cubic), t), BPoly(np.array(quintic), t)


def extremes(curve: BPoly) -> tuple[np.ndarray, np.ndarray]:
    """Tight bounds from below and from above, (intervals, joints), which hold at every instant."""
    basis = BPoly(np.eye(len(curve.c))[:, None], [0, 1])
    places = np.linspace(0, 1, len(curve.c))
    lowest = highest = curve.c[0]
    for start, end in pairwise(np.linspace(0, 1, PARTS + 1)):
        to_part = np.linalg.solve(basis(places), basis(start + (end - start) * places))
        hull = np.tensordot(to_part, curve.c, 1)
        lowest = np.minimum(lowest, hull.min(axis=0))
        highest = np.maximum(highest, hull.max(axis=0))
    return lowest, highest


def times_between(t: np.ndarray) -> np.ndarray:
    """(intervals, points), from just after each row to just before the next: a cubic's acceleration jumps."""
    count = int(np.clip(np.ceil((t[1] - t[0]) / RESOLUTION - 1e-6) + 1, 3, MOST_POINTS))
    return t[:-1, None] + np.diff(t)[:, None] * np.linspace(1e-6, 1 - 1e-6, count)
