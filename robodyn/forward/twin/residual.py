"""What the robot's physics misses, learned from its replay: an LDGBLL for each joint that gains by one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from robodyn.bayes.derivative import DerivativePrior
from robodyn.bayes.features import FeatureNetwork
from robodyn.bayes.last_layer import BayesianLastLayer
from robodyn.bayes.training import Training, train

HIDDEN = 16, 16
INDEPENDENT_ROWS = 300
TRAINING = Training(
    steps=100,
    learning_rate=5e-3,
    batch_size=256,
    derivative_prior=DerivativePrior(points=8),
    effective_rows=INDEPENDENT_ROWS,
    warm_start_steps=300,
)
MOST_ROWS = 20_000
BLOCKS, HELD_OUT = 12, 3  # of so many blocks of time, every third decides
LEAST_GAIN = 0.05  # of the error there
SHARE = 0.5  # of the prediction, because another motion repeats less of the error than a held-out block does
FAMILIAR = 2.0  # times the leverage that 95% of the rows stay under: there, half has faded


class Residual(nn.Module):
    """A correction of positions, from the pose and from each joint's own speed and following error.

    It never acts on the robot, so it cannot make it unstable. It fades as its leverage grows.
    """

    centre: Tensor  # (corrected, inputs)
    scale: Tensor
    size: Tensor  # (corrected,), of an output of 1, in rad or m
    familiar: Tensor  # (corrected,), a leverage
    placement: Tensor  # (corrected, joints)
    constant_tables = ("placement",)

    def __init__(self, corrected: Sequence[int], joints: int) -> None:
        super().__init__()
        self.corrected = tuple(corrected)
        count, inputs = len(corrected), joints + 2
        network = FeatureNetwork(inputs, HIDDEN, "tanh", (count,))
        self.layer = BayesianLastLayer(network, 1).requires_grad_(False)
        self.register_buffer("centre", torch.zeros(count, inputs))
        self.register_buffer("scale", torch.ones(count, inputs))
        self.register_buffer("size", torch.zeros(count))
        self.register_buffer("familiar", torch.ones(count))
        self.register_buffer("placement", torch.eye(joints)[list(corrected)], persistent=False)

    def forward(self, q: Tensor, qd: Tensor, target: Tensor) -> Tensor:
        """(..., joints), as each input is."""
        if not self.corrected:
            return torch.zeros_like(q)
        return (self._faded(self._inputs(q, qd, target)).T @ self.placement).reshape(q.shape)

    def _inputs(self, q: Tensor, qd: Tensor, target: Tensor) -> Tensor:
        """(corrected, rows, inputs), standardised."""
        q, qd, error = (each.reshape(-1, q.shape[-1]) for each in (q, qd, target - q))
        inputs = torch.stack([torch.cat([q, qd[:, j, None], error[:, j, None]], 1) for j in self.corrected])
        return (inputs - self.centre[:, None]) / self.scale[:, None]

    def _faded(self, inputs: Tensor) -> Tensor:
        mean, leverage = (each[..., 0] for each in self.layer(inputs))
        return self.size[:, None] * mean / (1 + (leverage / self.familiar[:, None]).square())

    def _condition(self, inputs: Tensor, outputs: Tensor) -> None:
        self.layer.condition(self.layer.statistics(inputs, outputs).counting_as(INDEPENDENT_ROWS))
        self.familiar.copy_(FAMILIAR * self.layer(inputs)[1][..., 0].quantile(0.95, 1))


def learned_residual(
    generator: torch.Generator, q: Tensor, qd: Tensor, target: Tensor, errors: Tensor
) -> Residual:
    """From a replay (rows, joints) in the order of time, and the measured positions less its own."""
    q, qd, target, errors = (each[:: 1 + len(q) // MOST_ROWS].float() for each in (q, qd, target, errors))
    rows, joints = q.shape
    whole = Residual(range(joints), joints)
    raw = whole._inputs(q, qd, target)
    whole.centre.copy_(raw.mean(1))
    whole.scale.copy_(raw.std(1).maximum(0.05 * raw.std(1).mean(1, keepdim=True)) + 1e-9)
    whole.size.copy_(SHARE * errors.std(0))
    inputs = whole._inputs(q, qd, target)
    outputs = (errors / (errors.std(0) + 1e-12)).T[..., None].clamp(-4, 4)
    unseen = torch.arange(rows) * BLOCKS // rows % HELD_OUT == 1
    whole.layer.network.randomise(generator)
    train(whole.layer, inputs[:, ~unseen], outputs[:, ~unseen], TRAINING, generator)
    whole._condition(inputs[:, ~unseen], outputs[:, ~unseen])
    left = (errors[unseen] - whole._faded(inputs[:, unseen]).T).abs().mean(0)
    kept = torch.nonzero(left < (1 - LEAST_GAIN) * errors[unseen].abs().mean(0))[:, 0]
    whole._condition(inputs, outputs)
    residual = Residual(kept.tolist(), joints)
    residual.load_state_dict({name: values[kept] for name, values in whole.state_dict().items()})
    return residual
