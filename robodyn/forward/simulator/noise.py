"""The error of the effort that no physical parameter explains: a part that lasts, and one that passes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy import stats
from torch import Tensor, nn

QUANTILES = 512  # of the tail's scale
LASTING = ("epistemic", "holding", "inertia")  # the sources whose error a particle keeps throughout


class EffortNoise(nn.Module):
    """All attributes are (joints,).

    Attributes:
        epistemic, holding: the factors on the residual's epistemic spread, and on what static friction holds.
        inertia: in kg m² or kg, an error that follows the acceleration, as an elastic drive's does.
        passing: the factor on the other noise, which is an Ornstein-Uhlenbeck process.
        correlation_time: of that process, in seconds.
        wander: of the positions, in rad or m per √s: a random walk for the errors of sensors and clock.
    """

    epistemic: Tensor
    holding: Tensor
    inertia: Tensor
    passing: Tensor
    correlation_time: Tensor
    wander: Tensor
    tail: Tensor  # (QUANTILES, joints): factors that turn a Gaussian into a Student-t of the same variance

    def __init__(self, dof: Sequence[float]) -> None:
        super().__init__()
        for name in ("epistemic", "holding", "passing", "correlation_time"):
            self.register_buffer(name, torch.ones(len(dof), dtype=torch.float64))
        for name in ("inertia", "wander"):  # only replays show these
            self.register_buffer(name, torch.zeros(len(dof), dtype=torch.float64))
        variances = 1 / stats.chi2.ppf((np.arange(QUANTILES)[:, None] + 0.5) / QUANTILES, np.array(dof))
        self.register_buffer("tail", torch.tensor(variances / variances.mean(0)).sqrt(), persistent=False)
        self.draw_size = 1 + len(LASTING) * len(dof)

    @property
    def lasting(self) -> Tensor:
        """(sources, joints)."""
        return torch.stack([getattr(self, name) for name in LASTING])

    def held_for(self, dt: Tensor) -> Tensor:
        """`passing` for errors that are held for a step, such that they add up alike at any `dt`."""
        half = dt / (2 * self.correlation_time)
        return self.passing * (half.tanh() / half).sqrt()

    def sample(self, draws: Tensor, dt: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each particle's factors on the lasting and the passing errors, and its wander in a step."""
        level = (torch.special.ndtr(draws[:, 0].abs()) * 2 - 1) * QUANTILES  # mirrored draws share their tail
        tail = self.tail[level.long().clamp(0, QUANTILES - 1)]
        lasting = tail[:, None] * self.lasting * draws[:, 1:].unflatten(1, (len(LASTING), -1))
        return lasting.flatten(1), tail * self.held_for(dt), tail * self.wander * dt.sqrt()

    def correlate(self, shocks: Tensor, dt: Tensor) -> None:
        """Turn independent standard normal shocks (horizon, ..., joints) into the process, in place."""
        kept = (-dt / self.correlation_time).exp()
        shocks[1:] *= (1 - kept.square()).sqrt()
        for last, following in pairwise(shocks):
            following.addcmul_(last, kept)
