"""A cost's slopes and curvatures along plans, whatever function it is."""

import torch
from torch import Tensor

from robodyn.bayes.linalg import identity
from robodyn.control.problem import ForwardProblem

NO_GRADIENT = (RuntimeError, NotImplementedError)  # what torch raises for a cost that it cannot differentiate


def expand_cost(
    problem: ForwardProblem, states: Tensor, actions: Tensor, radius: Tensor, circles: list[tuple[int, int]]
) -> tuple[Tensor, Tensor]:
    """Each step's gradient (plans, horizon, size) and a positive Hessian, by its next state and action.

    The Hessian is a difference of gradients `radius` (size,) to either side, so that a kink nearby counts as
    curvature. A cost without a gradient gives zeros.
    """
    points, size = torch.cat([states, actions], -1), states.shape[-1]
    nudges = torch.cat([radius.diag(), -radius.diag(), torch.zeros_like(radius)[None]])
    with torch.enable_grad():
        nudged = (points + nudges[:, None, None]).requires_grad_()
        try:
            costs = problem.total(nudged[..., :size], nudged[..., size:])
            (slopes,) = torch.autograd.grad(costs.sum(), nudged)
        except NO_GRADIENT:
            slopes = torch.zeros_like(nudged)
    slopes = slopes.nan_to_num(0, 0, 0)
    gradient = slopes[-1]
    hessian = (slopes[: len(radius)] - slopes[len(radius) : -1]).movedim(0, -1) / (2 * radius)
    for pair in circles:
        # Only the tangent is open to a plan. A cost that is linear in a cosine still curves with the angle.
        cos, sin = identity(len(radius), radius)[list(pair)]
        x, y = points[..., pair[0], None], points[..., pair[1], None]
        outward, along = x * cos + y * sin, x * sin - y * cos
        flat = identity(len(radius), radius) - outward[..., None] * outward[..., None, :]
        bend = (gradient * outward).sum(-1)[..., None, None] * along[..., None] * along[..., None, :]
        hessian = flat @ hessian @ flat - bend
    units = radius[:, None] * radius
    symmetric = ((hessian + hessian.mT) / 2 * units).nan_to_num(0, 0, 0)
    values, vectors = torch.linalg.eigh(symmetric.cpu().double())
    positive = (vectors * values.relu()[..., None, :]) @ vectors.mT
    return gradient.cpu().double(), positive / units.cpu()
