"""The geometry of a plan without its timing: smooth pieces, with a stop at each corner between them."""

import warnings
from contextlib import suppress
from itertools import pairwise

import numpy as np
from numpy.polynomial import Polynomial
from scipy.interpolate import CubicSpline, PPoly
from scipy.signal import find_peaks

from robodyn.errors import InputError, RobodynWarning

CORNER = 0.5  # rad: a sharper turn of the path, within CORNER_SPAN tolerances to either side, is a stop
CORNER_SPAN = 20
MOST_NODES, MOST_PIECES = 5000, 100
TOLERANCE, MOST_SMOOTHING = 2e-4, 0.004  # rad or m, between a plan and its retimed motion
TRIED_TOLERANCES = TOLERANCE * 2.0 ** np.arange(8)
MOST_WAYPOINTS = 50  # among so few rows, even a tiny detour is meant
EASING = Polynomial([0, 0, 0, 10, -15, 6])  # from 0 to 1, with no speed or acceleration at either end


class Path:
    """Positions q(u), for u from 0 to `length`, within `tolerance` of the given ones (rows, joints).

    At each stop, q′ and q″ are zero. So any smooth, positive du/dt comes to rest there with a finite jerk,
    and the timing needs no special case for the ends.

    Attributes:
        stops: the u of the start, of each corner and of the end.
        nodes: the u at which the third derivative jumps.
        reversals: the u at which a joint turns back, so that its friction jumps.
    """

    def __init__(self, q: np.ndarray, tolerance: float) -> None:
        self._rows = _distinct_rows(q, tolerance)
        if len(self._rows) < 2:
            raise InputError("the plan does not move, so it has no path to time")
        points = q[self._rows]
        self._arc = arc = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
        corners = [0, *_corners(arc, points, CORNER_SPAN * tolerance), len(arc) - 1]
        if len(corners) > MOST_PIECES + 1:
            raise _too_intricate(f"{MOST_PIECES} corners")
        pieces = [_spline(arc[a : b + 1], points[a : b + 1], tolerance) for a, b in pairwise(corners)]
        breaks = np.concatenate([[0], *(piece.x[1:] for piece in pieces)])
        if len(breaks) > MOST_NODES:
            raise _too_intricate(f"{MOST_NODES} bends")
        self._curve, self._corners = (
            PPoly(np.concatenate([piece.c for piece in pieces], 1), breaks),
            arc[corners],
        )
        # With these lengths, the same du/dt on both sides of a stop gives the same jerk.
        self.stops = np.r_[0, np.cumsum((np.diff(self._corners) / arc[-1]) ** (1 / 3))]
        self.length = float(self.stops[-1])
        dense = np.interp(np.linspace(0, len(pieces), 2000 * len(pieces)), range(len(corners)), self.stops)
        self.nodes = np.interp(breaks, self._distance(dense)[0], dense)
        roots = self._curve.derivative().roots(discontinuity=False, extrapolate=False)
        turns = [
            s for each, span in zip(roots, np.ptp(q, axis=0), strict=True) if span > tolerance for s in each
        ]
        self.reversals = np.interp([s for s in turns if np.isfinite(s)], self._distance(dense)[0], dense)

    def __call__(self, u: np.ndarray) -> np.ndarray:
        """(4, points, joints): q and its first three derivatives by u."""
        s, first, second, third = self._distance(u)[..., None]
        q, slope, bend, twist = (self._curve(s[:, 0], order) for order in range(4))
        jerk = twist * first**3 + 3 * bend * first * second + slope * third
        return np.array([q, slope * first, bend * first**2 + slope * second, jerk])

    def turning(self, u: np.ndarray) -> np.ndarray:
        """By how many rad the direction has turned up to each of these ascending, close points."""
        slope = self._curve(self._distance(u)[0], 1)
        return np.r_[0, _angles(slope[:-1], slope[1:]).clip(max=CORNER).cumsum()]

    def row_at(self, u: float) -> int:
        """The nearest of the given rows."""
        return int(self._rows[np.abs(self._arc - self._distance(np.array([u]))[0]).argmin()])

    def _distance(self, u: np.ndarray) -> np.ndarray:
        """(4, points): the arc length and its derivatives by u."""
        piece = np.searchsorted(self.stops[1:-1], u, "right")
        width, size = np.diff(self.stops)[piece], np.diff(self._corners)[piece]
        share = (u - self.stops[piece]) / width
        found = np.array([size * EASING.deriv(order)(share) / width**order for order in range(4)])
        # Rounding must not carry a point over a corner.
        found[0] = self._corners[piece] + found[0].clip(0, size * (1 - 1e-12))
        return found


