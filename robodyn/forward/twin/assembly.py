"""The servos' estimates, which are relative to their gains, as one robot in SI units with a posterior."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from robodyn.forward.twin.dynamics import Twin
from robodyn.forward.twin.recording import Recording
from robodyn.forward.twin.robot import substeps_in
from robodyn.forward.twin.selection import least_limits
from robodyn.forward.twin.servo_fit import Servo, Unknown
from robodyn.forward.twin.spec import Shown, TwinSpec
from robodyn.forward.twin.zeros import ZERO_WIDTH, joint_equations
from robodyn.logs.joints import Joints
from robodyn.rigid.description import Description
from robodyn.robot.parameters import NO_LIMIT
from robodyn.robot.parts.base import Part
from robodyn.robot.parts.delay import Delay

Key = tuple[int | None, str]  # an unknown's joint, unless all share it, and its name

DELAY_MARGIN = 3.0  # standard deviations, for which the delay's line has room
PLAIN = "delay", "position_gain", "viscous_friction", "rotor_inertia", "coulomb_friction", "offset"
PLAIN_LIMIT = "effort_limit", "derivative_share"
PLAIN_STEPS = 8
PLAIN_LOADS = "gravity_compensation", "sin_load", "cos_load"


def assembled(
    servos: Sequence[Servo],
    plain: Sequence[Servo],
    by_efforts: bool,
    waves: np.ndarray,
    joints: Joints,
    description: Description | None,
) -> Twin:
    """Without its residual and its discrepancy. `plain` are the servos before any option."""
    recording = servos[0].fit.recording
    keys, spread = _spread(servos)
    used = sorted({int(name.split()[1]) for _, name in keys if name.startswith("sin ")})
    spec = TwinSpec(
        dt=recording.logged_period,
        joint_names=joints.names,
        joint_types=joints.types,
        parts=tuple((type(part).__name__, vars(part)) for part in _parts(servos, keys, spread)),
        description=description,
        scale="effort" if by_efforts else "description" if description else None,
        waves=tuple(map(tuple, waves[used].tolist())),
        compensated=any("gravity_compensation" in each.estimate for each in servos),
        corrected=(),
        draws=spread.shape[1],
        fitted=tuple(tuple(_value_of(name) for name in each.estimate if " " not in name) for each in servos),
        plain=_plain_values(plain, servos, waves, description is not None),
        shown=shown_by(recording),
        held_out_error=(),
        target_error=tuple(np.abs(recording.target - recording.q).mean(0).tolist()),
    )
    twin = Twin(spec)
    values = twin.robot.values
    places = twin.posterior.named(twin.robot, torch.arange(len(twin.posterior.spread)))

    def entry(joint: int | None, name: str) -> tuple[str, tuple]:
        kind, _, number = name.partition(" ")
        if kind in ("sin", "cos"):
            return "wave_loads", (joint, used.index(int(number)) + len(used) * (kind == "cos"))
        return _value_of(kind), (int(number) if joint is None else joint,)

    for joint, servo in enumerate(servos):
        for name, value in _in_si_units(servo).items():
            if (place := entry(joint, name))[0] in values:
                values[place[0]][place[1]] = value
        least = _in_si_units(Servo(servo.fit, servo.estimate | least_limits(*servo)))
        for row, name in zip(twin.posterior.unreached, twin.posterior.limits, strict=True):
            row[joint] = 0.0 if name in servo.estimate else 1 / least[name]
    for key, row in zip(keys, spread, strict=True):
        name, index = entry(*key)
        twin.posterior.spread[places[name][index]] = torch.tensor(row)
    return twin.float()


def shown_by(recording: Recording) -> Shown:
    def largest(values: np.ndarray) -> tuple[float, ...]:
        return tuple(np.abs(values).max(0).tolist())

    return Shown(
        seconds=len(recording.q) * recording.period,
        lowest=tuple(recording.q.min(0).tolist()),
        highest=tuple(recording.q.max(0).tolist()),
        speed=largest(recording.qd),
        acceleration=largest(recording.qdd),
        following_error=largest(recording.target - recording.q),
        resolution=tuple(recording.resolution.tolist()),
        driven=tuple(recording.driven.tolist()),
    )


def _value_of(unknown: str) -> str:
    return "position_gain" if unknown == "compliance" else unknown


def _in_si_units(servo: Servo) -> dict[str, float]:
    relative = servo.fit.completed(servo.estimate)
    gain = 1 / relative.pop("compliance")
    powers = {each.name: each.dimension[0] for each in servo.fit.robot.declared}
    powers |= dict.fromkeys(servo.fit.links.terms, 1)
    return {
        name: float(x if x == NO_LIMIT else x * gain ** powers.get(name, 0)) for name, x in relative.items()
    }


def _plain_values(
    plain: Sequence[Servo], servos: Sequence[Servo], waves: np.ndarray, is_described: bool
) -> dict[str, tuple[float, ...]]:
    """Plain servos on all rows, under the full ones' priors.

    They have an effort limit only where the full ones do. One that stood in for a speed limit would replay
    the log a little better, and drop a load that the real servo holds.

    MuJoCo compensates gravity for all joints or for none. Without a description, it can carry a load of each
    joint's own angle.
    """
    weights = [np.abs(fit.links.described[:, 1]).mean() for fit, _ in servos]
    is_compensated = (
        np.dot(weights, ["gravity_compensation" in each.estimate for each in servos]) > sum(weights) / 2
    )
    found = []
    for before, (fit, full) in zip(plain, servos, strict=True):
        own_wave = np.flatnonzero((waves == np.eye(len(servos))[fit.joint]).all(1) & (not is_described))
        loads = {f"{kind}_load": f"{kind} {wave}" for kind in ("sin", "cos") for wave in own_wave}
        is_limited = "effort_limit" in full  # then the first plain fit has mistaken that for friction
        kept = full.keys() & {"compliance", *loads.values(), *(PLAIN + PLAIN_LIMIT) * is_limited}
        servo = Servo(fit, before.estimate | {name: full[name] for name in sorted(kept)})
        if is_compensated:
            whole = {"gravity_compensation": Unknown((1.0,), width=1e-4)}
            servo = Servo(fit, servo.estimate | dict.fromkeys(whole, 1.0))
            servo = servo.with_fit(unknowns={**fit.unknowns, **whole})
        values = _in_si_units(servo.refitted(PLAIN_STEPS))
        found.append(values | {name: values.get(term, 0.0) for name, term in loads.items()})
    return {
        name: tuple(each.get(name, 0.0) for each in found) for name in (*PLAIN, *PLAIN_LIMIT, *PLAIN_LOADS)
    }


def _spread(servos: Sequence[Servo]) -> tuple[list[Key], np.ndarray]:
    """Laplace's approximation: the unknowns, and their change (unknowns, draws) for each draw."""
    keys, curvature, _ = joint_equations(servos)
    own = [
        unit / (unit if name == "compliance" else 1)
        for fit, estimate in servos
        for name, unit in zip(estimate, fit.units(estimate), strict=True)
    ]
    units = np.r_[own, np.full(len(keys) - len(own), ZERO_WIDTH)]
    return keys, units[:, None] * np.linalg.cholesky(np.linalg.inv(curvature))


def _parts(servos: Sequence[Servo], keys: list[Key], spread: np.ndarray) -> list[Part]:
    """Without those that do nothing, so that the hidden state is no longer than it has to be."""
    dt = servos[0].fit.recording.logged_period
    longest = max(
        estimate["delay"] + DELAY_MARGIN * np.linalg.norm(spread[keys.index((fit.joint, "delay"))])
        for fit, estimate in servos
    )
    names = {name for _, name in keys}

    def acts(part: Part) -> bool:
        return not part.declared or any(
            each.name in names or each.off in (None, NO_LIMIT) for each in part.declared
        )

    return [Delay(math.ceil(longest / dt), substeps_in(dt)), *filter(acts, servos[0].fit.parts)]
