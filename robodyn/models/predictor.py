"""Last layers in the form that predicts fastest. Nearly all of a prediction's arithmetic is here.

A predictor has hidden layers, if any, and matrices that give the mean and a triangular root of the variance.
A joint's has only the columns of the links that it carries, and seven parameters per link: the other three
look the same wherever the joint stands, and are counted to the parent.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

_IN_PLACE: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh_,
    "silu": partial(nn.functional.silu, inplace=True),
}


class Dense(nn.Module):
    """A batch of affine maps on columns (batch, inputs, rows). Derived from a posterior, so never stored."""

    weight: Tensor  # (batch, outputs, inputs)
    bias: Tensor  # (batch, outputs, 1)

    def __init__(self, batch: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(batch, outputs, inputs), persistent=False)
        self.register_buffer("bias", torch.zeros(batch, outputs, 1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, self.weight, x)


class Predictor(nn.Module):
    """Hidden layers, if any, and then one product that gives both the means and a root of their variance."""

    def __init__(
        self, batch: int, inputs: int, outputs: int, hidden: Sequence[int] = (), activation: str = "tanh"
    ) -> None:
        super().__init__()
        self.outputs = outputs
        self.activation = activation
        self.layers = nn.ModuleList(Dense(batch, *sizes) for sizes in pairwise([inputs, *hidden]))
        features = inputs + sum(hidden[-1:])
        self.readout = Dense(batch, features, outputs + features + 1)

    def forward(self, x: Tensor) -> Tensor:
        """From (batch, inputs, rows) to (batch, outputs + 1, rows): the means, and last the variance."""
        hidden = x
        for layer in self.layers:
            hidden = _IN_PLACE[self.activation](layer(hidden))
        features = torch.cat([hidden, x], 1) if self.layers else x
        # Apart, and with the root's zeros stated, so that compiled code can skip whatever is not needed.
        sizes = [self.outputs, features.shape[1] + 1]
        weight, root = self.readout.weight.split(sizes, 1)
        bias, offset = self.readout.bias.split(sizes, 1)
        variance = torch.baddbmm(offset, root.triu(), features).square().sum(1, keepdim=True)
        return torch.cat([torch.baddbmm(bias, weight, features), variance], 1)

    @property
    def dense(self) -> list[Dense]:
        return [layer for layer in self.modules() if isinstance(layer, Dense)]

    def set_readout(self, mean: Tensor, root: Tensor) -> None:
        """Predict `mean @ φ` and `|root @ φ|²`, for features φ that end in a 1. The root may be tall.

        It becomes upper triangular.
        """
        square = nn.functional.pad(root.double(), (0, 0, 0, max(root.shape[-1] - root.shape[-2], 0)))
        matrix = torch.cat([mean, torch.linalg.qr(square, mode="r").R], -2)
        self.readout.weight.copy_(matrix[..., :-1])
        self.readout.bias.copy_(matrix[..., -1:])
