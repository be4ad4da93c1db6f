"""`robodyn.forward_model`: from an inverse model to a simulator."""

import warnings
from copy import deepcopy
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from robodyn.errors import InputError, RobodynWarning
from robodyn.forward.simulator.calibration import calibrate
from robodyn.forward.simulator.dynamics import Simulator
from robodyn.forward.simulator.refinement import refine
from robodyn.forward.simulator.replays import HeldOutReplays
from robodyn.logs.log import Log
from robodyn.models.adapt.tracker import Tracker, drifted_model
from robodyn.models.inverse import InverseDynamics
from robodyn.models.model import Model
from robodyn.models.physical.estimation import DRIVE_PARAMETERS
from robodyn.models.rows import Rows
from robodyn.rigid.bodies import Bodies
from robodyn.rigid.urdf import read_urdf
from robodyn.robot.robot import NO_STOP, Robot

PRESLIDING_SPEED = 0.02  # relative to the typical speed
LARGEST_MISMATCH = 3.0
SLOW_ERRORS = 0.5  # s, a correlation time at which errors look like motion
PROBES = 256  # states like the logged ones, at which the model is asked for its slopes and its spread
CORRELATION_LAG = 0.04  # s, at which the errors' correlation is matched
LONGEST_CORRELATION = 1.0  # s


@torch.inference_mode(False)  # or the simulator could never give gradients
def forward_model(model: InverseDynamics | Tracker, dt: float, log: Log | None = None) -> Simulator:
    """A simulator of the robot, with steps of `dt` seconds, from a copy of its inverse model.

    Args:
        model: of a `Tracker`, it takes the model with the present `drift`.
        log: the one that the model was fitted on, with a clock. With it, the simulator is refined to predict
            forwards, and its bands are calibrated on replays of held-out regions.
    """
    fitted = model.model if isinstance(model, Tracker) else model
    if not isinstance(fitted, InverseDynamics):
        raise InputError(f"forward_model needs a model from robodyn.fit, not a {type(model).__name__}")
    if not isinstance(dt, Real) or not 0 < dt <= 1:
        raise InputError(f"dt must be the seconds per step, above 0 and at most 1, not {dt!r}")
    if not isinstance(log, Log | None):
        raise InputError(f"log must be the Log that the model was fitted on, not a {type(log).__name__}")
    present = drifted_model(model) if isinstance(model, Tracker) else fitted
    like, core = fitted.core.anchor, deepcopy(present.core).to("cpu", torch.float64)
    with torch.no_grad():
        inner = InverseDynamics(fitted.joints, fitted.preparation, fitted.summary, core)
        simulator = Simulator(inner, float(dt), rigid=_has_usable_mechanism(fitted, core)).double()
        guessed = _estimate(simulator, fitted)
        if guessed and log is None:
            message = (
                f"the log hardly shows the inertia of {', '.join(guessed)}, so it was raised: "
                "give the fitted log as `log`, or record faster motion"
            )
            warnings.warn(message, RobodynWarning, stacklevel=3)
        if log is not None:
            replays = HeldOutReplays(simulator, fitted, log)
            refine(replays)
            calibrate(replays)
            replays.hand_back(simulator)
    return simulator.to(like)


def _has_usable_mechanism(model: InverseDynamics, core: Model) -> bool:
    """One whose inertia is far below the model's own is no guide for the residual's correction."""
    mechanics, centre = core.mechanics(), core.scales.centre
    if mechanics.chain is None or mechanics.inertial is None:
        return False
    links = Bodies(mechanics.chain, mechanics.inertial).mass_matrix(centre).diagonal()
    learned = (mechanics.gain * links + mechanics.rotor_inertia.diagonal()).abs()
    physical = (
        model.mechanism.mass_matrix(centre).diagonal() * torch.tensor(model.mechanism.estimate.gain).abs()
    )
    unseen = core.learned_parts(_probes(core)).noise_std.median(0).values / core.scales.acceleration
    if (learned < LARGEST_MISMATCH * (physical + unseen)).all():
        return True
    message = "no physical robot was found that has this model's inertia, so the simulator is a rough one"
    warnings.warn(message, RobodynWarning, stacklevel=4)
    return False


