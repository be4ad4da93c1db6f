"""A timing of a path, and the search for the fastest one by a sequence of linear programs.

A timing is b = (du/dt)² as a B-spline in u. Accelerations and rigid-body efforts are linear in b and b′, so
few programs are needed. Friction, error bars and jerk are linearised anew in each.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline, CubicHermiteSpline
from scipy.optimize import linprog
from scipy.signal import find_peaks

from robodyn.motion.retiming.path import Path

DEGREE = 2  # so that the acceleration is continuous, and the jerk finite
LEAST_KNOTS, KNOTS_A_PIECE, KNOTS_A_RADIAN = 50, 20, 3
FINE = 16  # points between two knots, for integrals and for the last look at the limits
CONSTRAINED = np.array([1e-6, 0.25, 0.5, 0.75, 1 - 1e-6])  # places between two knots
NEAR_A_REVERSAL = np.array([2e-4, 6e-4, 2e-3])  # s
STEP = 0.01  # of the finite differences, relative
CLOSE_ENOUGH = 2e-3  # relative, for the duration and the limits
FASTEST = 1e5  # b, in 1/s²: where no limit holds the motion back

# From q, qd, qdd and jerk, each (points, joints), to (points, limits): the share of each limit that they use.
Usage = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def motion_of(geometry: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, ...]:
    """q, qd, qdd and jerk from the path's derivatives (4, points, joints), and b with its own (3, points)."""
    q, first, second, third = geometry
    square, slope, bend = b[..., None]
    jerk = np.sqrt(square) * (third * square + 1.5 * second * slope + first * bend / 2)
    return q, first * np.sqrt(square), second * square + first * slope / 2, jerk


