"""What a tracker has found to have drifted, as a report and as a model."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch

from robodyn.evaluation.metrics import aligned
from robodyn.logs.joints import Joints
from robodyn.models.adapt.drift_filter import PHYSICAL
from robodyn.models.model import Model
from robodyn.models.terms.drive import Drive


@dataclass(frozen=True, eq=False)
class Drift:
    """The robot now, less its model. Arrays are (joints,). `print` shows a table.

    A fault of the model that lasts on the present motion counts too.

    Attributes:
        offset, coulomb_friction: in the effort's unit.
        viscous_friction: in the effort's unit per rad/s or m/s.
        inertia: in the effort's unit per rad/s² or m/s².
        std: the filter's rough standard deviation of each of those four, by its name.
        interval_factor: on the model's standard deviation, for motion unlike the recent one.
    """

    joints: Joints
    offset: np.ndarray
    coulomb_friction: np.ndarray
    viscous_friction: np.ndarray
    inertia: np.ndarray
    std: dict[str, np.ndarray]
    interval_factor: np.ndarray

    def __str__(self) -> str:
        kinds = "offset", "Coulomb friction", "viscous friction", "inertia"
        table = [["drift of", "unit", *kinds, "intervals"]]
        for j in np.flatnonzero(self.joints.actuated):
            cells = (f"{getattr(self, name)[j]:+.3g} ± {self.std[name][j]:.2g}" for name in PHYSICAL)
            factor = f"×{self.interval_factor[j]:.2f}"
            table.append([self.joints.names[j], self.joints.effort_units[j], *cells, factor])
        return aligned(table)

    def as_dict(self) -> dict[str, dict[str, float]]:
        """Plain numbers, by the name of each actuated joint."""
        arrays = {name: getattr(self, name) for name in (*PHYSICAL, "interval_factor")}
        arrays |= {f"{name}_std": values for name, values in self.std.items()}
        return {
            self.joints.names[j]: {name: float(values[j]) for name, values in arrays.items()}
            for j in np.flatnonzero(self.joints.actuated)
        }


@torch.inference_mode(False)
@torch.no_grad()
def with_drift(model: Model, drift: Drift, sliding_speed: float) -> Model:
    """A copy whose drives and intervals have drifted so. It is to predict with: an update would undo that."""
    model = deepcopy(model)
    terms, like = model.term_sum, model.anchor
    changes = [like.new_tensor(getattr(drift, name)) for name in PHYSICAL]
    for term in terms.linear:
        if isinstance(term, Drive):
            term.shift(terms.weights_of(term), terms.scales, sliding_speed, *changes)
    for part in model.calibration.variance_parts:
        model.calibration.scale[part.name].mul_(like.new_tensor(drift.interval_factor**2))
    terms.refresh_predictors()
    return model
