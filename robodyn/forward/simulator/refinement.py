"""Refining the drives for prediction forwards. The best inverse model's are not the best for that."""

import numpy as np
import torch
from scipy.optimize import least_squares

from robodyn.forward.simulator.dynamics import Particle, Simulator
from robodyn.forward.simulator.replays import HeldOutReplays

MOST_EVIDENCE = 100  # against the priors, a second of the log counts as one error, up to so many
ROUNDS, EVALUATIONS = 2, 5  # each round weighs the errors anew
DIFFERENCE = 0.02  # in standard deviations of the prior
LARGEST_DEVIATION = 6.0
LEAST_ERROR = 1e-6  # rad or m


def refine(replays: HeldOutReplays) -> None:
    """Minimise the replays' robust errors over the drives.

    The derivatives are finite differences, with each changed robot as a particle of one compiled rollout.
    """
    simulator = replays.simulator
    size = simulator.robot.joints * sum(bool(parameter.prior) for parameter in simulator.robot.declared)
    deviations = np.zeros(size)
    evidence = min(replays.seconds, MOST_EVIDENCE)

    def errors(batch: np.ndarray) -> np.ndarray:
        return replays.errors(simulator.packed(_moved(simulator, batch)), [replays.whole]).double().numpy()

    def residuals(batch: np.ndarray, unit: np.ndarray) -> np.ndarray:
        found = np.arcsinh(errors(batch) / unit)  # so that a replay which is lost has little say
        return np.c_[found.reshape(len(batch), -1) * np.sqrt(evidence / found[0, ..., 0].size), batch]

    def jacobian(point: np.ndarray, unit: np.ndarray) -> np.ndarray:
        found = residuals(point + DIFFERENCE * np.eye(size + 1, size), unit)
        return (found[:-1] - found[-1]).T / DIFFERENCE

    for _ in range(ROUNDS):
        unit = np.sqrt(np.square(errors(deviations[None])[0]).mean(0)) + LEAST_ERROR
        deviations = least_squares(
            lambda point, unit: residuals(point[None], unit)[0],
            deviations,
            jacobian,
            (-LARGEST_DEVIATION, LARGEST_DEVIATION),
            ftol=1e-2,
            max_nfev=EVALUATIONS,
            args=(unit,),
        ).x
    best = _moved(simulator, deviations[None])
    for name, value in simulator.robot.values.items():
        value.copy_(best.values[name][0].clone())
    simulator.posterior.doubt_drives(simulator.robot, simulator.residual.explained)


def _moved(simulator: Simulator, deviations: np.ndarray) -> Particle:
    """Particles without noise, so many standard deviations (particles, size) of the priors away."""
    robot, scales = simulator.robot, simulator.residual.model.scales
    columns = iter(torch.tensor(deviations, dtype=torch.float32).split(robot.joints, 1))
    particles = simulator.mean_particles(len(deviations))
    values = dict(particles.values)
    signals = scales.effort / simulator.residual.gain.abs(), scales.speed, scales.acceleration
    for parameter in robot.declared:
        if parameter.prior:
            name = parameter.name
            values[name] = parameter.moved(values[name], parameter.typical(*signals), next(columns))
    return particles._replace(values=values)
