"""Residual terms: LDGBLLs that each learn all that the linear terms leave over.

Passive joints have none: a network could explain their zero torque by cancelling the physics.

Most training steps use a point estimate for the last layer, at a tenth of the cost. The last ones use the
evidence and the derivative prior.
"""

import math
from typing import ClassVar

import torch
from torch import Tensor

from robodyn.bayes.features import FeatureNetwork
from robodyn.bayes.last_layer import BayesianLastLayer
from robodyn.bayes.posterior import Statistics
from robodyn.bayes.training import Training
from robodyn.errors import InputError
from robodyn.models.predictor import Predictor
from robodyn.models.rows import Rows
from robodyn.models.scales import Scales
from robodyn.models.spec import TermSpec, Topology
from robodyn.models.terms.base import Term

WIDEST_LAYER = 512
MOST_LAYERS = 8


class ResidualSpec(TermSpec, frozen=True, kw_only=True):
    hidden: tuple[int, ...]  # the layers' widths
    activation: str
    switch_off_ratio: float | None = None  # beyond this variance ratio it fades, however well it has done

    def __post_init__(self) -> None:
        if len(self.hidden) > MOST_LAYERS or max(self.hidden) > WIDEST_LAYER:
            raise InputError(
                f"a model has at most {MOST_LAYERS} layers of {WIDEST_LAYER} units, not {self.hidden}"
            )


class ResidualTerm(Term):
    """Its targets are in units of the linear terms' noise. A subclass needs `inputs` and the class variables.

    Its variance ratio is its epistemic variance over the mean of that on the training rows.
    """

    spec: ResidualSpec
    per_joint: ClassVar[bool]  # a network for each actuated joint, or one for the whole robot
    schedule: ClassVar[Training]
    fading_prior: ClassVar[tuple[float, float, float]]  # a row of the calibration's prior
    typical_leverage: Tensor  # the training rows' mean of epistemic variance over noise variance

    def __init__(self, spec: ResidualSpec, topology: Topology, inputs: int) -> None:
        super().__init__(spec, topology)
        batch, outputs = ([len(topology.driven)], 1) if self.per_joint else ([], len(topology.driven))
        self.layer = BayesianLastLayer(FeatureNetwork(inputs, spec.hidden, spec.activation, batch), outputs)
        self.size = self.layer.network.size
        self.register_buffer("typical_leverage", torch.ones(batch))
        self.predictor = Predictor(math.prod(batch), inputs, outputs, spec.hidden, spec.activation)

    def inputs(self, rows: Rows, scales: Scales) -> Tensor:
        """Of about unit size: (actuated joints, inputs, rows) if `per_joint`, or else (1, inputs, rows)."""
        raise NotImplementedError

    def variances(self, ratio: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """(rows, joints) for each of `variance_parts`, given the variance of the linear terms' error."""
        return {}

    def columns(self, rows: Rows, scales: Scales) -> Tensor:
        features = self.layer.network(self.inputs(rows, scales).mT).mT
        return self._with_passive_joints(features.expand(len(self.topology.driven), -1, -1))

    def examples(self, rows: Rows, scales: Scales, leftover: Tensor) -> tuple[Tensor, Tensor]:
        """Inputs and targets in the layer's shapes, from what is left of the efforts (rows, joints)."""
        inputs = self.inputs(rows, scales).mT
        targets = leftover[:, self.topology.driven]
        return (inputs, targets.T[..., None].contiguous()) if self.per_joint else (inputs[0], targets)

    def condition(self, gram: Tensor, cross: Tensor, squares: Tensor, rows: float) -> None:
        """On every joint's statistics: (joints, size, size), (joints, size) and (joints,)."""
        gram, cross, squares = (sums[self.topology.driven] for sums in (gram, cross, squares))
        sums = (gram, cross[..., None], squares[..., None]) if self.per_joint else (gram[0], cross.T, squares)
        self.layer.condition(Statistics(*sums, rows))
        spread = self.layer.spread.double()
        self.typical_leverage.copy_(((sums[0] @ spread) * spread).sum((-2, -1)) / rows)

    def mean_weights(self) -> Tensor:
        """(joints, size), for `columns`."""
        return self._with_passive_joints(self.layer.mean.mT.reshape(-1, self.size))

    def refresh_predictor(self) -> None:
        layer = self.layer
        network = layer.network
        for dense, weight, bias in zip(self.predictor.dense, network.weights, network.biases, strict=False):
            dense.weight.copy_(weight.mT)
            dense.bias.copy_(bias.mT)
        root = layer.spread.mT / self.typical_leverage.sqrt()[..., None, None]
        self.predictor.set_readout(layer.mean.mT, root)

    def mean_and_ratio(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """Both (rows, joints), from the predictor's output."""
        mean = output[:, :-1].flatten(0, 1)
        ratio = output[:, -1:].expand(-1, self.predictor.outputs, -1).flatten(0, 1)
        return self._with_passive_joints(mean).T, self._with_passive_joints(ratio).T

    def _with_passive_joints(self, values: Tensor) -> Tensor:
        """From (actuated joints, ...) to (joints, ...), with zeros."""
        if all(self.topology.actuated):
            return values
        given = iter(values.unbind())
        zero = torch.zeros_like(values[0])
        return torch.stack([next(given) if driven else zero for driven in self.topology.actuated])
