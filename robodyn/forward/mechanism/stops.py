"""Finding a joint's end stops: at its furthest positions, it loses its speed again and again."""

import torch
from torch import Tensor

LEAST_IMPACTS = 2
SURPRISE = 6.0  # times the usual error
LOST = 0.3  # of the speed that the joint would have had


def find_stops(
    reached: Tensor, expected: Tensor, measured: Tensor, noise: float
) -> tuple[float | None, float | None]:
    """The lower and the upper stop, or None where the rows show none.

    Args:
        reached: (rows,), the position after each step.
        expected, measured: (rows,), the velocity there without any stop, and the true one.
        noise: the usual difference between them.
    """
    low, high = (_upper_stop(sign * reached, sign * expected, sign * measured, noise) for sign in (-1, 1))
    if low is not None and high is not None and -low >= high:
        return None, None  # a joint that never left one place
    return None if low is None else -low, high


def _upper_stop(reached: Tensor, expected: Tensor, measured: Tensor, noise: float) -> float | None:
    # Only rows that head for the stop can tell, the furthest first.
    order = reached.argsort(descending=True)
    order = order[expected[order] > SURPRISE * noise]
    impact = (expected - measured > (LOST * expected).clamp_min(SURPRISE * noise))[order]
    lead = torch.where(impact, 1.0, -1.0).cumsum(0)
    if not len(lead) or lead.max() < LEAST_IMPACTS:
        return None
    stop = reached[order][impact & (torch.arange(len(lead)) <= lead.argmax())].quantile(0.25)
    # Far beyond it, the joint cannot have been.
    return float(stop) if reached.max() - stop < 0.15 * (reached.max() - reached.min()) else None
