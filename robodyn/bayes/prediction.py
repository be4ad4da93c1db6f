"""A predictive distribution, over NumPy arrays or over tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import special

from robodyn import defaults
from robodyn.errors import InputError

Array = Any  # a NumPy array or a tensor, the same kind throughout one prediction
GAUSSIAN_DOF = 1e9  # stands in for infinity in the Student-t formulas


@dataclass(frozen=True, eq=False)
class Prediction:
    """An independent Student-t or Gaussian for each entry. Arrays are (..., outputs), in the targets' units.

    Attributes:
        mean: the expected value.
        epistemic_std: what the model does not know, and more data would teach it.
        aleatoric_std: what it cannot predict from its inputs, such as noise.
        dof: the degrees of freedom of each output, above 2; infinite for a Gaussian.
    """

    mean: Array
    epistemic_std: Array
    aleatoric_std: Array
    dof: tuple[float, ...]

    @property
    def std(self) -> Array:
        """The standard deviation, which for a Student-t is larger than its scale."""
        return (self.epistemic_std**2 + self.aleatoric_std**2) ** 0.5

    def interval(self, level: float = defaults.INTERVAL_LEVEL) -> tuple[Array, Array]:
        """The lower and upper end of the central interval that holds this share of the probability."""
        if not 0 < level < 1:
            raise InputError(f"an interval's level must lie between 0 and 1, such as 0.95, not {level}")
        dof = finite_dof(self)
        half_width = self.std * self._per_output(special.stdtrit(dof, (1 + level) / 2) * np.sqrt(1 - 2 / dof))
        return self.mean - half_width, self.mean + half_width

    def log_prob(self, value: Array) -> Array:
        """The log density of each entry of `value`, whose leading axes broadcast against the mean's."""
        value = self._alike(value)
        dof = finite_dof(self)
        std = self.std
        # The last axis must match outright, or a column against a flat array would give a square.
        sizes = list(zip(value.shape[::-1], self.mean.shape[::-1], strict=False))
        if any(a != b and (axis == 0 or 1 not in (a, b)) for axis, (a, b) in enumerate(sizes)):
            shapes = f"{tuple(value.shape)} do not fit a prediction of shape {tuple(self.mean.shape)}"
            raise InputError(f"values of shape {shapes}")
        library = torch if isinstance(std, torch.Tensor) else np
        normaliser = np.log(special.poch(dof / 2, 0.5)) - np.log(np.pi * (dof - 2)) / 2
        decay = library.log1p(((value - self.mean) / std) ** 2 / self._per_output(dof - 2))
        return self._per_output(normaliser) - library.log(std) - self._per_output((dof + 1) / 2) * decay

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """A copy of the mean, for libraries such as scikit-learn that expect a point prediction."""
        return np.array(self.mean.detach().cpu().numpy() if torch.is_tensor(self.mean) else self.mean, dtype)

    def _alike(self, values: Array) -> Array:
        if isinstance(self.mean, torch.Tensor):
            return torch.as_tensor(values, dtype=self.mean.dtype, device=self.mean.device)
        return np.asarray(values)

    def _per_output(self, constants: np.ndarray) -> Array:
        """On a GPU they are filled in, because a CUDA graph cannot hold a copy from the host."""
        if not isinstance(self.mean, torch.Tensor) or self.mean.is_cpu:
            return self._alike(constants)
        numbers = constants.tolist()
        filled = {number: self.mean.new_full((), number) for number in numbers}
        return torch.stack([filled[number] for number in numbers])


def finite_dof(prediction: Prediction) -> np.ndarray:
    return np.minimum(prediction.dof, GAUSSIAN_DOF)


def arrays_of(prediction: Prediction) -> tuple[Array, Array, Array]:
    return prediction.mean, prediction.epistemic_std, prediction.aleatoric_std


def mapped(function: Callable[[Array], Array], prediction: Prediction) -> Prediction:
    """With each of its arrays selected, reshaped or cast by this function."""
    mean, epistemic, aleatoric = map(function, arrays_of(prediction))
    return Prediction(mean, epistemic, aleatoric, prediction.dof)


def on_host(prediction: Prediction) -> Prediction:
    """The same prediction over float64 NumPy arrays."""
    return mapped(lambda array: torch.as_tensor(array).detach().cpu().double().numpy(), prediction)
