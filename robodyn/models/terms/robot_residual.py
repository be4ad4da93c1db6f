"""One large network that sees the whole state. It is the more exact residual where the log is dense."""

import math

import torch
from torch import Tensor

from robodyn.bayes.derivative import DerivativePrior
from robodyn.bayes.training import Training
from robodyn.models.rows import Rows
from robodyn.models.scales import Scales
from robodyn.models.spec import Topology
from robodyn.models.terms.base import VariancePart, below
from robodyn.models.terms.residual import ResidualSpec, ResidualTerm

SWITCH_OFF_RATIO = 15.0


class RobotResidualSpec(ResidualSpec, tag="robot_residual", frozen=True, kw_only=True):
    hidden: tuple[int, ...] = (128, 96)
    activation: str = "silu"
    switch_off_ratio: float | None = SWITCH_OFF_RATIO
    unexplained_ratio: float = 5.0  # the variance ratio at which it has stopped explaining anything


class RobotResidual(ResidualTerm, spec=RobotResidualSpec):
    spec: RobotResidualSpec
    per_joint = False
    schedule = Training(
        warm_start_steps=1600,
        warm_start_rate=1e-2,
        steps=60,
        learning_rate=2e-3,
        batch_size=768,
        weight_decay=0.1,
        effective_rows=2500,
        derivative_prior=DerivativePrior(weight=0.5, points=8),
    )
    fading_prior = math.log(2), 0.25, 0.15
    variance_parts = (
        VariancePart("robot_novelty", 0.1, epistemic=True),
        VariancePart("unexplained", 0.3, epistemic=True, grows_in_new_poses=True),
    )

    def __init__(self, spec: RobotResidualSpec, topology: Topology) -> None:
        super().__init__(spec, topology, inputs=3 * topology.joints + sum(topology.continuous))

    def inputs(self, rows: Rows, scales: Scales) -> Tensor:
        signals = scales.pose(rows.q), rows.qd / scales.speed, rows.qdd / scales.acceleration
        return torch.cat([signal.T for signal in signals])[None]

    def variances(self, ratio: Tensor, noise: Tensor) -> dict[str, Tensor]:
        return {
            "robot_novelty": (ratio + 1e-6).sqrt() * noise,
            "unexplained": (1 - below(ratio, self.spec.unexplained_ratio)) * noise,
        }