@dataclass(frozen=True)
class Timing:
    path: Path
    knots: np.ndarray  # from 0 to the path's length
    coefficients: np.ndarray  # positive
    watched: tuple[float, ...] = ()  # further places at which the limits are kept

    @classmethod
    def steady(cls, path: Path, duration: float) -> "Timing":
        """A minimum-jerk motion from each stop to the next."""
        knots = np.linspace(0, path.length, 50 * len(path.stops))
        return cls(path, knots, np.full(len(knots) + DEGREE - 1, (path.length / duration) ** 2))

    @cached_property
    def spline(self) -> BSpline:
        return BSpline(np.pad(self.knots, DEGREE, "edge"), self.coefficients, DEGREE)

    @cached_property
    def fine(self) -> np.ndarray:
        return np.r_[self.between_knots(np.arange(FINE) / FINE), self.path.length]

    @cached_property
    def times(self) -> np.ndarray:
        """At which the `fine` points are reached."""
        ends, middles = (self.spline(u) ** -0.5 for u in (self.fine, (self.fine[:-1] + self.fine[1:]) / 2))
        return np.r_[0, np.cumsum(np.diff(self.fine) * (ends[:-1] + 4 * middles + ends[1:]) / 6)]

    @cached_property
    def stop_times(self) -> np.ndarray:
        return CubicHermiteSpline(self.fine, self.times, self.spline(self.fine) ** -0.5)(self.path.stops)

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    def between_knots(self, shares: np.ndarray) -> np.ndarray:
        return (self.knots[:-1, None] + np.diff(self.knots)[:, None] * shares).ravel()

    def places(self, t: np.ndarray) -> np.ndarray:
        """The u at these times."""
        speeds = self.spline(self.fine) ** 0.5
        return CubicHermiteSpline(self.times, self.fine, speeds)(t).clip(0, self.path.length)

    def motion(self, u: np.ndarray) -> tuple[np.ndarray, ...]:
        return motion_of(self.path(u), np.array([self.spline(u, order) for order in range(3)]))

    def regridded(self, density: float) -> "Timing":
        """About the same timing, with knots that are dense where it is slow, and where the path bends."""
        path = self.path
        u = np.union1d(self.fine, self.path.nodes)
        pieces = np.interp(u, path.stops, range(len(path.stops)))
        shape = KNOTS_A_PIECE * pieces + KNOTS_A_RADIAN * path.turning(u)
        elapsed = np.interp(u, self.fine, self.times)
        count = density * (shape / 2 + (LEAST_KNOTS + shape[-1]) * elapsed / self.duration)
        knots = np.interp(np.linspace(0, count[-1], round(count[-1])), count, u)
        centres = np.convolve(np.pad(knots, DEGREE - 1, "edge"), np.ones(DEGREE) / DEGREE, "valid")
        return Timing(path, knots, self.spline(centres))

    def watching_excesses(self, usage: Usage) -> "Timing":
        """The same, but a further search will also look where this breaks a limit between its points."""
        peaks = find_peaks(usage(*self.motion(self.fine)).max(1), 1 + CLOSE_ENOUGH)[0]
        return replace(self, watched=(*self.watched, *self.fine[peaks]))

    def fastest(self, usage: Usage, radius: float, most_steps: int) -> "Timing":
        """The fastest timing on these knots. At first, a step may change b by a factor of 1 + `radius`.

        Where no timing keeps the limits, it is one that breaks them least.
        """
        nodes = self.path.nodes[1:-1]
        turns = self.path.reversals[:, None]
        around_turns = turns + np.r_[0, NEAR_A_REVERSAL, -NEAR_A_REVERSAL] * np.sqrt(self.spline(turns))
        around_nodes = np.r_[nodes - 1e-5, nodes + 1e-5]
        u = np.r_[self.between_knots(CONSTRAINED), around_nodes, around_turns.ravel(), self.watched]
        u = np.sort(u).clip(0, self.path.length)
        geometry = np.tile(self.path(u), (1, 4, 1))
        bases = self._bases(u)
        timing = self
        widths = np.gradient(u)
        for _ in range(most_steps):
            relative = [basis @ _diagonal(timing.coefficients) for basis in bases]
            b = np.array([basis.sum(1) for basis in relative])
            steps = STEP * (np.abs(b) + b[0] * np.array([[0], [10], [100]]))
            nudged = np.hstack([b, *(b + steps * unit[:, None] for unit in np.eye(3))])
            used, *others = np.split(usage(*motion_of(geometry, nudged)), 4)
            slopes = (others - used) / steps[..., None]
            gains = widths * b[0] ** -1.5 @ relative[0] / (2 * timing.duration)
            most = np.minimum(radius, FASTEST / timing.coefficients - 1).clip(0)
            change = _best_change(used, slopes, relative, gains, -radius / (1 + radius), most)
            before = timing.duration
            timing = replace(timing, coefficients=timing.coefficients * (1 + change))
            progress = abs(before / timing.duration - 1)
            if progress < CLOSE_ENOUGH and used.max() < 1 + 5 * CLOSE_ENOUGH:
                break
            if progress < 0.05 * radius:
                radius /= 2
        return timing

    def _bases(self, u: np.ndarray) -> list[sparse.csr_array]:
        """From the coefficients to b, b′ and b″ at these points."""
        knots = self.spline.t
        derivative = _diagonal(np.ones(len(self.coefficients)))
        bases = []
        for degree in range(DEGREE, DEGREE - 3, -1):
            bases.append(BSpline.design_matrix(u, knots, degree) @ derivative)
            knots = knots[1:-1]
            if degree:
                rates = degree / (knots[degree:] - knots[:-degree])
                derivative = _diagonal(rates) @ (derivative[1:] - derivative[:-1])
        return bases


def _best_change(
    used: np.ndarray,
    slopes: np.ndarray,
    bases: list[sparse.csr_array],
    gains: np.ndarray,
    least: float,
    most: np.ndarray,
) -> np.ndarray:
    """The relative change of the coefficients that gains most time within the linearised limits.

    Each point has a costly slack, so the program always has a solution.
    """
    sizes = np.array([abs(basis).sum(1) for basis in bases])
    reach = most.max(initial=-least) * (np.abs(slopes) * sizes[..., None]).sum(0)
    point, limit = np.nonzero(used + reach > 1)
    rows = sum(
        _diagonal(slope[point, limit]) @ basis[point] for slope, basis in zip(slopes, bases, strict=True)
    )
    slacks = _diagonal(np.ones(len(used)))[point]
    bounds = np.r_[np.c_[np.full_like(most, least), most], np.tile([0, np.inf], (len(used), 1))]
    costs = np.r_[-gains, np.ones(len(used))] * len(gains)
    found = linprog(costs, sparse.hstack([rows, -slacks]), 1 - used[point, limit], bounds=bounds)
    return found.x[: len(gains)] if found.success else np.zeros_like(gains)


def _diagonal(values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values, np.diag_indices(len(values))), 2 * values.shape)
