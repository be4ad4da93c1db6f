"""The geometry of a plan without its timing: smooth pieces, with a stop at each corner between them."""

import warnings
from contextlib import suppress
from itertools import pairwise

import numpy as np
from numpy.polynomial import Polynomial
from scipy.interpolate import BSpline, PPoly
from scipy.sparse.linalg import spsolve

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.wrapping import MOST_WAYPOINTS
from robodyn.motion.retiming.polyline import CORNER, Polyline, along, angles, too_intricate

MOST_NODES, MOST_PIECES = 5000, 100
TOLERANCE, MOST_SMOOTHING = 2e-4, 0.004  # rad or m, between a plan and its retimed motion
TRIED_TOLERANCES = TOLERANCE * 2.0 ** np.arange(8)
SMOOTH_ENOUGH = 1.2  # times the least roughness that smoothing can give
SPLINE_SHARE = 0.9  # of the tolerance; the rest is for a controller's interpolation
SAMPLES = np.arange(8) / 8  # between two nodes
EASING = Polynomial([0, 0, 0, 10, -15, 6])  # from 0 to 1, with no speed or acceleration at either end


class Path:
    """Positions q(u), for u from 0 to `length`, within `tolerance` of the lines through rows (rows, joints).

    At each stop, q′ and q″ are zero. So any smooth, positive du/dt comes to rest there with a finite jerk,
    and the timing needs no special case for the ends. Rounding a bend never carries q out of `ranges`.

    Attributes:
        stops: the u of the start, of each corner and of the end.
        nodes: the u at which the third derivative jumps.
        reversals: the u at which a joint turns back, so that its friction jumps.
    """

    def __init__(self, q: np.ndarray, tolerance: float, ranges: np.ndarray | None = None) -> None:
        self.tolerance = tolerance
        self.plan = plan = Polyline(q, tolerance)
        if len(plan.corners) > MOST_PIECES + 1:
            raise too_intricate(f"{MOST_PIECES} corners")
        pieces = [
            _spline(plan.arc[a : b + 1], q[a : b + 1], SPLINE_SHARE * tolerance, ranges)
            for a, b in pairwise(plan.corners)
        ]
        breaks = np.concatenate([[0], *(piece.x[1:] for piece in pieces)])
        if len(breaks) > MOST_NODES:
            raise too_intricate(f"{MOST_NODES} bends")
        self._curve = PPoly(np.concatenate([piece.c for piece in pieces], 1), breaks)
        self._corners = plan.arc[plan.corners]
        # With these lengths, the same du/dt on both sides of a stop gives the same jerk.
        self.stops = np.r_[0, np.cumsum((np.diff(self._corners) / plan.arc[-1]) ** (1 / 3))]
        self.length = float(self.stops[-1])
        dense = np.unique(np.linspace(self.stops[:-1], self.stops[1:], 2001))
        self.nodes = np.interp(breaks, self._distance(dense)[0], dense)
        turns = np.concatenate([_reversals(piece, tolerance) for piece in pieces])
        self.reversals = np.interp(turns, self._distance(dense)[0], dense)

    def __call__(self, u: np.ndarray) -> np.ndarray:
        """(4, points, joints): q and its first three derivatives by u."""
        s, first, second, third = self._distance(u)[..., None]
        q, slope, bend, twist = (self._curve(s[:, 0], order) for order in range(4))
        jerk = twist * first**3 + 3 * bend * first * second + slope * third
        return np.array([q, slope * first, bend * first**2 + slope * second, jerk])

    @property
    def roughness(self) -> float:
        """About its duration with a jerk of 1. For a smooth plan, the tolerance hardly changes it."""
        twists = np.linalg.norm(6 * self._curve.c[0], axis=1)
        return float(np.cbrt(twists) @ np.diff(self._curve.x) + np.cbrt(32 * np.diff(self._corners)).sum())

    def turning(self, u: np.ndarray) -> np.ndarray:
        """By how many rad the direction has turned up to each of these ascending, close points."""
        slope = self._curve(self._distance(u)[0], 1)
        return np.r_[0, angles(slope[:-1], slope[1:]).clip(max=CORNER).cumsum()]

    def progress(self, u: np.ndarray, q: np.ndarray) -> np.ndarray:
        """How far along the plan positions (points, joints) are, each of which is near the path at its u."""
        s = self._distance(u)[0]
        piece = np.searchsorted(self.stops[1:-1], u, "right")
        slope = self._curve(s, 1)
        ahead = ((q - self._curve(s)) * slope).sum(1) / np.maximum((slope**2).sum(1), 1)
        return (s + ahead).clip(self._corners[piece], self._corners[piece + 1])

    def row_at(self, u: float) -> int:
        """The nearest of the given rows."""
        return int(np.abs(self.plan.arc - self._distance(np.array([u]))[0]).argmin())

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
    """The default one or, for noisy or coarse positions (rows, joints), the least that smooths them."""
    if len(q) <= MOST_WAYPOINTS:
        return TOLERANCE
    roughness = np.full(len(TRIED_TOLERANCES), np.inf)
    for number, tolerance in enumerate(TRIED_TOLERANCES):
        with suppress(InputError):
            roughness[number] = Path(q, tolerance).roughness
    allowed = roughness[TRIED_TOLERANCES <= MOST_SMOOTHING]
    least = roughness.min() if allowed.min() > 2 * roughness.min() else allowed.min()
    needed = float(TRIED_TOLERANCES[np.argmax(roughness <= SMOOTH_ENOUGH * least)])
    if needed == TOLERANCE:
        return TOLERANCE
    if needed > MOST_SMOOTHING:
        advice = f"to keep that out of the motion, raise the tolerance to {needed:g}"
        needed = TOLERANCE
    else:
        advice = f"the path is smoothed with a tolerance of {needed:g}"
    warnings.warn(f"the plan's positions look noisy or coarse: {advice}", RobodynWarning, stacklevel=3)
    return needed


