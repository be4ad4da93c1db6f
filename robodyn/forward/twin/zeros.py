"""Where the log's joints are in the description: their directions and zeros."""

from collections.abc import Sequence

import numpy as np

from robodyn.forward.twin.links import efforts
from robodyn.forward.twin.recording import Recording
from robodyn.forward.twin.servo_fit import Servo, Unknown
from robodyn.rigid.urdf import DescribedRobot

ZERO_WIDTH = 0.15  # rad, before the data
ZERO = Unknown((ZERO_WIDTH,), positive=False, width=1.0)
TURNS = np.pi / 4 * np.arange(-3, 5)
ROWS = 600
LEAST_GAIN = 0.1  # in the sum over the joints of the logarithm of the error


def proposed_conventions(robot: DescribedRobot, recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    """The directions and zeros with which gravity explains the following errors best, by a coarse search."""
    rows = np.linspace(0, len(recording.q) - 1, ROWS).astype(int)
    q, joints = recording.q[rows], recording.q.shape[1]
    errors = recording.smoothed(recording.target - recording.q)[rows]
    qd, qdd = recording.qd[rows], recording.qdd[rows]
    moving = np.abs(qd) > 0.1 * qd.std(0)  # at rest, friction holds any load
    others = np.stack([np.ones_like(q), qd, np.sign(qd), qdd], -1) * moving[..., None]
    bases = np.linalg.qr(others.swapaxes(0, 1))[0]

    def unexplained(values: np.ndarray) -> np.ndarray:
        values = values * moving
        return values - np.einsum("jrk,jk->rj", bases, np.einsum("jrk,rj->jk", bases, values))

    errors = unexplained(errors)

    def cost(directions: np.ndarray, zeros: np.ndarray) -> float:
        loads = unexplained(directions * efforts(robot, directions * q + zeros))
        compliance = ((loads * errors).sum(0) / (np.square(loads).sum(0) + 1e-12)).clip(0)
        return np.log(np.square(errors - compliance * loads).sum(0) + 1e-30).sum() / 2

    best = np.array([np.ones(joints), np.zeros(joints)])
    while True:
        trials = []
        for joint in np.flatnonzero(~np.array(robot.chain.prismatic[:joints]) & recording.driven):
            for direction in (1, -1):
                for zero in TURNS:
                    trials.append(best.copy())
                    trials[-1][:, joint] = direction, zero
        # Of those that gravity cannot tell apart, the nearest to the description wins.
        costs = [
            cost(*each) + LEAST_GAIN * (np.count_nonzero(each[1]) + (each[0] < 0).sum())
            for each in (best, *trials)
        ]
        if min(costs) > costs[0] - 1e-3:
            return best[0].astype(int), best[1]
        best = trials[np.argmin(costs) - 1]


def joint_equations(servos: Sequence[Servo]) -> tuple[list[tuple[int | None, str]], np.ndarray, np.ndarray]:
    """All unknowns as (joint, name), and the cost's curvature and slope. The shared zeros come last."""
    keys: list[tuple[int | None, str]] = [(fit.joint, name) for fit, estimate in servos for name in estimate]
    zeros = sorted({name for fit, _ in servos for name in fit.links.weights if name.startswith("zero")})
    keys += [(None, name) for name in zeros]
    curvature, slope = np.diag([float(joint is None) for joint, _ in keys]), np.zeros(len(keys))
    for servo in servos:
        shared = [name for name in zeros if name in servo.fit.links.weights]
        without_prior = dict.fromkeys(shared, ZERO._replace(width=np.inf))
        fit = servo.with_fit(unknowns={**servo.fit.unknowns, **without_prior}).fit
        own_curvature, own_slope = fit.laplace(servo.estimate | dict.fromkeys(shared, 0.0))
        places = [keys.index((fit.joint, name)) for name in servo.estimate]
        places += [keys.index((None, name)) for name in shared]
        curvature[np.ix_(places, places)] += own_curvature
        slope[places] += own_slope
    return keys, curvature, slope


def zeros_step(servos: Sequence[Servo], zeros: np.ndarray) -> np.ndarray:
    """A Gauss-Newton step from these corrections of the zeros (joints,)."""
    keys, curvature, slope = joint_equations(servos)
    places = [place for place, (joint, _) in enumerate(keys) if joint is None]
    joints = [int(keys[place][1].split()[1]) for place in places]
    slope[places] += zeros[joints] / ZERO_WIDTH
    step = np.zeros(len(zeros))
    step[joints] = -ZERO_WIDTH * np.linalg.solve(curvature, slope)[places]
    return step
