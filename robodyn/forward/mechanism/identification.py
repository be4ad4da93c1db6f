"""From the joints' transitions to their physics: the search, whole steps, stops and pruning."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor

from robodyn.forward.mechanism.least_squares import Fit
from robodyn.forward.mechanism.linkage import (
    DRY,
    GAINS,
    LOG_ROTOR,
    SPRING,
    VISCOUS,
    Motion,
)
from robodyn.forward.mechanism.physics import Physics
from robodyn.forward.mechanism.pruning import pruned
from robodyn.forward.mechanism.search import Found, polished, search
from robodyn.forward.mechanism.stops import find_stops
from robodyn.forward.mechanism.structure import Structure

SEARCH_ERRORS, FINALIST_ROWS, FINAL_ROWS, FINALISTS = 192, 250, 800, 3  # errors are rows × joints
MIDPOINT_ERROR, STEP_ERROR = (
    0.01,
    0.002,
)  # of an acceleration: what the midpoint rule and a whole step may miss
ROUNDS, STEPS = 3, 5
SIGNIFICANT = 3.0  # standard deviations
LEAST_LAG = 0.05  # steps
LEAST_SLIP = 0.02  # of a joint's typical speed


class Transitions(NamedTuple):
    """All are (rows, joints or actions)."""

    q: Tensor
    qd: Tensor
    action: Tensor
    previous: Tensor
    dq: Tensor
    dqd: Tensor

    def take(self, rows: Tensor) -> "Transitions":
        return Transitions(*(values[rows] for values in self))

    def at_most(self, count: int) -> "Transitions":
        return self.take(torch.linspace(0, len(self.q) - 1, min(count, len(self.q))).round().long())


def identify(
    rows: Transitions, stated: Structure, generator: torch.Generator, earlier: Physics | None
) -> Physics | None:
    """The physics in float64, or None if the positions do not follow the velocities."""
    joints, structure = stated.joints or (), _timed(stated, rows.dq, rows)
    if not (structure.dt or 0) > 0:
        return None
    fit = _midpoint_fit(rows, structure)
    start = None if earlier is None else _carried_over(earlier, fit)
    few, more = (
        _at_midpoints(fit, rows.at_most(count), structure)
        for count in (max(48, SEARCH_ERRORS // len(joints)), FINALIST_ROWS)
    )
    ranked = search(few, joints, structure.delay or 0.0, generator, start)
    finalists = [each for each in ranked[:FINALISTS] if each.score < ranked[0].score + len(few.previous)]
    found = min(
        (
            polished(more, each.topology, each.table[None], each.delay[None], 2 * STEPS)
            for each in [*finalists, *([start] if start else [])]
        ),
        key=lambda each: each.score,
    )

    sample, fit = (
        rows.at_most(FINAL_ROWS),
        replace(fit, least_noise=fit.least_noise * STEP_ERROR / MIDPOINT_ERROR),
    )
    for number in range(ROUNDS):
        physics = _physics(found, fit, rows, structure)
        if (
            number == 1
        ):  # the trapezoid rule misses how the acceleration changes within a step, which is now known
            step = physics.advance(*sample[:4])
            bend = (step.dq - physics.dt * sample.qd - physics.travel(step.dqd)).nan_to_num()
            structure = _timed(stated, sample.dq - bend, sample)
            physics = _physics(found, fit, rows, structure)
        fit = _at_whole_steps(fit, physics, sample)
        found = polished(fit, found.topology, found.table[None], found.delay[None], STEPS)
        if number < ROUNDS - 1:
            fit, found = pruned(fit, found, gains=number == 0)
    physics = _physics(found, fit, rows, structure)
    for part in torch.arange(len(rows.q)).split(4096):
        physics.condition(physics.advance(*rows.take(part)[:4]), rows.dqd[part], move=False)
    return physics


def _timed(stated: Structure, dq: Tensor, rows: Transitions) -> Structure:
    """With the time step and the lag, by a robust regression of all positions' changes on the velocities."""
    design, size = torch.stack([rows.qd + rows.dqd / 2, rows.dqd], -1), _size(dq)
    weights = 1 / size.expand_as(dq)
    for _ in range(8):
        solution = torch.linalg.pinv((design * weights[..., None]).flatten(0, 1)) @ (dq * weights).flatten()
        errors = dq - design @ solution
        weights = 1 / errors.hypot(2 * errors.abs().median(0).values + 1e-3 * size)
    dt, late = solution.tolist()
    dt, lag = stated.dt or dt, stated.velocity_lag
    if lag is None:
        clear = abs(late) * (rows.dqd * weights).norm() > SIGNIFICANT and abs(late) > LEAST_LAG * dt > 0
        lag = min(max(late / dt, -1.0), 1.0) if clear else 0.0
    return msgspec.structs.replace(stated, dt=dt, velocity_lag=lag)


