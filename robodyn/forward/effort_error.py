"""The inverse model's error as a function of standard normal draws, with the calibrated spread."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import stats
from torch import Tensor, nn

from robodyn.models.calibration import ALEATORIC, EPISTEMIC
from robodyn.models.inverse import InverseDynamics

QUANTILES = 512  # of the tail's scale


class Sources(NamedTuple):
    """The standard deviation of the effort that is due to each independent draw."""

    shared: Tensor  # (rows, joints, draws): the chain's inertial parameters, which all joints feel
    own: Tensor  # (rows, joints, draws): each joint's drive weights, and then its other epistemic terms
    noise: Tensor  # (rows, joints)


class EffortError(nn.Module):
    """A draw fixes the physics' weights, a factor on each other epistemic term, and the tail's scale."""

    tail: Tensor  # (QUANTILES, joints): factors that turn a Gaussian into a Student-t of the same variance

    def __init__(self, model: InverseDynamics) -> None:
        super().__init__()
        physics, dof = model._blocks.physics, np.array(model._calibration.dof)
        self.shared, self.own = physics.shared, physics.size - physics.shared + len(EPISTEMIC) - 1
        self.draw_size = 1 + self.shared + physics.joints * self.own
        variances = 1 / stats.chi2.ppf((np.arange(QUANTILES)[:, None] + 0.5) / QUANTILES, dof)
        self.register_buffer("tail", torch.tensor(variances / variances.mean(0)).sqrt().to(physics.noise))

    def sources(self, model: InverseDynamics, q: Tensor, qd: Tensor, qdd: Tensor) -> Sources:
        blocks = model._blocks
        variances = model._calibration.terms(blocks(q, qd, qdd))[1]
        noise, physics, others = variances.split([len(ALEATORIC), 1, len(EPISTEMIC) - 1], -1)
        # Each joint's Cholesky factor starts with the shared weights, and given those the joints' own are
        # independent. So the joints' factors together are one of the whole posterior.
        white = (blocks.physics.spread @ blocks.physics.columns(blocks.scales, q, qd, qdd)).permute(2, 0, 1)
        white = physics.sqrt() * nn.functional.normalize(white, dim=-1)
        own = torch.cat([white[..., self.shared :], (others + 1e-20).sqrt()], -1)
        return Sources(white[..., : self.shared], own, noise.sum(-1).sqrt())

    def forward(self, sources: Sources, draws: Tensor, noise: Tensor | None) -> Tensor:
        """The error (particles, rows, joints), for draws (particles, draw_size) and noise of its own shape.

        The sources' rows are those of the first particle, then those of the second, and so on.
        """
        level, shared, own = draws.split([1, self.shared, self.draw_size - 1 - self.shared], 1)
        by_particle = Sources(*(source.unflatten(0, (len(draws), -1)) for source in sources))
        error = (by_particle.shared * shared[:, None, None]).sum(-1)
        error = error + (by_particle.own * own.unflatten(1, (1, -1, self.own))).sum(-1)
        if noise is not None:
            error = error + by_particle.noise * noise
        return error * self.tail[(torch.special.ndtr(level) * QUANTILES).long().clamp(0, QUANTILES - 1)]
