"""`robodyn.identify_payload`: the mass and centre of a load, from seconds of motion with it.

It is a Bayesian regression of the model's errors on ten inertial parameters, beside the model's own
uncertainty and changes of friction. Rows count by the errors' autocorrelation.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from robodyn.bayes import shared_regression
from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.clock import sample_period
from robodyn.logs.log import Log
from robodyn.models.fit.linear import correlation_rows
from robodyn.models.inverse import InverseDynamics, core_of, screened
from robodyn.models.model import Model
from robodyn.models.physical.geometry import Geometry, torque_signs
from robodyn.models.rows import Rows
from robodyn.models.screening import refuse_unusable
from robodyn.models.spikes import spike_rows
from robodyn.models.terms.base import below
from robodyn.models.terms.rigid_body import TYPICAL_LEVER
from robodyn.rigid.chain import STANDARD_GRAVITY
from robodyn.rigid.dynamics import regressor
from robodyn.rigid.inertia import change_of_frame
from robodyn.rigid.spatial import LINK_PARAMETERS, MOMENT_ORDERS

# No log shows by how much its own torques are off. Motor constants and gear losses make a few per cent.
TORQUE_ERROR = 0.04
FRICTION_CHANGE = 0.3  # the prior's width for what load and warmth do to friction, relative to the effort
MOST_ROWS = 3000  # evenly spaced
LEAST_MOTION = 2.0  # s
MOVING = 0.2  # the share of its typical speed at which a joint counts as moving
POOR_FIT = 5.0  # errors this many times the model's noise are not a load's


@dataclass(frozen=True, eq=False)
class Payload:
    """What the robot carries beyond what it did in the model's log. A load that it put down is negative.

    Attributes:
        mass, mass_std: in kg.
        center, center_std: (3,), in m in `frame`. They are NaN if the mass could be zero.
        center_covariance: (3, 3).
        frame: the name of the link that carries the load.
    """

    mass: float
    mass_std: float
    center: np.ndarray
    center_covariance: np.ndarray
    frame: str

    @property
    def center_std(self) -> np.ndarray:
        return np.sqrt(self.center_covariance.diagonal())

    def __str__(self) -> str:
        mass = f"The payload weighs {self.mass:.3f} ± {self.mass_std:.3f} kg"
        if np.isnan(self.center).any():
            return f"{mass}, which cannot be told from none."
        center = ", ".join(
            f"{x:.3f} ± {std:.3f}" for x, std in zip(self.center, self.center_std, strict=True)
        )
        return f"{mass}. Its centre is at ({center}) m in {self.frame}."


@torch.no_grad()
def identify_payload(model: InverseDynamics, log: Log, frame: str | None = None) -> Payload:
    """Weigh the load that the robot carries in this log. The model does not change.

    The model must have been fitted on torques, and with a URDF or MJCF.

    Args:
        frame: a link, body or site that the load is fixed to. By default the last moving link.
    """
    core = core_of(model)
    geometry = Geometry.for_forces(model.description, model.joints, core.topology.mimics, "a payload's mass")
    frame = geometry.tip() if frame is None else frame
    link, pose, _ = geometry.moving_frame(frame)
    prepared, _ = screened(model, log).sound_part()
    refuse_unusable(prepared)
    rows = Rows.of(prepared.log, core.anchor, prepared.smooth_tau)
    rows = rows.take(~spike_rows(rows, rows.in_chunks(core.mean))).at_most(MOST_ROWS)
    # With real gravity even if the efforts leave the robot's own weight out: nothing makes up for this one.
    columns = regressor(geometry.robot.chain, *(signal.cpu().double() for signal in rows[:3]))
    columns = torch.tensor(change_of_frame(pose).T) @ columns.unflatten(1, (-1, LINK_PARAMETERS))[:, link]
    heaviest = core.scales.load.max().item() / (STANDARD_GRAVITY * TYPICAL_LEVER)
    widths = heaviest * TYPICAL_LEVER ** np.array(MOMENT_ORDERS)
    units = np.outer(torque_signs(core.mechanics().gain), widths)
    mean, covariance = _posterior(core, rows, columns * torch.tensor(units[..., None]))
    mass, *moment = (mean * widths)[:4]
    covariance = (covariance * np.outer(widths, widths))[:4, :4]

    if covariance[0, 0] > widths[0] ** 2 / 4:
        raise InputError(f"the efforts of this motion do not show a load at {frame}: move it about more")
    moving = (rows.qd.abs() > MOVING * core.scales.speed).any(1).double().mean().item()
    seconds = moving * len(prepared.log) * sample_period(prepared.log, core.baseline.period)
    if seconds < LEAST_MOTION:
        message = f"the robot moves for only {seconds:.1f} s: static friction may hide more than the std says"
        warnings.warn(message, RobodynWarning, stacklevel=3)
    center = np.array(moment) / mass if mass**2 > 9 * covariance[0, 0] else np.full(3, np.nan)
    slopes = np.c_[-center, np.eye(3)] / mass
    mass_std = np.sqrt(covariance[0, 0] + (TORQUE_ERROR * mass) ** 2)
    return Payload(float(mass), float(mass_std), center, slopes @ covariance @ slopes.T, frame)


def _posterior(model: Model, rows: Rows, columns: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Of standard normal weights on columns (joints, weights, rows) that explain the model's errors.

    The model's own uncertainty, changes of friction and what static friction holds are further such weights.
    """
    sources = model.error_sources(rows)
    mechanics = model.mechanics()
    speed = rows.qd / model.scales.speed
    direction = (rows.qd / mechanics.rest_speed).tanh()
    friction = FRICTION_CHANGE * model.scales.effort * torch.stack([speed, direction])
    held = below(rows.qd / mechanics.rest_speed, 1.0) * mechanics.static_friction
    shared, own, drives, error, noise = (
        each.cpu().double()
        for each in (
            sources.shared.permute(1, 2, 0),
            sources.own.permute(1, 2, 0),
            torch.cat([friction, held[None]]).permute(2, 0, 1),
            (rows.effort - model.mean(rows)).T[:, None],
            sources.noise.T[:, None],
        )
    )
    stacked = torch.cat([columns, shared, own, drives, error], 1) / noise
    moments = shared_regression.moments_of(stacked)
    joints = len(stacked)
    count = columns.shape[1]
    together = count + shared.shape[1]
    precision = moments.new_ones(together + joints * (own.shape[1] + drives.shape[1]))
    worth = moments.new_ones(joints)
    for _ in range(4):
        weights, root = shared_regression.solve(moments, together, worth, precision)
        fitted = shared_regression.per_joint(weights, together, joints)[:, None] @ stacked[:, :-1]
        left = (stacked[:, -1] - fitted[:, 0]).T
        variance = left.square().mean(0).clamp_min(1)
        # The slow part of the error counts twice, because the weights have absorbed some of it.
        worth = 1 / (variance * (2 * correlation_rows(left) - 1))
    if variance.max() > POOR_FIT**2:
        message = "a rigid load does not explain these efforts: did it change, swing or touch something?"
        warnings.warn(message, RobodynWarning, stacklevel=4)
    return weights[:count].numpy(), torch.cholesky_inverse(root)[:count, :count].numpy()