def _spline(arc: np.ndarray, points: np.ndarray, tolerance: float, ranges: np.ndarray | None) -> PPoly:
    """Within the tolerance of the lines through the points, with few nodes, so that noise makes no bends."""
    nodes = arc[[0, -1]]
    rows = np.union1d(arc, (arc[:-1] + arc[1:]) / 2)
    while True:
        s = np.union1d(rows, nodes[:-1, None] + np.diff(nodes)[:, None] * SAMPLES)
        lines = along(s, arc, points)
        lines[[0, -1]] = points[[0, -1]]  # of a pause's rows, the outermost
        spline = _least_squares(s, lines, nodes, ranges)
        # Between two samples the plan is straight, and the spline bulges no more than its curvature lets it.
        errors, bends = np.linalg.norm([spline(s) - lines, spline(s, 2)], axis=2)
        worst = np.maximum(errors[:-1], errors[1:]) + np.maximum(bends[:-1], bends[1:]) * np.diff(s) ** 2 / 8
        missed = np.linalg.norm(spline(arc) - points, axis=1) > tolerance  # a pause's rows share one sample
        if not len(astray := np.r_[s[:-1][worst > tolerance], arc[missed]]):
            return spline
        gaps = np.unique(np.searchsorted(nodes[1:-1], astray, "right"))
        if len(nodes) > MOST_NODES or np.diff(nodes)[gaps].min() < 1e-3 * tolerance:
            raise too_intricate(f"{MOST_NODES} bends")
        nodes = np.union1d(nodes, (nodes[gaps] + nodes[gaps + 1]) / 2)


def _least_squares(s: np.ndarray, q: np.ndarray, nodes: np.ndarray, ranges: np.ndarray | None) -> PPoly:
    """The cubic spline with these nodes that is nearest to q(s), and has its ends."""
    knots = np.pad(nodes, 3, "edge")
    basis = BSpline.design_matrix(s, knots, 3).tocsc()
    inner = basis[:, 1:-1]
    weights = np.gradient(s)[:, None]
    # About the start, so that a joint that does not move stays exactly where it is.
    rest = q - q[0] - basis[:, [-1]] @ (q[-1:] - q[0])
    weighted = inner.multiply(weights).T
    found = spsolve((weighted @ inner).tocsc(), weighted @ rest).reshape(-1, q.shape[1])
    points = np.r_[q[:1], q[0] + found, q[-1:]]
    if ranges is not None:  # a B-spline stays within the hull of its control points
        points[1:-1] = points[1:-1].clip(*ranges.T)
    spline = BSpline(knots, points - q[0], 3)
    powers = [spline(nodes[:-1], 3) / 6, spline(nodes[:-1], 2) / 2, spline(nodes[:-1], 1)]
    return PPoly(np.array([*powers, q[0] + spline(nodes[:-1])]), nodes)


def _reversals(piece: PPoly, tolerance: float) -> np.ndarray:
    """The arc lengths at which a joint that moves turns back."""
    roots = piece.derivative().roots(discontinuity=False, extrapolate=False)
    turns = [each[np.isfinite(each)] for each in roots]
    moving = np.ptp(piece(np.concatenate([piece.x, *turns])), axis=0) > tolerance
    return np.concatenate([[], *(each for each, moves in zip(turns, moving, strict=True) if moves)])
