"""What a motion would teach an inverse model."""

import torch
from torch import Tensor

from robodyn.bayes.linalg import cholesky, identity, log_determinant, whiten
from robodyn.bayes.selection import information_gain
from robodyn.models import joint_regression
from robodyn.models.inverse import InverseDynamics, baseline_of, internals

State = tuple[Tensor, ...]  # q, qd and qdd, each (..., rows, joints)


class Information:
    """About the weights that carry over to other motion: the physics block's, which all joints share.

    Counting the residuals' weights too made the designs no better. A model without a chain has little else,
    so there the robot's residual stands in.
    """

    def __init__(self, model: InverseDynamics, period: float, motion: State) -> None:
        """For a motion sampled every `period` seconds, and recorded at the rate of the fitted log."""
        self._blocks = blocks = internals(model)[0]
        physics = blocks.physics
        worth = (
            physics.row_weight.double() * period / baseline_of(model).period
        )  # of a sample, in independent rows
        if blocks.structure.rigid:
            row_precision, prior = (physics.row_weight / physics.noise).double(), physics.precision.double()
            root = joint_regression.solve(blocks.physics_moments(), physics.shared, row_precision, prior).root
            own = joint_regression.per_joint(torch.arange(len(root)), physics.shared, physics.joints)
            self._whitening = (
                whiten(root, identity(len(root), root)).T[own] * (worth / physics.noise).sqrt()[:, None, None]
            )
        else:
            self._whitening = blocks.robot.layer.spread.double()[None] * worth.mean().sqrt()
        white = self._white(motion)
        self._precision = identity(white.shape[-1], white) + white.T @ white

    @property
    def total(self) -> float:
        """Of the whole motion as it now is, in nats."""
        return log_determinant(cholesky(self._precision)).item() / 2

    def choose(self, pool: State) -> int:
        """Replace a stretch, the first of the pool, by the one that adds most to the rest of the motion."""
        white = self._white(pool)
        rest = self._precision - white[0].T @ white[0]
        gains = information_gain(whiten(cholesky(rest), white.flatten(0, 1).T).T.reshape(white.shape))
        best = int(gains.argmax())
        self._precision = rest + white[best].T @ white[best]
        return best

    def _white(self, state: State) -> Tensor:
        """Features (..., observations, weights), for a posterior N(0, I) and noise of variance 1."""
        blocks, rows = self._blocks, [signal.flatten(0, -2) for signal in state]
        if blocks.structure.rigid:
            features = blocks.physics.columns(blocks.scales, *rows).mT
        else:
            features = blocks.robot.layer.network(blocks.robot.inputs(blocks.scales, *rows).mT)
        white = (features.double() @ self._whitening).transpose(0, 1)
        return white.reshape(*state[0].shape[:-2], -1, white.shape[-1])
