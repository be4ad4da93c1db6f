"""The interface of robodyn's regressors, for comparison models of one target."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Self

from robodyn import Prediction


@dataclass(kw_only=True, eq=False)
class Regressor:
    """Subclasses see standardised float64 tensors, and draw from torch's seeded global generator."""

    seed: int = 0

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        """Learn from x (rows, inputs) and y (rows,)."""
        self.x_mean, self.x_scale = x.mean(0), np.where(np.ptp(x, axis=0) > 0, x.std(0), 1.0)
        self.y_mean, self.y_scale = y.mean(), y.std()
        with torch.random.fork_rng([]):
            torch.manual_seed(self.seed)
            self._fit(self.standardised(x), torch.from_numpy((y - self.y_mean) / self.y_scale))
        return self

    def predict(self, x: np.ndarray) -> Prediction:
        """The Gaussian with the model's mean and variance at x (rows, inputs)."""
        with torch.random.fork_rng([]), torch.no_grad():
            torch.manual_seed(self.seed)
            moments = torch.broadcast_tensors(*self._moments(self.standardised(x)))
        mean, epistemic, aleatoric = (moment.double().numpy() for moment in moments)
        spreads = (self.y_scale * np.sqrt(variance) for variance in (epistemic, aleatoric))
        return Prediction(mean * self.y_scale + self.y_mean, *spreads, (np.inf,))

    def standardised(self, x: np.ndarray) -> Tensor:
        return torch.from_numpy((x - self.x_mean) / self.x_scale)

    def _fit(self, x: Tensor, y: Tensor) -> None:
        raise NotImplementedError

    def _moments(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean, and the epistemic and the aleatoric variance: (rows,), or one number for all."""
        raise NotImplementedError
