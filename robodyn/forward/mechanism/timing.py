"""The time step, the velocities' lag and the actions' delay, by regressions that need no linkage."""

import torch
from msgspec.structs import replace
from torch import Tensor

from robodyn.bayes.linalg import identity
from robodyn.forward.mechanism.observer import Observer
from robodyn.forward.mechanism.rows import Rows, in_force, size_of
from robodyn.forward.mechanism.structure import Structure

NOMINAL_STEP = 0.02  # s, where neither the user nor a velocity tells it
SIGNIFICANT = 3.0  # standard deviations
LEAST_LAG = 0.05  # steps
CLEAR_DELAY = 5.0  # nats by which a delay must explain the rows better than none
ROWS_A_STEP = 4  # that a delay needs to be looked for


def timed(stated: Structure, dq: Tensor, rows: Rows) -> Structure:
    """With the time step and the lag, by a robust regression of the positions' changes on the velocities."""
    seen = [joint.velocity is not None for joint in stated.joints or ()]
    if not any(seen):
        return replace(stated, dt=stated.dt or NOMINAL_STEP, velocity_lag=stated.velocity_lag or 0.0)
    dq, qd, dqd = (values[rows.scored][:, seen] for values in (dq, rows.qd, rows.dqd))
    design = torch.stack([qd + dqd / 2, dqd], -1)
    size = size_of(dq)
    weights = 1 / size.expand_as(dq)
    for _ in range(8):
        solution = torch.linalg.pinv((design * weights[..., None]).flatten(0, 1)) @ (dq * weights).flatten()
        errors = dq - design @ solution
        weights = 1 / errors.hypot(2 * errors.abs().median(0).values + 1e-3 * size)
    dt, late = solution.tolist()
    dt = stated.dt or dt
    lag = stated.velocity_lag
    if lag is None:
        clear = abs(late) * (dqd * weights).norm() > SIGNIFICANT and abs(late) > LEAST_LAG * dt > 0
        lag = min(max(late / dt, -1.0), 1.0) if clear else 0.0
    return replace(stated, dt=dt, velocity_lag=lag)


def scan_delays(rows: Rows, observer: Observer, dt: float, lag: float) -> tuple[float, float]:
    """The delay, to half a step, whose actions explain the accelerations best; and their misfit in nats.

    A linear model leaves errors that change slowly, as the actions may. So measured accelerations are
    differenced from row to row, which keeps the actions' sudden changes and little else.
    """
    longest = min(rows.actions.shape[1] - 1, len(rows.q) // ROWS_A_STEP)
    delays = torch.arange(2 * longest + 1).to(rows.q) / 2
    qdd, innovations = observer.measured(rows, torch.zeros_like(rows.q), dt, lag)
    q = rows.q + rows.dq / 2
    state = torch.cat([torch.ones_like(q[:, :1]), q, rows.qd + rows.dqd / 2], 1)
    design = torch.cat([state.expand(len(delays), -1, -1), in_force(rows.actions, delays[:, None])], 2)
    signals = torch.cat(
        [design[:, :, None].expand(-1, -1, q.shape[1], -1), qdd[..., None].expand(len(delays), -1, -1, -1)], 3
    )
    differenced = (signals - signals.roll(1, 1)) * rows.follows[:, None, None]
    signals = innovations(signals.where(observer.is_unseen[:, None], differenced)).transpose(1, 2)
    misfits = _robust_misfit(signals[..., :-1], signals[..., -1:]).sum(1)
    best = int((misfits + CLEAR_DELAY * (delays > 0) + delays).nan_to_num(torch.inf).argmin())
    return float(delays[best]), float(misfits[best])


def _robust_misfit(design: Tensor, target: Tensor) -> Tensor:
    """In nats, of regressions (..., rows, columns) on targets (..., rows, 1) under a Student-t."""
    design = design / (design.norm(dim=-2, keepdim=True) + 1e-300)
    floor = 1e-6 * target.square().mean(-2, keepdim=True) + 1e-300
    weights = torch.ones_like(target)
    for _ in range(5):
        weighted = (design * weights).mT
        ridge = 1e-6 * identity(design.shape[-1], design)
        solution = torch.linalg.solve(weighted @ design + ridge, weighted @ target)
        squares = (target - design @ solution).square()
        variance = (weights * squares).mean(-2, keepdim=True) + floor
        weights = 4 / (3 + squares / variance)
    return (variance.log() / 2 - 2 * weights.log()).sum((-2, -1))
