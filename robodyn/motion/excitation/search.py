"""The search for a motion within limits: stretch by stretch, the best of a pool of variations is kept.

Variations whose predicted effort comes too near a limit are dropped. Of the others, the best has the largest
information gain, given the rest of the motion.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from tqdm import trange

from robodyn.checks.joint_limits import effort_shares
from robodyn.errors import InputError
from robodyn.models.inverse import InverseDynamics
from robodyn.motion.excitation.information import State
from robodyn.motion.excitation.spline import DEGREE, Bounds, sample, variations
from robodyn.motion.risk import risk_of_rows

SAMPLES = 4  # between two knots, starting on one, where the acceleration has its extremes
STRETCH = 14  # control points
POOL = 48  # variations of a stretch
SWEEPS = 6  # pools per control point
CHANCES = 2  # per second, among which the accepted risk is first shared out
LONGEST_PERIOD = 0.01  # s: rows that are farther apart may miss an effort's peak
SHRINKINGS = (*(0.98**count for count in range(10)), *(0.8**count for count in range(1, 15)), 0.0)


@dataclass(frozen=True)
class Search:
    model: InverseDynamics
    start: np.ndarray  # (joints,), also the end
    bounds: Bounds
    efforts: np.ndarray  # (joints, 2), their limits
    max_risk: float
    intervals: int  # between the knots
    spacing: float  # s, of each
    t: np.ndarray  # s, the rows of the result, by the last of which the motion has ended

    @property
    def resting(self) -> np.ndarray:
        return np.tile(self.start, (self.intervals + DEGREE, 1))

    def states(self, points: np.ndarray) -> State:
        """The few samples by which the search judges control points (..., count, joints)."""
        t = np.arange((points.shape[-2] - DEGREE) * SAMPLES) * self.spacing / SAMPLES
        like = self.model.core.anchor
        return tuple(torch.from_numpy(signal).to(like) for signal in sample(points, self.spacing, t))

    def risk(self, points: np.ndarray) -> float:
        """That any effort exceeds its limit at any time: as `robodyn.check` gives it, or between far rows."""
        clocks = [self.t]
        if self.t[1] > LONGEST_PERIOD:
            clocks.append(np.arange(0, self.t[-1], LONGEST_PERIOD))
        return max(
            risk_of_rows(self.model, sample(points, self.spacing, t), t[1], self.efforts) for t in clocks
        )

    def run(
        self, choose: Callable[[State], int], rng: np.random.Generator, progress: bool = False
    ) -> np.ndarray:
        """The control points. `choose` picks from a pool of stretches, whose first is the present one."""
        points = self.resting
        if not (risk := self.risk(points)) <= self.max_risk:
            raise InputError(
                f"even resting in the start pose has a risk of {risk:.1%} of exceeding an effort limit: "
                "start in a pose that takes less effort, or nearer to the fitted log"
            )
        length = min(STRETCH, len(points))
        for _ in trange(SWEEPS * self.intervals, desc="Designing", disable=not progress, leave=False):
            # Drawn beyond both ends and clipped, or the outer points would rarely be in a stretch.
            first = np.clip(rng.integers(-DEGREE, len(points) - length + DEGREE + 1), 0, len(points) - length)
            pool = variations(points[first : first + length], self.bounds, POOL, rng)
            states = self.states(pool)
            allowed = self._allowed(states)
            choice = choose(tuple(signal[allowed] for signal in states))
            points[first : first + length] = pool[allowed[choice]]
        # So far the risk was limited row by row. Shrinking towards the start keeps every other limit.
        smaller = (self.start + share * (points - self.start) for share in SHRINKINGS)
        return next(points for points in smaller if self.risk(points) <= self.max_risk)

    def _allowed(self, pool: State) -> list[int]:
        """The stretches whose efforts keep clear of the limits, or at least as clear as the first one's."""
        low, high = self.model.predict(*pool).interval(1 - max(self.max_risk / (CHANCES * self.t[-1]), 1e-12))
        shares = effort_shares(low.numpy(force=True), high.numpy(force=True), self.efforts)
        load = np.nan_to_num(shares.max((0, 2, 3)), nan=np.inf)
        return np.flatnonzero(load <= max(load[0], 1)).tolist()
