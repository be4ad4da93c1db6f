"""The probability that a planned motion exceeds an effort limit."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import BPoly

from robodyn.checks import exceedance
from robodyn.models.inverse import InverseDynamics
from robodyn.motion.interpolation import times_between


def risk_of_rows(
    model: InverseDynamics, state: Sequence[np.ndarray], period: float, efforts: np.ndarray
) -> float:
    """As `robodyn.check` gives it, for q, qd and qdd (rows, joints) that are `period` seconds apart."""
    q, qd, qdd = state
    margins = exceedance.margins(model.core.standardiser(), model.predict(q, qd, qdd), qd, efforts)
    per_joint = exceedance.trajectory_risk(margins, np.zeros(len(q)), period, model.core.baseline)
    return exceedance.any_of(per_joint)


def risk_between_rows(model: InverseDynamics, curve: BPoly, efforts: np.ndarray) -> float:
    """The same for a controller that follows one of `controller_curves`."""
    t = times_between(curve.x).ravel()
    return risk_of_rows(model, [curve(t, order) for order in range(3)], curve.x[-1] / len(t), efforts)
