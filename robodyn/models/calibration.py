"""How far to trust each residual, and how large the error is, learned from held-out regions.

A residual with the variance ratio s gets the odds o = exp(trust) (s + ½)^(−fading) against the physics alone,
and the weight o / (1 + Σo). The variance is a sum of parts with non-negative scales. With σ² the linear
terms' noise, and signals relative to their typical size:

- Aleatoric: noise σ², rest (static friction)² / (1 + (q̇/0.01)²), reversal σ² / (1 + (q̇/0.1)²), acceleration
  σ² q̈², and shaking σ² mean(q̈²).
- Epistemic: the weights' c YΣYᵀ, joint novelty σ² s₁, robot novelty σ² √s₂, the unexplained c σ² s₂² / (25 +
  s₂²), and the disagreement of 0 and both residuals under their weights.

The factor c rises to 2.25 as the pose leaves the logged range, or an acceleration passes 2.5 times its
typical size. It and the lower bounds of four scales are fixed, because the held-out regions cannot determine
them: they reach only a little outside the rest of the log, and a log has few independent rests.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from robodyn.bayes.prediction import Prediction
from robodyn.models.rows import rows_last
from robodyn.models.spec import ModelSpec
from robodyn.models.terms.base import TERM_CLASSES, VariancePart, below, total
from robodyn.models.terms.residual import ResidualTerm

LEAST_DOF = 3.0  # below this, a Student-t's standard deviation says little about its bulk
EVIDENCE = 100  # how many independent rows per joint the held-out errors count as against the priors
FITTED_ROWS = 2400
# A setting's prior is its centre, its spread between robots, and its spread between the joints of one robot.
TRUST_PRIOR = 1.0, 2.0, 1.0
DOF_PRIOR = 1.0, 0.7, 0.4
SCALE_SPREADS = 1.5, 0.7

# The parts that every model has. The terms bring the others.
NOISE = VariancePart("noise", 0.2, least=0.01)
WEIGHTS = VariancePart("weights", 1.0, least=0.25, epistemic=True, grows_in_new_poses=True)
DISAGREEMENT = VariancePart("disagreement", 0.5, epistemic=True)


class Means(NamedTuple):
    """Tensors (rows, joints), and those of the residuals by their names."""

    linear: Tensor
    residuals: dict[str, Tensor]
    ratios: dict[str, Tensor]  # epistemic variance, relative to that of the training rows


class Parts(NamedTuple):
    """What the terms say about some rows, in tensors (rows, joints)."""

    means: Means
    variances: dict[str, Tensor]  # by the name of their VariancePart, before scaling
    distance_outside_range: Tensor


class PerJoint(nn.Module):
    """Buffers (joints,) by name."""

    def __init__(self, values: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name, value in values.items():
            self.register_buffer(name, value)

    def __getitem__(self, name: str) -> Tensor:
        return getattr(self, name)


class Calibration(nn.Module):
    """Turns the terms' parts into a prediction. Before `fit`, it holds the priors' centres.

    Attributes:
        trust: each residual's log odds against the linear terms alone, on the training rows.
        fading: the power of its variance ratio by which those odds fall.
        scale: the factor on each variance part.
        dof: of each joint's Student-t. It is on the host, where quantiles are computed.
        payload_factor: on each joint's standard deviation, since a change of load. `scale` includes it.
    """

    untraced = ("dof", "payload_factor")

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec.calibration
        classes = {term: TERM_CLASSES[type(term)] for term in spec.terms}
        own = (part for kind in classes.values() for part in kind.variance_parts)
        self.variance_parts = NOISE, WEIGHTS, *own, DISAGREEMENT
        residuals = {term: kind for term, kind in classes.items() if issubclass(kind, ResidualTerm)}
        self._switch_off_ratios = {term.name: term.switch_off_ratio for term in residuals}
        self._prior = [
            *[TRUST_PRIOR] * len(residuals),
            *(kind.fading_prior for kind in residuals.values()),
            *((math.log(part.typical), *SCALE_SPREADS) for part in self.variance_parts),
            DOF_PRIOR,
        ]
        self.payload_factor = (1.0,) * spec.topology.joints
        self.dof = tuple(self._set(torch.zeros(1 + spec.topology.joints, len(self._prior))).tolist())

    def widen(self, factors: Sequence[float]) -> None:
        """Replace the `payload_factor`."""
        for scale in self.scale.buffers():
            scale *= (scale.new_tensor(factors) / scale.new_tensor(self.payload_factor)).square()
        self.payload_factor = tuple(factors)

    def forward(self, parts: Parts) -> Prediction:
        mean, variances = self.variances(parts)
        epistemic, aleatoric = (
            total(variances[part.name] for part in self.variance_parts if part.epistemic == kind).sqrt()
            for kind in (True, False)
        )
        return Prediction(mean, epistemic, aleatoric, self.dof)

    def mean(self, means: Means) -> Tensor:
        return means.linear + self._blend(means)[0]

    def variances(self, parts: Parts) -> tuple[Tensor, dict[str, Tensor]]:
        """The mean, and the scaled variance of each part: (rows, joints)."""
        blend, shares = self._blend(parts.means)
        choices = torch.zeros_like(blend), *parts.means.residuals.values()
        disagreement = total(
            share * (mean - blend).square() for share, mean in zip(shares, choices, strict=True)
        )
        distance = parts.distance_outside_range / self.spec.new_pose_distance
        factor = self.spec.new_pose_factor
        caution = factor + (1 - factor) / (1 + distance.square().sum(-1, keepdim=True))
        unscaled = parts.variances | {DISAGREEMENT.name: disagreement}
        scaled = {}
        for part in self.variance_parts:
            variance = unscaled[part.name] * self.scale[part.name]
            scaled[part.name] = variance * caution if part.grows_in_new_poses else variance
        return parts.means.linear + blend, scaled

    def fit(self, held_out: Sequence[tuple[Parts, Tensor]], counted: Sequence[int]) -> "Calibration":
        """Maximise the posterior, given parts and true efforts of rows that their terms never saw.

        Only the errors of the `counted` joints matter.
        """
        parts, tau = _joined(held_out, stride=math.ceil(sum(len(tau) for _, tau in held_out) / FITTED_ROWS))
        draws = tau.new_zeros(1 + tau.shape[1], len(self._prior), requires_grad=True)
        optimiser = torch.optim.LBFGS([draws], max_iter=40, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            dof = self._set(draws)
            mean, variances = self.variances(parts)
            scale = (total(variances.values()) * (1 - 2 / dof)).sqrt()
            log_prob = torch.distributions.StudentT(dof, mean, scale, validate_args=False).log_prob(tau)
            value = draws.square().sum() / (2 * EVIDENCE) - log_prob.mean(0)[list(counted)].sum()
            value.backward()
            return value

        optimiser.step(loss)
        self.dof = tuple(self._set(draws.detach()).tolist())
        return self

    def _set(self, draws: Tensor) -> Tensor:
        """Take the settings of standard normal draws: the robot's row, then each joint's. Returns the dof."""
        centre, between_robots, between_joints = draws.new_tensor(self._prior).T
        values = (centre + between_robots * draws[0] + between_joints * draws[1:]).clamp(-20, 12)
        column = iter(values.T.contiguous().unbind())
        self.trust = PerJoint({name: next(column).clone() for name in self._switch_off_ratios})
        self.fading = PerJoint({name: next(column).exp() for name in self._switch_off_ratios})
        self.scale = PerJoint({part.name: next(column).exp() + part.least for part in self.variance_parts})
        return LEAST_DOF + next(column).exp()

    def _blend(self, means: Means) -> tuple[Tensor, list[Tensor]]:
        """The residuals' weighted sum, and the weights, which add up to 1: that of none, and then theirs."""
        zero = torch.zeros_like(means.linear)
        odds = []
        for name, ratio in means.ratios.items():
            value = (self.trust[name] - self.fading[name] * (ratio + self.spec.ratio_offset).log()).exp()
            limit = self._switch_off_ratios[name]
            odds.append(value if limit is None else value * below(ratio, limit))
        alone = sum(odds, zero + 1).reciprocal()
        shares = [each * alone for each in odds]
        weighted = (share * mean for share, mean in zip(shares, means.residuals.values(), strict=True))
        return sum(weighted, zero), [alone, *shares]


def _joined(pieces: Sequence[Any], stride: int) -> Any:
    """Like one of these nested tuples and dicts of tensors, with every so many rows of them all."""
    first = pieces[0]
    if isinstance(first, Tensor):
        return rows_last(torch.cat(list(pieces))[::stride])
    if isinstance(first, dict):
        return {name: _joined([piece[name] for piece in pieces], stride) for name in first}
    return getattr(first, "_make", tuple)(_joined(each, stride) for each in zip(*pieces, strict=True))
