"""What scikit-learn asks of a regressor, without depending on it."""

from abc import ABC, abstractmethod
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from typing_extensions import Self

from robodyn.bayes.arrays import as_tensor
from robodyn.bayes.columns import Columns, column_order
from robodyn.bayes.prediction import Array, Prediction
from robodyn.errors import InputError


class Estimator(ABC):
    """Base of a dataclass whose fields are its settings, for `clone`, `cross_val_score` and searches."""

    # Of the last fit, if it was given data frames.
    _x_columns: Columns = None
    _y_columns: Columns = None

    @abstractmethod
    def predict(self, x: Array) -> Prediction: ...

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name. None of them is an estimator, so `deep` changes nothing."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    def set_params(self, **settings: Any) -> Self:
        """Change settings, for the next `fit`."""
        if unknown := settings.keys() - (known := self.get_params()):
            raise InputError(f"there is no setting {min(unknown)!r}: choose from {', '.join(known)}")
        vars(self).update(settings)
        return self

    def score(self, x: Array, y: Array) -> float:
        """R² of the predicted mean, averaged over the outputs. It says nothing about the uncertainty."""
        mean = torch.as_tensor(np.asarray(self.predict(x)), dtype=torch.float64)
        order = column_order("y", y, self._y_columns)
        y = torch.atleast_1d(as_tensor("y", y, mean).detach().cpu())[..., order]
        if y.shape[:1] != mean.shape[:1] or y.numel() != mean.numel():
            raise InputError(f"y must have shape {tuple(mean.shape)}, and has {tuple(y.shape)}")
        error = (y.reshape(mean.shape) - mean).square().sum(0)
        spread = (y - y.mean(0)).square().sum(0)
        return torch.where(spread > 0, 1 - error / spread, (error == 0).double()).mean().item()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags("regressor", TargetTags(required=True, multi_output=True), regressor_tags=RegressorTags())
