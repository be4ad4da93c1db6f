"""Model files. See docs/reference/files.md.

The header is a `Header`. With n joints and p = 10n + 15 linear columns (15 without the chain, and 8 more for
each coupled motor), the arrays are:

- `scales.*`: each joint's `Scales`.
- `posterior.weights`, `.spread`: each joint's mean (n, p), and the transposed Cholesky factor of its
  covariance. Beside them are the `noise`, the priors' `precision`, the tempering `row_weight`, the `widening`
  after a poorly exciting log, and the `added_covariance` that a payload left.
- `terms.rigid_body.chain.*`: `rotation` (n, 3, 3) and `translation` (n, 3) of each joint on its parent, with
  z as its axis, and `gravity`.
- `terms.rigid_body.inertial_scale`: times the first 10n weights, it gives each link's mass, first moment and
  inertia (xx, yy, zz, xy, xz, yz) about its joint. `.gain` is the log's effort per N m or N.
- `terms.drive.static_friction`, `terms.coupled_drive.static_friction`: the effort that a resting joint or
  coupled motor holds.
- `terms.joint_residual.*`, `terms.robot_residual.*`: the `layer`'s network, `log_precision` (log α), `mean`,
  `spread` (a factor of Λ⁻¹) and `noise`, and the `typical_leverage`.
- `calibration.trust.*`, `.fading.*`, `.scale.*`: per joint, by the name of the residual or the variance part.
  The scales include the header's `payload_factor`.
- `moments`: in float64, each joint's second moments, from which every posterior follows.
"""

from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any, Generic

import torch
from msgspec import Struct

from robodyn.bayes.arrays import checked_array, load_module_arrays, module_arrays
from robodyn.errors import InputError
from robodyn.logs.joints import Joints
from robodyn.logs.settings import Preparation
from robodyn.models.baseline import Baseline
from robodyn.models.migrations import MIGRATIONS
from robodyn.models.model import Model
from robodyn.models.spec import AnyTerm, ModelSpec
from robodyn.models.summary import FitSummary
from robodyn.models.terms.base import TERM_CLASSES
from robodyn.rigid.description import Description
from robodyn.storage.atomic import PathArg
from robodyn.storage.versioned import FileFormat


class Header(Struct, Generic[AnyTerm]):
    joints: Joints
    preparation: Preparation
    summary: FitSummary
    spec: ModelSpec[AnyTerm]
    baseline: Baseline
    rows: float
    dof: tuple[float, ...]
    payload_factor: tuple[float, ...]
    description: Description | None = None


def write_model(
    path: PathArg,
    joints: Joints,
    preparation: Preparation,
    summary: FitSummary,
    model: Model,
    description: Description | None,
    overwrite: bool,
) -> None:
    if model.anchor.element_size() < 4:
        raise InputError("a model cast to half precision has lost too much to be saved")
    posterior = model.term_sum.posterior
    header = Header(
        joints,
        preparation,
        replace(summary),
        model.spec,
        model.baseline,
        posterior.rows,
        model.dof,
        model.calibration.payload_factor,
        description,
    )
    arrays = module_arrays(model.term_sum) | module_arrays(model.calibration, "calibration.")
    _format().write(path, header, arrays | {"moments": posterior.moments.numpy()}, overwrite)


def read_model(path: PathArg) -> tuple[Joints, Preparation, FitSummary, Model, Description | None]:
    with _format().read(path) as (header, arrays):
        model = Model.blank(header.spec)
        posterior = model.term_sum.posterior
        posterior.moments = torch.from_numpy(checked_array(arrays, "moments", posterior.moments.shape))
        posterior.rows = header.rows
        model.calibration.dof = header.dof
        model.baseline = header.baseline
        model.calibration.payload_factor = header.payload_factor
        load_module_arrays(model.calibration, arrays, "calibration.")
        of_terms = {name: arrays[name] for name in arrays if not name.startswith(("calibration.", "moments"))}
        load_module_arrays(model.term_sum, of_terms)
    return header.joints, header.preparation, header.summary, model, header.description


def _format() -> FileFormat[Header]:
    """Its schema allows every term that is defined by now."""
    any_term: Any = reduce(or_, TERM_CLASSES)
    return FileFormat("model", Header[any_term], MIGRATIONS)