def _midpoint_fit(rows: Transitions, structure: Structure) -> Fit:
    """With its units, and with what the user has stated held fast."""
    joints, dt, actions = structure.joints or (), structure.dt or 1.0, rows.action.shape[1]
    acceleration, speed, action = (_size(values) for values in (rows.dqd / dt, rows.qd, rows.action))
    springy = torch.tensor([not joint.periodic for joint in joints])
    own = torch.stack([1 / speed, torch.ones_like(speed), springy / _size(rows.q), torch.ones_like(speed)], 1)
    units = acceleration[:, None] * torch.cat([own, (1 / action).expand(len(joints), -1)], 1)
    free = torch.ones(len(joints), GAINS + actions, dtype=torch.bool)
    free[:, SPRING] = springy
    for number, joint in enumerate(joints):
        if joint.actions is not None:
            free[number, GAINS:] = torch.tensor([action in joint.actions for action in range(actions)])
    free = torch.cat([free.flatten(), torch.tensor([structure.delay is None])])
    fit = Fit(
        Motion(*rows[:4]), rows.previous, units, 0.3 * dt * acceleration, MIDPOINT_ERROR * acceleration, free
    )
    return _at_midpoints(fit, rows, structure)


def _at_midpoints(fit: Fit, rows: Transitions, structure: Structure) -> Fit:
    """For the search: the motion halfway through each step, as if its acceleration were constant."""
    dt, qd = structure.dt or 1.0, rows.qd + rows.dqd / 2
    q = rows.q + rows.dq / 2 - dt * rows.dqd / 8 - (structure.velocity_lag or 0.0) * dt * qd
    return replace(fit, motion=Motion(q, qd, rows.dqd / dt, rows.action), previous=rows.previous)


def _at_whole_steps(fit: Fit, physics: Physics, rows: Transitions) -> Fit:
    """With accelerations whose errors are those of the integrated step. Rows at a stop are left out."""
    step = physics.advance(*rows[:4])
    qdd = step.halfway.qdd + (rows.dqd - step.dqd) / physics.dt
    clear = (step.stopped == 0).all(1)
    kept = (clear if clear.float().mean() > 0.25 else True) & qdd.isfinite().all(1)
    motion = Motion(*(values[kept] for values in (*step.halfway[:2], qdd, rows.action)))
    return replace(fit, motion=motion, previous=rows.previous[kept], slip=physics.slip)


def _physics(found: Found, fit: Fit, rows: Transitions, structure: Structure) -> Physics:
    """With the slip, the stops and the noise that go with this table."""
    physics, dt = Physics(found.topology, found.table, fit.units), structure.dt or 1.0
    physics.dt.fill_(dt)
    physics.lag.fill_(structure.velocity_lag or 0.0)
    physics.delay.copy_(found.delay)
    # Dry friction turns as sharply as a step can follow without chatter.
    mobility = physics.advance(*rows.at_most(100)[:4]).mobility.diagonal(dim1=1, dim2=2).nanquantile(0.9, 0)
    physics.slip.copy_(
        (dt * mobility * physics.drive[:, DRY - LOG_ROTOR] / 2).maximum(LEAST_SLIP * _size(rows.qd))
    )
    error = (rows.dqd - physics.advance(*rows[:4]).dqd).nan_to_num()
    noise = (1.5 * error.abs().median(0).values).maximum(dt * fit.least_noise)
    for number, joint in enumerate(structure.joints or ()):
        reached, measured = (rows.q + rows.dq)[:, number], (rows.qd + rows.dqd)[:, number]
        stops = joint.stops or find_stops(
            reached, measured - error[:, number], measured, float(noise[number])
        )
        for side, stop in enumerate(stops):
            if stop is not None:
                physics.stops[side, number] = stop
    physics.noise.copy_(noise / dt)
    error = (error / noise).clamp(-3, 3)
    alike = ((error[1:] * error[:-1]).sum(0) / (error.square().sum(0) + 1e-12)).max().clamp(0, 0.9)
    physics.row_weight.copy_((1 - alike) / (1 + alike))
    return physics


def _carried_over(earlier: Physics, fit: Fit) -> Found:
    """An earlier fit, in the units of this one."""
    table = earlier.table.to(fit.units, copy=True)
    table[:, VISCOUS:] *= (earlier.units.to(table) / fit.units).nan_to_num(0, 0, 0)
    return Found(earlier.topology, table, earlier.delay.to(table))


def _size(values: Tensor) -> Tensor:
    size = values.square().mean(0).sqrt()
    return size.where(size > 0, 1.0)
