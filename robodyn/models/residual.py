"""Two LDGBLLs for what the physics block leaves unexplained.

Each joint has a small one that sees only speeds and accelerations, its own and its neighbours'. It learns
friction and the coupling of transmissions, which carry over to new poses. The whole robot has a large
one that sees everything, and is more exact where the log is dense. Passive joints have neither: a network
could explain their zero torque by cancelling the physics.
"""

import math

import torch
from torch import Tensor, nn

from robodyn.bayes.features import FeatureNetwork
from robodyn.bayes.last_layer import BayesianLastLayer
from robodyn.bayes.posterior import Statistics
from robodyn.models.heads import Head
from robodyn.models.scales import Scales
from robodyn.models.structure import Structure

SPEED_GAIN = 3.0  # friction changes within a fraction of the typical speed
CREEP = 0.02  # relative to the typical speed


class Residual(nn.Module):
    """A last layer on the residuals of the actuated joints, in units of the physics block's noise."""

    typical_leverage: Tensor  # the training rows' mean of epistemic variance over noise variance

    def __init__(self, structure: Structure, layer: BayesianLastLayer) -> None:
        super().__init__()
        self.structure, self.layer = structure, layer
        network = layer.network
        self.register_buffer("typical_leverage", torch.ones(network.batch_shape))
        sizes = math.prod(network.batch_shape), network.inputs, layer.mean.shape[-1]
        self.head = Head(*sizes, network.hidden, network.activation)

    def inputs(self, scales: Scales, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
        """(..., inputs, rows), with the network's batch in front."""
        raise NotImplementedError

    def targets(self, residual: Tensor) -> Tensor:
        """The residual of the actuated joints (rows, driven), in the layer's shape."""
        raise NotImplementedError

    def statistics(self, gram: Tensor, cross: Tensor, squares: Tensor, rows: float) -> Statistics:
        """The layer's statistics from each actuated joint's: (driven, m, m), (driven, m), (driven,)."""
        raise NotImplementedError

    def fold(self) -> None:
        """Put the layer into the head, whose variance is the strangeness."""
        network = self.layer.network
        for dense, weight, bias in zip(self.head.dense, network.weights, network.biases, strict=False):
            dense.weight.copy_(weight.mT)
            dense.bias.copy_(bias.mT)
        self.head.set_readout(
            self.layer.mean.mT, self.layer.spread.mT / self.typical_leverage.sqrt()[..., None, None]
        )

    def condition(self, data: Statistics) -> None:
        self.layer.condition(data)
        spread = self.layer.spread.double()
        self.typical_leverage.copy_(((data.gram @ spread) * spread).sum((-2, -1)) / data.rows)


class JointResidual(Residual):
    def __init__(self, structure: Structure) -> None:
        network = FeatureNetwork(8, structure.joint_hidden, "tanh", [len(structure.driven)])
        super().__init__(structure, BayesianLastLayer(network, outputs=1))

    def inputs(self, scales: Scales, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
        speed, acceleration = (qd / scales.speed).T, (qdd / scales.acceleration).T
        motion, creep = torch.stack([SPEED_GAIN * speed, acceleration], 1).unbind(), speed / CREEP
        direction = torch.stack([_asinh(creep) / 2, creep.tanh()], 1).unbind()
        parents, absent = self.structure.parents, torch.zeros_like(motion[0])
        signals = []
        for joint in self.structure.driven:
            before = motion[parents[joint]] if parents[joint] >= 0 else absent
            after = motion[parents.index(joint)] if joint in parents else absent
            signals += [motion[joint], direction[joint], before, after]
        return torch.cat(signals).unflatten(0, (len(self.structure.driven), 8))

    def targets(self, residual: Tensor) -> Tensor:
        return residual.T[..., None].contiguous()

    def statistics(self, gram: Tensor, cross: Tensor, squares: Tensor, rows: float) -> Statistics:
        return Statistics(gram, cross[..., None], squares[..., None], rows)


class RobotResidual(Residual):
    def __init__(self, structure: Structure) -> None:
        network = FeatureNetwork(3 * structure.joints + sum(structure.free), structure.robot_hidden, "silu")
        super().__init__(structure, BayesianLastLayer(network, outputs=len(structure.driven)))

    def inputs(self, scales: Scales, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
        signals = scales.pose(q, self.structure.free), qd / scales.speed, qdd / scales.acceleration
        return torch.cat([signal.T for signal in signals])

    def targets(self, residual: Tensor) -> Tensor:
        return residual

    def statistics(self, gram: Tensor, cross: Tensor, squares: Tensor, rows: float) -> Statistics:
        return Statistics(gram[0], cross.T, squares, rows)


def _asinh(x: Tensor) -> Tensor:
    # Several times faster on the CPU than torch.asinh, which is not vectorised.
    sign = (x.detach().sign() + 0.5).sign()  # 1 at zero, where the slope must survive
    return sign * (sign * x + (x * x + 1).sqrt()).log()
