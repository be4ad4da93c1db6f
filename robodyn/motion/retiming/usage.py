"""How much of each limit a motion uses."""

from dataclasses import dataclass, replace

import numpy as np

from robodyn.checks.joint_limits import effort_shares
from robodyn.models.inverse import InverseDynamics
from robodyn.models.rows import LARGEST_SIGNAL
from robodyn.motion.retiming.timing import Timing

LEAST_RISE = 0.02  # s to the peak acceleration, where no jerk limit is given


@dataclass(frozen=True)
class Usage:
    """The share of each limit that a motion uses. At 1, an effort exceeds its limit with `row_risk`."""

    model: InverseDynamics
    efforts: np.ndarray  # (joints, 2)
    kinematic: np.ndarray  # (3, joints): the limits of speed, acceleration and jerk
    row_risk: float
    period: float  # s between the rows of the result

    def __call__(self, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray, jerk: np.ndarray) -> np.ndarray:
        """(points, limits), also for a controller that interpolates between the rows.

        A cubic has the straight line that is nearest to the acceleration. That overshoots where a ramp ends,
        unless the acceleration would be allowed even if it went on for half a period, either way.
        """
        speeds, accelerations, jerks = self.kinematic
        shares = [qd / speeds, jerk / jerks]
        efforts = []
        for reached in (qdd - jerk * self.period / 2, qdd + jerk * self.period / 2):
            shares.append(reached / accelerations)
            efforts += [*self.effort_shares(q, qd, reached)] if np.isfinite(self.efforts).any() else []
        return np.hstack([*shares, *np.negative(shares), *efforts])

    def with_some_jerk_limit(self, timing: Timing) -> "Usage":
        """Without one, the acceleration would jump and ring between the points at which it is limited."""
        peaks = np.abs(timing.motion(timing.fine)[2]).max(0)
        *lower, jerks = self.kinematic
        own = np.maximum(peaks, peaks.max() / 4) / LEAST_RISE
        return replace(self, kinematic=np.array([*lower, np.where(np.isinf(jerks), own, jerks)]))

    def effort_shares(self, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray) -> np.ndarray:
        """(2, points, joints): of the upper and of the lower limit."""
        state = (signal.clip(-LARGEST_SIGNAL / 100, LARGEST_SIGNAL / 100) for signal in (q, qd, qdd))
        low, high = self.model.predict(*state).interval(1 - 2 * self.row_risk)
        shares = effort_shares(low, high, self.efforts)
        return np.nan_to_num(shares, nan=LARGEST_SIGNAL, posinf=LARGEST_SIGNAL)
