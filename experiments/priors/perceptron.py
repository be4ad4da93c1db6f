"""Networks as functions of one flat vector of weights, so that samples or members are a batch."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from robodyn.bayes.features import ACTIVATIONS


class Perceptron:
    def __init__(self, sizes: Sequence[int], activation: str) -> None:
        self.shapes, self.activate = list(pairwise(sizes)), ACTIVATIONS[activation][0]
        self.counts = [count for a, b in self.shapes for count in (a * b, b)]

    def random(self, members: int) -> Tensor:
        """Weights (members, weights) to start from, drawn like those of the last layers' networks."""
        scales = torch.tensor([scale for inputs, _ in self.shapes for scale in (inputs**-0.5, 0.3)])
        return torch.randn(members, sum(self.counts)) * scales.repeat_interleave(torch.tensor(self.counts))

    def __call__(self, weights: Tensor, x: Tensor, dropout: float = 0.0) -> Tensor:
        """Outputs (members, rows, outputs) at x (rows, inputs), for weights (members, weights)."""
        parts, hidden = weights.split(self.counts, -1), x.float().expand(len(weights), -1, -1)
        for layer, shape in enumerate(self.shapes):
            if layer:
                hidden = torch.nn.functional.dropout(self.activate(hidden), dropout)
            hidden = parts[2 * layer + 1][:, None].baddbmm(hidden, parts[2 * layer].unflatten(-1, shape))
        return hidden


class MeanField(torch.nn.Module):
    """An independent Gaussian for each weight."""

    def __init__(self, network: Perceptron, std: float) -> None:
        super().__init__()
        self.mean = torch.nn.Parameter(network.random(1)[0])
        self.log_std = torch.nn.Parameter(torch.full_like(self.mean, std).log())

    def sample(self, count: int) -> Tensor:
        return self.mean + self.log_std.exp() * torch.randn(count, len(self.mean))

    def divergence(self) -> Tensor:
        """KL(q ‖ N(0, I))."""
        return ((2 * self.log_std).exp() + self.mean.square() - 1).sum() / 2 - self.log_std.sum()


def minimise(
    parameters: Iterable[Tensor], loss: Callable[[], Tensor], steps: int, rate: float, decay: float = 0.0
) -> None:
    """AdamW, with a rate that holds and then falls linearly to zero, as for the last layers."""
    optimiser = torch.optim.AdamW(parameters, rate, betas=(0.9, 0.99), weight_decay=decay, fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min(1.0, 1.5 * (1 - step / steps))
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