def _estimate(simulator: Simulator, model: InverseDynamics) -> list[str]:
    """Fill in all that follows from the model alone. Returns the joints whose inertia is mostly a guess."""
    robot, residual, core = simulator.robot, simulator.residual, simulator.residual.model
    probes, values = _probes(core), robot.values
    values["presliding_speed"].copy_(PRESLIDING_SPEED * core.scales.speed)
    if not simulator.rigid:
        residual.gain.copy_(core.scales.sign)
        values["inertial"].copy_(_mean_inertia(core, probes))
        values["coulomb_friction"].copy_(core.mechanics().static_friction.abs())
    else:
        mechanism = model.mechanism
        residual.gain.copy_(torch.tensor(mechanism.estimate.gain))
        for name in ("inertial", *DRIVE_PARAMETERS):
            values[name].copy_(mechanism.robot.values[name])
        widening = core.weights_widening.log().mean().exp().item()
        simulator.posterior.set(robot, widening * mechanism.estimate.covariance)
    residual.explained.copy_(robot.flattened(values))
    spread = core.learned_parts(probes).noise_std.median(0).values / residual.gain.abs()
    times = simulator.noise.correlation_time.copy_(_correlation_time(core))
    slow_spread = spread * (times / SLOW_ERRORS).clamp_max(1).sqrt()
    raised = _add_unseen_inertia(robot, core, slow_spread / core.scales.acceleration)
    simulator.posterior.doubt_drives(robot, residual.explained)
    if model.description is not None:
        stops = torch.tensor(_stops(model)).clamp(-NO_STOP, NO_STOP)
        robot.lowest.copy_(stops[:, 0])
        robot.highest.copy_(stops[:, 1])
    followers = core.topology.followers
    return [
        name for joint, name in enumerate(model.joints.names) if raised[joint] > 2 and joint not in followers
    ]


def _probes(core: Model) -> Rows:
    scales, generator = core.scales, torch.Generator().manual_seed(0)
    q, qd, qdd = torch.randn(3, PROBES, core.topology.joints, generator=generator).to(core.anchor)
    return Rows(scales.centre + q * scales.spread / 2, qd * scales.speed, qdd * scales.acceleration)


def _mean_inertia(core: Model, probes: Rows) -> Tensor:
    """The nearest mass matrix to the slope of the model's effort by q̈, on average over the probes."""
    scales = core.scales

    def effort(change: Tensor) -> Tensor:
        return core.mean(probes._replace(qdd=probes.qdd / 2 + change)).mean(0) * scales.sign

    slopes = torch.stack([effort(step) - effort(-step) for step in (scales.acceleration / 2).diag()], 1)
    slopes = slopes / scales.acceleration
    unit = (scales.effort / scales.acceleration).sqrt()
    sizes, axes = torch.linalg.eigh(((slopes + slopes.T) / 2 / torch.outer(unit, unit)).double())
    return axes * sizes.clamp_min(1e-3) @ axes.T * torch.outer(unit, unit)


def _add_unseen_inertia(robot: Robot, core: Model, unseen: Tensor) -> Tensor:
    """An inertia under the effort's slow errors over the typical acceleration does not show in the log.

    Least squares takes it for less still, and forwards that turns those errors into wild motion. Returns
    the factor on each joint's inertia.
    """
    mass = robot.mass_matrix(core.scales.centre) + 1e-3 * unseen.diag()
    inertia = 1 / torch.linalg.inv(mass).diagonal()
    robot.values["rotor_inertia"].add_(torch.hypot(inertia, unseen) - inertia)
    return torch.hypot(inertia, unseen) / inertia


def _correlation_time(core: Model) -> Tensor:
    """Of each joint's errors, in seconds. Half a period stands for white noise.

    On the fitted rows, the networks have absorbed slow errors that return on new motion. So the time is
    at least halfway, on a log scale, to that of the linear terms' errors.
    """
    period = core.baseline.period
    lag = max(period, CORRELATION_LAG)
    correlation = torch.tensor(core.baseline.correlation_at(lag).clip(1e-9, 1 - 1e-9))
    fitted = (-lag / correlation.log()).clamp_max(LONGEST_CORRELATION).clamp_min(period / 2)
    return fitted.maximum((fitted * core.correlated_rows * period / 2).sqrt())


def _stops(model: InverseDynamics) -> np.ndarray:
    """(joints, 2): the description's limits, widened to the logged range. A mimic's stop its leader."""
    assert model.description is not None
    limits = read_urdf(model.description, model.joints.names).position_limits.copy()
    limits[limits[:, 0] >= limits[:, 1]] = -np.inf, np.inf  # as exporters write a limit that was not entered
    for mimic in model.core.topology.mimics:
        if mimic.link < len(limits) and mimic.multiplier:
            low, high = np.sort((limits[mimic.link] - mimic.offset) / mimic.multiplier)
            limits[mimic.leader] = max(low, limits[mimic.leader, 0]), min(high, limits[mimic.leader, 1])
            limits[mimic.link] = -np.inf, np.inf
    logged = np.array(model.core.baseline.position_ranges)
    return np.c_[np.minimum(limits[:, 0], logged[:, 0]), np.maximum(limits[:, 1], logged[:, 1])]
