"""The linear-quadratic regulator around plans: how to change their actions, and their feedback gains."""

import numpy as np
import torch
from torch import Tensor, nn

from robodyn.control.expansion import expand_cost
from robodyn.control.problem import ForwardProblem
from robodyn.control.riccati import backward_pass
from robodyn.rigid.angles import short_way

CAUTIONS = (0.01, 0.3, 3.0)  # one over the largest change to an action, in half ranges
RADIUS = 0.02  # of the cost's differences, as a share of how widely plans spread


def half_range(problem: ForwardProblem) -> Tensor:
    return ((problem.high - problem.low) / 2).clamp_min(1e-12)


def radius_among(problem: ForwardProblem, states: Tensor) -> Tensor:
    """For `regulator`, from the states (..., size) that some plans visit."""
    visited = states[..., : problem.state_size].flatten(0, -2)
    visited = visited[:: 1 + len(visited) // 256]
    middle = visited.nanmedian(0).values
    spread = ((visited - middle).abs().nanmedian(0).values + 0.01 * middle.abs()).nan_to_num(1.0)
    return RADIUS * torch.cat([spread, half_range(problem)]).clamp_min(1e-4)


def regulator(
    problem: ForwardProblem,
    before: Tensor,
    actions: Tensor,
    after: Tensor,
    radius: Tensor,
    holding: bool = False,
) -> tuple[Tensor, Tensor]:
    """The changes (cautions, plans, horizon, m) and the gains (..., m, n), for each of the CAUTIONS.

    Args:
        before, after: (plans, horizon, n), the whole states on either side of the actions.
        holding: whether the last plan only pretends to hold one state with one action. That has no bounds.
    """
    model = problem.model(before[0, 0])
    plans, horizon = actions.shape[:2]
    # The step of a holding plan is linearised once, and stands for all the others.
    distinct = plans * horizon - holding * (horizon - 1)
    rows = torch.arange(plans * horizon).clamp_max(distinct - 1).view(plans, horizon)
    steps = (values.flatten(0, 1)[:distinct] for values in (before.nan_to_num(), actions))
    following, by_state, by_action = (values[rows] for values in model.linearise(*steps))
    gradient, hessian = expand_cost(problem, after[..., : model.state_size], actions, radius, model.circles)
    if model.hidden_size:  # which no cost sees
        seen = torch.eye(model.whole_size + model.action_size, dtype=gradient.dtype)
        seen = torch.cat([seen[: model.state_size], seen[model.whole_size :]])
        gradient, hessian = gradient @ seen, seen.T @ hessian @ seen
    transition = nn.functional.pad(torch.cat([by_state, by_action], -1), (0, 0, 0, model.action_size))
    transition[..., model.whole_size :, model.whole_size :].diagonal(0, -2, -1).fill_(1)
    room = torch.stack([problem.low - actions, problem.high - actions])
    if holding:
        room[0, -1] = -torch.inf
        room[1, -1] = torch.inf
    gaps = short_way(following - after, model.wrapping).nan_to_num(0, 0, 0)
    caution = before.new_tensor(CAUTIONS)[:, None] / half_range(problem)
    given = transition.nan_to_num(0, 0, 0), gaps, gradient, hessian, room, caution
    with np.errstate(all="ignore"):
        changes, gains = backward_pass(*(values.cpu().double().numpy() for values in given))
    return torch.from_numpy(changes).to(before), torch.from_numpy(gains).to(before)
