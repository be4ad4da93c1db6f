"""Learning a new payload from a few seconds of motion, without forgetting the robot that carries it.

The load is a change in the ten inertial parameters of each tip link. The earlier rows are corrected as if
they had carried it. A load also adds friction and exposes errors in the geometry, so each quarter of the new
motion is predicted from the other three. If a joint's 95% interval would have to be r times as wide to hold
those errors, it is widened by 1 + 1.4 (r − 1), where r is at least 1 and the RMS over the joints.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from robodyn.bayes import shared_regression
from robodyn.errors import InputError
from robodyn.models.calibration import WEIGHTS
from robodyn.models.model import Model
from robodyn.models.rows import Rows
from robodyn.rigid.spatial import LINK_PARAMETERS

BLOCKS = 4  # held out in turn
LEAST_BLOCK = 10  # rows
MOST_SCORED = 500  # rows
LEVEL = 0.95
# On the excess that held-out blocks show: they lie close to the rest, and later motion does not.
FURTHER_AWAY = 1.4


def with_payload(model: Model, new_moments: Tensor) -> Tensor:
    """The posterior's moments as if the earlier rows had carried the payload of the new ones.

    A payload adds to the inertial parameters of a link at a tip. Those additions are further weights, which
    only the new rows feel. Their prior is wide: a payload as heavy as the link could be. Their covariance is
    added to the posterior's, where it widens the intervals.
    """
    terms = model.term_sum
    posterior = terms.posterior
    topology = model.topology
    if terms.rigid_body is None or topology.passive:
        raise InputError(
            "a payload can be learned only by a model with the rigid-body chain and no passive joint"
        )
    tips = [link for link in range(len(topology.parents)) if link not in topology.parents]
    first = terms.places[terms.rigid_body.name].start
    added = [first + LINK_PARAMETERS * link + entry for link in tips for entry in range(LINK_PARAMETERS)]
    columns = [*added, *range(posterior.size), -1]
    count = len(added)
    old, new = (moments[:, columns][:, :, columns] for moments in (posterior.moments, new_moments))
    old[:, :count] = old[:, :, :count] = 0
    precision = torch.cat([torch.ones(count), posterior.precision.cpu()]).double()
    row_precision = (posterior.row_weight / posterior.noise).cpu().double()
    weights, root = shared_regression.solve(old + new, count + posterior.shared, row_precision, precision)

    index = torch.tensor(added)
    covariance = torch.cholesky_inverse(root)[:count, :count]
    # The calibration may have found the fit's weights better than their posterior says. These are not those.
    model.calibration.widen([1.0] * topology.joints)
    shrunk = model.calibration.scale[WEIGHTS.name].min().clamp_max(1)
    posterior.added_covariance[index[:, None], index] = covariance.to(posterior.noise) / shrunk
    posterior.precision[added] = posterior.precision[added].clamp_max(1)  # or it would pull the payload off
    shift = torch.eye(posterior.moments.shape[1], dtype=torch.float64)
    shift[-1, added] = weights[:count]
    return shift @ posterior.moments @ shift.T


def held_out_blocks(moving: Tensor) -> list[Tensor]:
    """The indices of the moving rows, cut in the order of time. There is no block if they are too few."""
    (rows,) = moving.nonzero(as_tuple=True)
    return list(rows.tensor_split(BLOCKS)) if len(rows) >= BLOCKS * LEAST_BLOCK else []


def needed_widening(folds: Sequence[tuple[Model, Rows]], joints: int) -> list[float]:
    """Each joint's factor on its intervals, from updated models and the rows that each did not see.

    A load also adds friction, and shows errors of the gains and the geometry that its ten weights cannot take
    up. Seconds may not show that in every joint, so none gets less than the joints' root mean square.
    """
    if not folds:
        return [1.0] * joints
    errors = []
    for model, rows in folds:
        rows = rows.at_most(MOST_SCORED)
        prediction = model(rows)
        half_width = prediction.interval(LEVEL)[1] - prediction.mean
        errors.append(((rows.effort - prediction.mean).abs() / half_width).cpu())
    needed = torch.cat(errors).quantile(LEVEL, 0)
    return (1 + FURTHER_AWAY * (needed.maximum(needed.square().mean().sqrt()) - 1).clamp_min(0)).tolist()