def tolerance_for(q: np.ndarray) -> float:
    """The default one or, for noisy or rounded positions (rows, joints), the least that hides the noise.

    A spline through a smooth path needs nodes in proportion to tolerance^(-1/4), and through noise far more.
    """
    if len(q) <= MOST_WAYPOINTS:
        return TOLERANCE
    bends = np.full(len(TRIED_TOLERANCES), np.inf)
    for number, tolerance in enumerate(TRIED_TOLERANCES):
        with suppress(InputError):
            bends[number] = len(Path(q, tolerance).nodes) * tolerance**0.25
    if bends[0] <= 2 * bends.min():
        return TOLERANCE
    needed = float(TRIED_TOLERANCES[np.argmax(bends <= 1.3 * bends.min())])
    if needed > MOST_SMOOTHING:
        advice, needed = f"to keep that out of the motion, raise the tolerance to {needed:g}", TOLERANCE
    else:
        advice = f"the path is smoothed with a tolerance of {needed:g}"
    warnings.warn(f"the plan's positions look noisy: {advice}", RobodynWarning, stacklevel=3)
    return needed


def _distinct_rows(q: np.ndarray, tolerance: float) -> np.ndarray:
    """The first row, the last, and those between that are a tolerance away from the one kept before."""
    rows = [0]
    for row, point in enumerate(q):
        if (step := point - q[rows[-1]]) @ step > tolerance**2:
            rows.append(row)
    return np.array([*rows[:-1], len(q) - 1] if len(rows) > 1 else rows)


def _corners(arc: np.ndarray, points: np.ndarray, span: float) -> list[int]:
    before, after = (np.column_stack([np.interp(arc + d, arc, x) for x in points.T]) for d in (-span, span))
    turns = _angles(points - before, after - points) * (arc > span / 4) * (arc < arc[-1] - span / 4)
    # A slighter kink between two straight lines is a corner too: a curve through it would be no faster.
    around = np.maximum(*(np.interp(arc + d, arc, turns) for d in (-2 * span, 2 * span)))
    sharp = (turns > CORNER) | (turns > np.maximum(8 * around, CORNER / 4))
    # Rows that are far apart can each be a corner, while of close ones only the sharpest is.
    places = np.sort(np.r_[arc, (arc[:-1] + span)[np.diff(arc) > span]])
    heights = np.zeros(len(places))
    arriving, leaving, across = np.linalg.norm([points - before, after - points, after - before], axis=2)
    heights[np.searchsorted(places, arc)] = (arriving + leaving - across) * sharp
    return np.searchsorted(arc, places[find_peaks(heights)[0]]).tolist()


def _spline(arc: np.ndarray, points: np.ndarray, tolerance: float) -> CubicSpline:
    """Through as few of the points as it takes, so that rounding and noise in the rest make no bends."""
    chosen = np.unique(np.searchsorted(arc, np.linspace(arc[0], arc[-1], 5)).clip(max=len(arc) - 1))
    while True:
        spline = CubicSpline(arc[chosen], points[chosen])
        astray = np.linalg.norm(spline(arc) - points, axis=1) > tolerance
        if not astray.any() or len(chosen) > MOST_NODES:
            return spline
        gaps = np.unique(np.searchsorted(chosen, np.flatnonzero(astray)))
        low, high = chosen[gaps - 1], chosen[gaps]
        chosen = np.union1d(chosen, np.searchsorted(arc, (arc[low] + arc[high]) / 2).clip(low + 1, high - 1))


def _angles(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    sizes = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return np.arccos(np.divide((a * b).sum(1), sizes, out=np.ones_like(sizes), where=sizes > 0).clip(-1, 1))


def _too_intricate(what: str) -> InputError:
    return InputError(f"the path has over {what}: time it in parts or, if it is noisy, raise the tolerance")
