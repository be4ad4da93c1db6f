"""The inverse model's error as a function of standard normal draws, with the calibrated spread."""

import numpy as np
import torch
from scipy import stats
from torch import Tensor, nn

from robodyn.models.model import Model
from robodyn.models.rows import Rows

QUANTILES = 512  # of the tail's scale


class EffortError(nn.Module):
    """A draw fixes the physics' weights, a factor on each other epistemic term, and the tail's scale."""

    tail: Tensor  # (QUANTILES, joints): factors that turn a Gaussian into a Student-t of the same variance

    def __init__(self, model: Model) -> None:
        super().__init__()
        (self.shared, self.own), dof = model.error_draws, np.array(model.dof)
        self.draw_size = 1 + self.shared + len(dof) * self.own
        variances = 1 / stats.chi2.ppf((np.arange(QUANTILES)[:, None] + 0.5) / QUANTILES, dof)
        self.register_buffer("tail", torch.tensor(variances / variances.mean(0)).sqrt().to(model.anchor))

    def posterior_sample(self, model: Model, draws: Tensor) -> Tensor:
        """(particles, size), from draws (particles, draw_size)."""
        level, shared, own = draws.split([1, self.shared, self.draw_size - 1 - self.shared], 1)
        tail = self.tail[(torch.special.ndtr(level[:, 0]) * QUANTILES).long().clamp(0, QUANTILES - 1)]
        shared, own = model.sampled_weights(shared, own.unflatten(1, (tail.shape[1], self.own)))
        return torch.cat([tail, shared, own.flatten(1)], 1)

    def forward(self, model: Model, rows: Rows, sample: Tensor, noise: Tensor | None) -> Tensor:
        """The error (particles, rows, joints), for posterior samples and standard normal noise of that shape.

        The rows are those of the first particle, then those of the second, and so on.
        """
        joints = self.tail.shape[1]
        tail, shared, own = sample.split([joints, self.shared, joints * self.own], 1)
        error, aleatoric_std = model.sampled_error(rows, shared, own.unflatten(1, (joints, self.own)))
        return (error if noise is None else error + aleatoric_std * noise) * tail[:, None]
