"""Levenberg-Marquardt for a population of candidates, which are improved side by side."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

# A named tuple of tensors, each with the candidates along its first axis. One of them is their `cost`.
Population = TypeVar("Population", bound=Any)


class Damping(NamedTuple):
    """All but `first` and `least` are factors on the last step's damping.

    Attributes:
        tried: in each step. Several pay where derivatives cost far more than a trial.
        accepted: on the best of those, if it has lowered the cost.
    """

    first: float
    tried: tuple[float, ...]
    accepted: float
    rejected: float
    least: float = 0.0


HOPELESS = 1e6  # a damping at which a candidate has stopped moving
MOST = 1e12


def improved(
    best: Population,
    trials: Callable[[Population, Tensor], Population],
    schedule: Damping,
    steps: int,
    converged: float = 0.0,
) -> Population:
    """The candidates after at most this many steps, the best first.

    Args:
        trials: takes candidates and dampings (tried, candidates). It returns where a damped Gauss-Newton
            step leads for each of those, flattened in that order.
        converged: it stops early once no candidate gains this much.
    """
    each = torch.arange(len(best.cost), device=best.cost.device)
    damping = torch.full_like(best.cost, schedule.first)
    for _ in range(steps):
        dampings = torch.stack([factor * damping for factor in schedule.tried])
        tried = trials(best, dampings)
        winners = tried.cost.view_as(dampings).argmin(0)
        tried = taken(tried, winners * len(each) + each)

        gain = best.cost - tried.cost
        accepted = gain > 0
        pairs = zip(tried, best, strict=True)
        best = best._make(new.where(accepted.view(-1, *[1] * (new.ndim - 1)), old) for new, old in pairs)
        lowered = schedule.accepted * dampings[winners, each]
        damping = torch.where(accepted, lowered, schedule.rejected * damping).clamp(schedule.least, MOST)
        if converged > 0 and torch.where(accepted, gain < converged, damping > HOPELESS).all():
            break
    return taken(best, best.cost.argsort())


def taken(population: Population, index: Tensor | slice) -> Population:
    return population._make(values[index] for values in population)
