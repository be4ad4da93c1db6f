"""Learning a new payload from a few seconds of motion, without forgetting the robot that carries it."""

import torch
from torch import Tensor

from robodyn.errors import InputError
from robodyn.models import joint_regression
from robodyn.models.blocks import Blocks
from robodyn.rigid.spatial import LINK_PARAMETERS


def with_payload(blocks: Blocks, new_moments: Tensor) -> Tensor:
    """The blocks' moments as if the earlier rows had carried the payload of the new ones.

    A payload adds to the inertial parameters of a link at a tip. Those additions are further weights, which
    only the new rows feel. Their prior is wide: a payload as heavy as the link could be. Their posterior
    covariance goes into the physics block, where it widens the intervals.
    """
    physics, structure = blocks.physics, blocks.structure
    if not structure.rigid or structure.passive:
        raise InputError(
            "a payload can be learned only by a model with the rigid-body chain and no passive joint"
        )
    tips = [link for link in range(structure.joints) if link not in structure.parents]
    added = [LINK_PARAMETERS * link + parameter for link in tips for parameter in range(LINK_PARAMETERS)]
    columns, count = [*added, *range(physics.size), -1], len(added)
    old, new = (moments[:, columns][:, :, columns] for moments in (blocks.moments, new_moments))
    old[:, :count] = old[:, :, :count] = 0
    precision = torch.cat([torch.ones(count), physics.precision.cpu()]).double()
    row_precision = (physics.row_weight / physics.noise).cpu().double()
    weights, root = joint_regression.solve(old + new, count + physics.shared, row_precision, precision)

    index = torch.tensor(added)
    physics.payload_covariance[index[:, None], index] = torch.cholesky_inverse(root)[:count, :count].to(
        physics.noise
    )
    physics.precision[added] = physics.precision[added].clamp_max(
        1
    )  # or the prior would pull the payload off
    shift = torch.eye(blocks.moments.shape[1], dtype=torch.float64)
    shift[-1, added] = weights[:count]
    return shift @ blocks.moments @ shift.T
