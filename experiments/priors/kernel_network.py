"""The neural kernel network of Sun et al. (2018): a composition of kernels that is learned by gradient."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from gpytorch.kernels import Kernel
from linear_operator import to_dense
from torch import Tensor, nn

from priors.gp import ExactGP, GaussianProcess
from priors.primitives import linear, periodic, rational_quadratic, squared_exponential, strongest_period

WIDTHS = (8, 4)  # sums in each layer, which are then multiplied in pairs


class NetworkKernel(Kernel):
    """Sums with positive weights and products keep kernels positive semidefinite, so every unit is one."""

    def __init__(self, primitives: Sequence[Kernel]) -> None:
        super().__init__()
        self.primitives = nn.ModuleList(primitives)
        inputs = [len(primitives), *(width // 2 for width in WIDTHS)]
        shapes = list(zip([*WIDTHS, 1], inputs, strict=True))
        self.log_weights = nn.ParameterList(torch.randn(shape).log_softmax(1) for shape in shapes)
        self.log_biases = nn.ParameterList(torch.full((sums, 1), -3.0) for sums, _ in shapes)

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: object) -> Tensor:
        values = torch.stack([to_dense(kernel.forward(x1, x2, diag=diag)) for kernel in self.primitives])
        units = values.flatten(1)
        for weight, bias in zip(self.log_weights, self.log_biases, strict=True):
            units = bias.exp().addmm(weight.exp(), units)
            if len(units) > 1:
                units = torch.mul(*units.chunk(2))
        return units.reshape(values.shape[1:])


@dataclass(kw_only=True, eq=False)
class NeuralKernelNetwork(GaussianProcess):
    """Over a long and a short SE and RQ kernel and a linear one, and a periodic one if there is one input."""

    steps: int = 150
    learning_rate: float = 0.2
    batch_size: int = 250

    def _learned(self, x: Tensor, y: Tensor) -> ExactGP:
        inputs = x.shape[1]
        primitives = [
            kind(length * inputs**0.5, ard_num_dims=inputs)
            for kind in (squared_exponential, rational_quadratic)
            for length in (0.5, 3.0)
        ]
        waves = [periodic(strongest_period(x[:, 0], y))] if inputs == 1 else []
        return self._descended(ExactGP(NetworkKernel([*primitives, linear(), *waves])), x, y)
