"""How the costs of one plan under several posterior samples become one number.

The samples carry no aleatoric noise, so their costs differ only by what the model does not know.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from robodyn.errors import InputError

Risk = Callable[[Tensor], Tensor]  # costs (particles, plans) -> (plans,)


@dataclass(frozen=True)
class Mean:
    """The expected cost."""

    def __call__(self, costs: Tensor) -> Tensor:
        return costs.mean(0)


@dataclass(frozen=True)
class CVaR:
    """The mean of the worst `share` of the costs: the worst case near 0, and the plain mean at 1."""

    share: float = 0.25

    def __post_init__(self) -> None:
        if not 0 < self.share <= 1:
            raise InputError(f"CVaR's share must be above 0 and at most 1, not {self.share}")

    def __call__(self, costs: Tensor) -> Tensor:
        count = self.share * len(costs)
        worst = costs.topk(math.ceil(count), 0).values
        # The last of them lies only partly within the share.
        return (worst.sum(0) - (len(worst) - count) * worst[-1]) / count


@dataclass(frozen=True)
class Epistemic:
    """The mean plus `weight` standard deviations: a penalty on uncertainty, or if negative a bonus for it."""

    weight: float = 1.0

    def __post_init__(self) -> None:
        if not math.isfinite(self.weight):
            raise InputError(f"the weight of the uncertainty must be finite, not {self.weight}")

    def __call__(self, costs: Tensor) -> Tensor:
        return costs.mean(0) + self.weight * costs.std(0, correction=0)
