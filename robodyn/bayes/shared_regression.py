"""Bayesian linear regression of all joints at once, with one noise level per joint.

Every joint has the same p columns. The first `shared` of them multiply weights that all joints have in
common; each joint has its own weights for the rest. The weight vector, of length P, holds the shared
weights and then each joint's own. Leading dimensions are independent regressions, all in float64.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from robodyn.bayes.linalg import cholesky, identity


class Solution(NamedTuple):
    weights: Tensor  # posterior mean, (..., P)
    root: Tensor  # lower Cholesky factor of the posterior precision, (..., P, P)


def moments_of(*blocks: Tensor, weights: Tensor | None = None) -> Tensor:
    """Z Zᵀ per joint, for Z stacked from blocks (..., joints, columns, rows) with the target last."""
    stacked = torch.cat(blocks, -2).double()
    return (stacked if weights is None else stacked * weights) @ stacked.mT


def solve(
    moments: Tensor, shared: int, joint_weight: Tensor, precision: Tensor, prior_mean: Tensor | None = None
) -> Solution:
    """The posterior under independent Gaussian priors.

    Args:
        moments: (..., joints, p + 1, p + 1), from `moments_of`.
        joint_weight: (..., joints), the precision of one row of each joint.
        precision, prior_mean: (..., P). The mean is zero by default.
    """
    weighted = moments * joint_weight[..., None, None]
    gram, cross = weighted[..., :-1, :-1], weighted[..., :-1, -1]
    coupling = gram[..., shared:, :shared].flatten(-3, -2)
    separate = identity(gram.shape[-3], gram)[:, None, :, None] * gram[..., shared:, None, shared:]
    top = torch.cat([gram[..., :shared, :shared].sum(-3), coupling.mT], -1)
    bottom = torch.cat([coupling, separate.flatten(-4, -3).flatten(-2)], -1)
    root = cholesky(torch.cat([top, bottom], -2) + torch.diag_embed(precision))
    information = torch.cat([cross[..., :shared].sum(-2), cross[..., shared:].flatten(-2)], -1)
    if prior_mean is not None:
        information = information + precision * prior_mean
    return Solution(torch.cholesky_solve(information[..., None], root)[..., 0], root)


def per_joint(weights: Tensor, shared: int, joints: int) -> Tensor:
    """Each joint's p entries of a vector (..., P), as (..., joints, p)."""
    common = weights[..., None, :shared].expand(*weights.shape[:-1], joints, shared)
    return torch.cat([common, weights[..., shared:].unflatten(-1, (joints, -1))], -1)


def joint_covariances(root: Tensor, shared: int, joints: int) -> Tensor:
    """The posterior covariance of each joint's p weights, (joints, p, p)."""
    index = per_joint(torch.arange(len(root), device=root.device), shared, joints)
    return torch.cholesky_inverse(root)[index[:, :, None], index[:, None, :]]


def squared_error(moments: Tensor, joint_weights: Tensor) -> Tensor:
    """The sum of squared residuals (..., joints), for weights (..., joints, p)."""
    extended = torch.cat([joint_weights, -torch.ones_like(joint_weights[..., :1])], -1)
    return (extended[..., None, :] @ moments @ extended[..., None])[..., 0, 0].clamp_min(0)
