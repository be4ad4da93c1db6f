"""`robodyn.excite`: the motion to record next."""

import math
import warnings
from dataclasses import dataclass, field
from numbers import Real

import numpy as np
import torch
from numpy.typing import ArrayLike

from robodyn import defaults
from robodyn.bayes.arrays import seeded
from robodyn.checks.findings import MAX_RISK
from robodyn.checks.given_limits import Limits, Ranges, largest_magnitudes, probability
from robodyn.checks.joint_limits import JointLimits
from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.log import Log, build_log
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.motion.excitation.constraints import ranges_and_start
from robodyn.motion.excitation.information import Information
from robodyn.motion.excitation.search import SAMPLES, Search
from robodyn.motion.excitation.spline import DEGREE, Bounds, sample

SPACING = 0.4  # s between knots, at the least
SECONDS = 2, 120
RATES = 10, 10_000
PEAK_SPEED = 2.0  # of a typical motion, relative to its root mean square


@dataclass(frozen=True, eq=False)
class Excitation:
    """A designed motion, which starts and ends at rest in one pose.

    Attributes:
        log: its times, positions, speeds and accelerations.
        information: what recording it is expected to teach the model, in nats.
        risk: the probability, by the model, that any effort exceeds its limit at any time.
    """

    log: Log
    information: float
    risk: float
    _points: np.ndarray = field(repr=False)
    _spacing: float = field(repr=False)

    def at(self, t: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """q, qd and qdd (..., joints) at any times (...), in seconds. Before and after, it rests."""
        return sample(self._points, self._spacing, np.asarray(t, dtype=float))


@torch.no_grad()
def excite(
    model: InverseDynamics,
    limits: Limits,
    *,
    seconds: float = defaults.EXCITATION_SECONDS,
    positions: Ranges | None = None,
    speeds: Limits | None = None,
    accelerations: Limits | None = None,
    start: ArrayLike | None = None,
    max_risk: float = MAX_RISK,
    rate: float = defaults.EXCITATION_RATE,
    seed: int = 0,
    progress: bool = False,
) -> Excitation:
    """Design the smooth motion within limits that would teach the model most. It knows nothing of collisions.

    Args:
        limits: the largest allowed |effort|, as for `robodyn.check`. Every joint needs one.
        positions: each joint's lower and upper end, in rad or m: (joints, 2), a mapping by name, or the path
            of a URDF. By default the range of the fitted log.
        speeds, accelerations: their largest magnitudes: one number, one per joint, or a mapping by name. By
            default twice the log's typical speed, and whatever acceleration the efforts allow.
        start: the pose (joints,) in which it starts and ends. By default the log's mean.
        max_risk: the accepted probability that any effort exceeds its limit at any time.
        rate: of the result's rows, in Hz. `seconds` is rounded to a whole number of them.
    """
    search = set_up(model, limits, seconds, positions, speeds, accelerations, start, max_risk, rate)
    rng = np.random.default_rng(seeded(seed).initial_seed())
    period = search.spacing / SAMPLES
    points = search.run(Information(model, period, search.states(search.resting)).choose, rng, progress)
    stuck = (np.ptp(points, axis=0) == 0) & (search.bounds.lowest < search.bounds.highest)
    if stuck.any():
        names = model.joints.listed(stuck)
        warnings.warn(f"the effort limits leave no room to move {names}", RobodynWarning, stacklevel=3)
    q, qd, qdd = sample(points, search.spacing, search.t)
    log = build_log({"t": search.t, "q": q, "qd": qd, "qdd": qdd}, np.zeros(len(q), int), model.joints)
    log.origin = "plan"
    information = Information(model, period, search.states(points)).total
    return Excitation(log, information, search.risk(points), points, search.spacing)


def set_up(
    model: InverseDynamics,
    limits: Limits,
    seconds: float,
    positions: Ranges | None,
    speeds: Limits | None,
    accelerations: Limits | None,
    start: ArrayLike | None,
    max_risk: float,
    rate: float,
) -> Search:
    """The search for `excite`'s arguments, which are checked here."""
    scales = core_of(model).scales
    joints = model.joints
    if not all(joints.actuated):
        raise InputError("a robot with a passive joint cannot follow a given motion, so none can be designed")
    for name, value, (low, high) in (("seconds", seconds, SECONDS), ("rate", rate, RATES)):
        if not isinstance(value, Real) or not low <= float(value) <= high:
            raise InputError(f"{name} must be a number from {low} to {high:,}, not {value!r}")
    allowed = JointLimits(model, limits, positions, None)
    efforts = allowed.efforts
    if (unlimited := np.isinf(efforts).any(axis=1)).any():
        name = joints.names[unlimited.argmax()]
        raise InputError(f"the motion will use all the effort that it may, so {name} needs a limit too")
    ranges, pose = ranges_and_start(positions, start, allowed.positions, model)
    t = np.arange(round(seconds * rate) + 1) / rate
    asked = largest_magnitudes("speeds", speeds, joints)
    fastest = np.where(np.isfinite(asked), asked, PEAK_SPEED * scales.speed.cpu().double().numpy())
    # What was not asked for keeps within a URDF's limits, or `check` would refuse the motion.
    fastest = np.minimum(fastest, allowed.speeds) if speeds is None else fastest
    hardest = largest_magnitudes("accelerations", accelerations, joints)
    # The hardest acceleration is a reversal at full speed from one knot to the next. So the knots are spread
    # until it is allowed, and where the motion is too short for that, the speed gives way.
    least_periods = math.ceil(rate * max(SPACING, (2 * fastest / hardest).max()) - 1e-9)
    intervals = max((len(t) - 1) // least_periods, DEGREE + 1)
    # With each knot on a row, a controller's cubic or quintic through the rows is the very same motion.
    spacing = float(t[(len(t) - 1) // intervals])
    bounds = Bounds(ranges[:, 0], ranges[:, 1], spacing * np.minimum(fastest, hardest * spacing / 2))
    return Search(model, pose, bounds, efforts, probability("max_risk", max_risk), intervals, spacing, t)
