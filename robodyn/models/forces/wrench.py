"""The force and moment on a frame of the robot, from the effort that the model does not explain.

It is the Gaussian posterior of w in error = −Jᵀw + noise, with the prediction's variances as the noise.
"""

from dataclasses import dataclass

import numpy as np

from robodyn.logs.log import Log
from robodyn.models.inverse import InverseDynamics, core_of, screened
from robodyn.models.physical.geometry import Geometry, torque_signs

CHUNK_ROWS = 20_000
LEAST_REACH = 0.05  # m
STRENGTH = 3.0  # the prior's width, relative to the wrench that the strongest joint's typical effort holds


@dataclass(frozen=True, eq=False)
class Wrench:
    """What the surroundings apply to the robot at a frame's origin, along the axes of the description's root.

    Attributes:
        mean: (..., 6), the force in N and then the moment in N m.
        covariance: (..., 6, 6). Along a direction that no joint feels it is very wide, and the mean is zero.
    """

    mean: np.ndarray
    covariance: np.ndarray

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal(axis1=-2, axis2=-1))

    @property
    def force(self) -> np.ndarray:
        return self.mean[..., :3]

    @property
    def moment(self) -> np.ndarray:
        return self.mean[..., 3:]


class WrenchEstimator:
    """The posterior of w in error = −Jᵀ w + noise, under a wide prior that keeps a singularity harmless."""

    def __init__(self, model: InverseDynamics, frame: str, force_only: bool) -> None:
        core = core_of(model)
        self._geometry = Geometry.for_forces(
            model.description, model.joints, core.topology.mimics, "a wrench"
        )
        self._frame = frame
        link, pose, _ = self._geometry.moving_frame(frame)
        chain = self._geometry.robot.chain
        self._signs = torque_signs(core.mechanics().gain)
        efforts = core.scales.load.tolist()
        lengths = chain.translation[chain.path(link)[1:]].norm(dim=1).sum().item()
        reach = max(lengths + np.linalg.norm(pose[:3, 3]), LEAST_REACH)
        force = STRENGTH * max(
            effort / (1 if slides else reach)
            for effort, slides in zip(efforts, chain.prismatic, strict=False)
        )
        self._prior = force * np.repeat([1, 0 if force_only else reach], 3)

    def __call__(self, q: np.ndarray, error: np.ndarray, std: np.ndarray) -> Wrench:
        """For measured less predicted efforts and the prediction's standard deviations, all (..., joints)."""
        jacobian = self._geometry.jacobian(q, self._frame).numpy()
        white = -self._prior[:, None] * jacobian * (self._signs / std)[..., None, :]
        covariance = np.linalg.inv(white @ white.swapaxes(-1, -2) + np.eye(6))
        mean = (covariance @ white @ (error / std)[..., None])[..., 0]
        return Wrench(self._prior * mean, covariance * np.outer(self._prior, self._prior))


def external_wrench(model: InverseDynamics, log: Log, frame: str, *, force_only: bool = False) -> Wrench:
    """The wrench on a frame in each row of `model.prepare(log)`, if nothing touches the robot elsewhere.

    The model must have been fitted on torques, and with a URDF or MJCF. The mean is NaN in rows that do not
    show what the robot did, such as those of a frozen bus.

    Args:
        frame: the name of a link, body or site.
        force_only: whether the contact is a point at the frame's origin, which takes no moment. Then the
            force is more exact, and three joints can be enough.
    """
    estimate = WrenchEstimator(model, frame, force_only)
    prepared, prediction, sound = screened(model, log)
    q = prepared.log.q
    signals = q, np.where(sound[:, None], prepared.log.tau - prediction.mean, np.nan), prediction.std
    parts = [
        estimate(*(each[first : first + CHUNK_ROWS] for each in signals))
        for first in range(0, len(q), CHUNK_ROWS)
    ]
    return Wrench(np.concatenate([p.mean for p in parts]), np.concatenate([p.covariance for p in parts]))
