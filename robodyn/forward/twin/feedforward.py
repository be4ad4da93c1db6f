"""`robodyn.feedforward`: the targets that make a twin follow a plan.

It is iterative learning control on the twin. Each round corrects the targets by the error of a rollout,
through the regularised inverse of each servo's small-signal response.
"""

import warnings

import numpy as np

from robodyn.errors import InputError, RobodynWarning
from robodyn.forward.twin.dynamics import Twin
from robodyn.forward.twin.recording import interpolated, period_of
from robodyn.logs.log import Log, episode_slices, require_log, signals_of, with_signals

ROUNDS = 30
LENGTHS = np.array([1.0, 0.5, 0.2])  # of a correction, tried side by side
LEAST_RESPONSE = 0.1  # frequencies that a servo passes less are not corrected, or the targets would jump
RESPONSE_TIME = 2.0  # s
REACH = 1.5  # times the largest following error that the log showed: a target goes no further from the plan
FOLLOWED = 0.3  # of the error without feedforward


def feedforward(dynamics: Twin, plan: Log) -> Log:
    """The plan, with the `target` that makes the robot follow its `q` despite sag, friction and lag.

    Args:
        dynamics: from `fit_forward` on a log with targets.
        plan: with a clock, which need not be the twin's. Each episode starts at its first row's state.
    """
    if not isinstance(dynamics, Twin):
        raise InputError("feedforward needs a twin, which fit_forward makes of a log with targets")
    require_log(plan)
    period = period_of(plan)
    columns = dynamics.spec.columns_in(plan)
    assert plan.t is not None
    target = plan.q.copy()
    for rows in episode_slices(plan.episode):
        t, q = plan.t[rows], plan.q[rows][:, columns]
        ticks = np.arange(t[0], t[-1] + dynamics.dt / 2, dynamics.dt)
        if len(ticks) > 2:
            found = _targets(dynamics, interpolated(ticks, t, q))
            # A target that is held for longer acts later.
            target[rows, columns] = interpolated(t + (period - dynamics.dt) / 2, ticks, found)
    aimed = with_signals(plan, signals_of(plan) | {"target": target})
    aimed.origin = "plan"
    return aimed


def _targets(twin: Twin, path: np.ndarray) -> np.ndarray:
    """(rows, joints), for positions on the twin's clock."""
    rows, joints = path.shape
    extra = round(RESPONSE_TIME / twin.dt)
    # The path goes on and comes to rest, because the last targets act after its end.
    coasting = np.cumsum(np.exp(-np.arange(extra) * 8 / extra))[:, None]
    path = np.r_[path, path[-1] + (path[-1] - path[-2]) * coasting]
    start = twin.whole_state(np.r_[path[0], (path[1] - path[0]) / twin.dt], path[0])
    size = 2 * len(path)
    response = np.fft.rfft(_impulse_response(twin, path.mean(0), extra), size, axis=0)
    inverse = response.conj() / (np.abs(response) ** 2 + LEAST_RESPONSE**2)
    reach = REACH * np.array(twin.spec.shown.following_error)

    def errors(targets: np.ndarray) -> np.ndarray:
        return path[1:] - twin.simulate(start, targets[..., :-1, :])[0][..., :joints]

    targets = path
    error = first = errors(targets)
    for _ in range(ROUNDS):
        change = np.fft.irfft(inverse * np.fft.rfft(error, size, axis=0), size, axis=0)[: len(path)]
        trials = (targets + LENGTHS[:, None, None] * change).clip(path - reach, path + reach)
        costs = np.square(np.concatenate([errors(trials), error[None]])).sum(1)
        if (chosen := costs.argmin(0)).min() == len(LENGTHS):
            break
        targets = np.concatenate([trials, targets[None]])[chosen, :, np.arange(joints)].T
        error = errors(targets)
    left, before = (np.abs(each[:rows]).mean(0) for each in (error, first))
    if (missed := left > np.maximum(FOLLOWED * before, 2 * np.array(twin.spec.held_out_error))).any():
        names = twin.joints.listed(missed)
        message = f"{names} cannot follow the plan with targets like the logged ones: slow the plan down"
        warnings.warn(message, RobodynWarning, stacklevel=3)
    return targets[:rows]


def _impulse_response(twin: Twin, pose: np.ndarray, steps: int) -> np.ndarray:
    """(steps, joints): of each position to its own target, in slow motion so that friction does not stick."""
    joints, shown = len(pose), twin.spec.shown
    speed = 0.1 * np.array(shown.speed)
    ramp = pose + speed * twin.dt * np.arange(-steps, steps)[:, None]
    nudge = np.maximum(0.02 * np.array(shown.following_error), 1e-4)
    nudges = np.r_[np.zeros((1, joints)), np.diag(nudge)]  # none, and then each joint's
    targets = ramp + nudges[:, None] * (np.arange(2 * steps) >= steps)[:, None]
    q = twin.simulate(np.r_[ramp[0], speed], targets)[0][:, steps:, :joints]
    rise = np.diagonal(q[1:] - q[0], axis1=0, axis2=2) / nudge
    return np.diff(rise, axis=0, prepend=0)
