"""Learning a new payload from a few seconds of motion, without forgetting the robot that carries it."""

import torch
from torch import Tensor

from robodyn.bayes import shared_regression
from robodyn.errors import InputError
from robodyn.models.term_sum import TermSum
from robodyn.rigid.spatial import LINK_PARAMETERS


def with_payload(terms: TermSum, new_moments: Tensor) -> Tensor:
    """The posterior's moments as if the earlier rows had carried the payload of the new ones.

    A payload adds to the inertial parameters of a link at a tip. Those additions are further weights, which
    only the new rows feel. Their prior is wide: a payload as heavy as the link could be. Their covariance is
    added to the posterior's, where it widens the intervals.
    """
    posterior, topology = terms.posterior, terms.spec.topology
    if terms.rigid_body is None or topology.passive:
        raise InputError(
            "a payload can be learned only by a model with the rigid-body chain and no passive joint"
        )
    tips = [link for link in range(len(topology.parents)) if link not in topology.parents]
    first = terms.places[terms.rigid_body.name].start
    added = [first + LINK_PARAMETERS * link + entry for link in tips for entry in range(LINK_PARAMETERS)]
    columns, count = [*added, *range(posterior.size), -1], len(added)
    old, new = (moments[:, columns][:, :, columns] for moments in (posterior.moments, new_moments))
    old[:, :count] = old[:, :, :count] = 0
    precision = torch.cat([torch.ones(count), posterior.precision.cpu()]).double()
    row_precision = (posterior.row_weight / posterior.noise).cpu().double()
    weights, root = shared_regression.solve(old + new, count + posterior.shared, row_precision, precision)

    index, covariance = torch.tensor(added), torch.cholesky_inverse(root)[:count, :count]
    posterior.added_covariance[index[:, None], index] = covariance.to(posterior.noise)
    posterior.precision[added] = posterior.precision[added].clamp_max(1)  # or it would pull the payload off
    shift = torch.eye(posterior.moments.shape[1], dtype=torch.float64)
    shift[-1, added] = weights[:count]
    return shift @ posterior.moments @ shift.T
