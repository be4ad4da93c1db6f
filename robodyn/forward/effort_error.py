"""The inverse model's error as a function of standard normal draws, with the calibrated spread."""

import numpy as np
import torch
from scipy import stats
from torch import Tensor, nn

from robodyn.models.model import ErrorSources, Model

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

    def forward(self, sources: ErrorSources, draws: Tensor, noise: Tensor | None) -> Tensor:
        """The error (particles, rows, joints), for draws (particles, draw_size) and noise of its own shape.

        The sources' rows are those of the first particle, then those of the second, and so on.
        """
        level, shared, own = draws.split([1, self.shared, self.draw_size - 1 - self.shared], 1)
        by_particle = ErrorSources(*(source.unflatten(0, (len(draws), -1)) for source in sources))
        error = (by_particle.shared * shared[:, None, None]).sum(-1)
        error = error + (by_particle.own * own.unflatten(1, (1, -1, self.own))).sum(-1)
        if noise is not None:
            error = error + by_particle.noise * noise
        return error * self.tail[(torch.special.ndtr(level) * QUANTILES).long().clamp(0, QUANTILES - 1)]
