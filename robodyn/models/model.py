"""All that other folders may ask of a model. States are `Rows` of tensors like the model's `anchor`."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from robodyn.bayes.linalg import identity, whiten
from robodyn.bayes.prediction import Prediction
from robodyn.bayes.shared_regression import per_joint, squared_error
from robodyn.models.baseline import Baseline, Standardiser
from robodyn.models.calibration import WEIGHTS, Calibration, Means
from robodyn.models.rows import Rows
from robodyn.models.scales import Scales
from robodyn.models.spec import ModelSpec
from robodyn.models.term_sum import TermSum
from robodyn.rigid.chain import Chain

STATIC_FRICTION = ("rest", "motor_rest")  # variance parts


class Mechanics(NamedTuple):
    """The linear terms' mean weights as physical quantities, each (joints,). They need not be consistent."""

    rotor_inertia: Tensor  # (joints, joints), in the log's effort per rad/s² or m/s²
    static_friction: Tensor  # in the log's effort, so with the sign of the gain
    gain: Tensor  # the log's effort per N m or N; negative where that has the opposite sign
    rest_speed: Tensor  # rad/s or m/s, below which static friction holds
    chain: Chain | None = None
    inertial: Tensor | None = None  # (joints, 10), as in `robodyn.rigid.spatial`


class ErrorSources(NamedTuple):
    """The standard deviation of the effort that is due to each of some independent, standard normal draws."""

    shared: Tensor  # (rows, joints, draws): the weights that all joints feel
    own: Tensor  # (rows, joints, draws): each joint's own weights, and then its other epistemic parts
    noise: Tensor  # (rows, joints)


class LearnedParts(NamedTuple):
    """Each (rows, joints), in the log's effort."""

    mean: Tensor
    epistemic_std: Tensor  # of all but the linear terms' weights
    holding_std: Tensor  # of what static friction holds
    noise_std: Tensor  # the other aleatoric parts


class Model(nn.Module):
    """Terms, their posterior and a calibration. `term_sum` and `calibration` are for this folder alone."""

    untraced = ("baseline",)

    def __init__(self, term_sum: TermSum, calibration: Calibration, baseline: Baseline) -> None:
        super().__init__()
        self.term_sum = term_sum
        self.calibration = calibration
        self.baseline = baseline
        self.spec = term_sum.spec
        self.topology = term_sum.spec.topology
        self.requires_grad_(False)

    @classmethod
    def blank(cls, spec: ModelSpec) -> "Model":
        """With arrays of the right shapes."""
        return cls(TermSum(spec), Calibration(spec), Baseline())

    @property
    def scales(self) -> Scales:
        return self.term_sum.scales

    @property
    def anchor(self) -> Tensor:
        """A tensor with the model's type and device."""
        return self.scales.effort

    @property
    def dof(self) -> tuple[float, ...]:
        return self.calibration.dof

    @property
    def revision(self) -> int:
        """Rises whenever the predictions change."""
        return self.term_sum.revision

    def forward(self, rows: Rows) -> Prediction:
        return self.calibration(self.term_sum(rows))

    def mean(self, rows: Rows) -> Tensor:
        return self.calibration.mean(self.term_sum.means(rows))

    def learned_parts(self, rows: Rows) -> LearnedParts:
        """The prediction without the spread of the linear terms' weights, which is most of its cost."""
        means = self.term_sum.means(rows)
        variances = self._variances(rows, means)
        epistemic = holding = noise = torch.full_like(rows.q, 1e-20)
        for part in self.calibration.variance_parts:
            if part.name in STATIC_FRICTION:
                holding = holding + variances[part.name]
            elif not part.epistemic:
                noise = noise + variances[part.name]
            elif part != WEIGHTS:
                epistemic = epistemic + variances[part.name]
        return LearnedParts(self.calibration.mean(means), epistemic.sqrt(), holding.sqrt(), noise.sqrt())

    def refitted(self, rows: Rows, share: float) -> "Model":
        """A copy whose last layers have seen only these rows, which stand for this share of the log."""
        copy = deepcopy(self)
        terms = copy.term_sum
        count = share * self.term_sum.posterior.rows
        terms.condition(count / rows.size * terms.moments_of(rows) + share * terms.anchor_moments(), count)
        return copy

    @property
    def correlated_rows(self) -> Tensor:
        """(joints,): so many fitted rows count as one, because the linear terms' errors last."""
        posterior = self.term_sum.posterior
        return min(1.0, self.spec.most_counted_rows / max(posterior.rows, 1)) / posterior.row_weight / 2

    @property
    def weights_widening(self) -> Tensor:
        """(joints,): the calibration's factor on the variance that is due to the linear terms' weights."""
        return self.calibration.scale[WEIGHTS.name]

    def variance_ratio(self, rows: Rows) -> Tensor:
        """(rows,): the epistemic variance over its mean on the fitted log."""
        return self.term_sum.variance_ratio(rows)

    def novelty(self, rows: Rows) -> Tensor:
        """(rows,). Above 1, a state is unlike the fitted log."""
        return self.variance_ratio(rows) / self.baseline.novelty_threshold

    def effort_parts(self, rows: Rows) -> dict[str, Tensor]:
        """Gravity, friction and so on, each (rows, joints). They add up to the mean."""
        parts: dict[str, Tensor] = {}
        for term in self.term_sum.linear:
            for name, effort in term.effort_parts(self.term_sum.weights_of(term), rows, self.scales).items():
                parts[name] = parts.get(name, 0) + effort
        return parts | {"learned residual": self.mean(rows) - sum(parts.values())}

    def mechanics(self) -> Mechanics:
        zero = torch.zeros_like(self.anchor)
        fields: dict[str, Any] = {"gain": zero + 1, "rest_speed": self.scales.speed}
        totals = {"rotor_inertia": zero.diag(), "static_friction": zero}
        for term in self.term_sum.linear:
            own = term.mechanics(self.term_sum.weights_of(term), self.scales)
            totals = {name: total + own.pop(name, 0) for name, total in totals.items()}
            fields |= own
        return Mechanics(totals["rotor_inertia"], totals["static_friction"], **fields)

    def fitted_rmse(self) -> Tensor:
        """(joints,) on the fitted rows, from their moments. Each residual is trusted as in a typical row."""
        terms = self.term_sum
        posterior = terms.posterior

        def placed(weights: Tensor, start: int) -> Tensor:
            after = posterior.moments.shape[1] - 1 - start - weights.shape[1]
            return nn.functional.pad(weights, (start, after)).T

        means = Means(placed(posterior.weights, 0), {}, {})  # blending is linear, so it works on weights too
        for term in terms.residuals:
            own = placed(term.mean_weights(), terms.places[term.name].start)
            means.residuals[term.name] = own * posterior.noise.sqrt()
            means.ratios[term.name] = torch.ones_like(means.linear)
        weights = self.calibration.mean(means).T.to(posterior.moments)
        return (squared_error(posterior.moments, weights) / posterior.rows).sqrt()

    def standardiser(self) -> Standardiser:
        mechanics = self.mechanics()
        rest_variance = getattr(self.calibration.scale, "rest", 0.0) * mechanics.static_friction**2
        tensors = self.scales.speed, mechanics.rest_speed, mechanics.static_friction.abs(), rest_variance
        speed, rest_speed, friction, variance = (np.array(values.tolist()) for values in tensors)
        return Standardiser(speed, rest_speed, friction, variance, self.dof, self.topology.actuated)

    def error_sources(self, rows: Rows) -> ErrorSources:
        """The calibrated variance, split by the independent draws that it is due to."""
        posterior = self.term_sum.posterior
        parts = self.calibration.variance_parts
        variances = self._variances(rows, self.term_sum.means(rows))
        others = torch.stack([variances[p.name] for p in parts if p.epistemic and p != WEIGHTS], -1)
        noise = torch.stack([variances[p.name] for p in parts if not p.epistemic]).sum(0)
        # Each joint's Cholesky factor starts with the shared weights, and given those the joints' own are
        # independent. So the joints' factors together are one of the whole posterior.
        white = (posterior.spread.triu() @ self.term_sum.linear_columns(rows)).permute(2, 0, 1)
        spread = variances[WEIGHTS.name].sqrt()[..., None] * white
        shared, own = spread.tensor_split([posterior.shared], -1)
        return ErrorSources(shared, torch.cat([own, (others + 1e-20).sqrt()], -1), noise.sqrt())

    def _variances(self, rows: Rows, means: Means) -> dict[str, Tensor]:
        """Calibrated, by part. That of the linear terms' weights is only the factor on it."""
        return self.calibration.variances(self.term_sum.parts(rows, means, torch.ones_like(rows.q)))[1]

    def whitened_features(self) -> Callable[[Rows], Tensor]:
        """Features (observations, rows, weights), for weights N(0, I) and a logged row's noise N(0, 1).

        They are those of the linear terms, whose weights carry over to other motion. A model without a
        chain has little of that kind, so there the last residual stands in.
        """
        terms = self.term_sum
        posterior = terms.posterior
        if terms.rigid_body is None:
            layer, inputs = terms.residuals[-1].layer, terms.residuals[-1].inputs
            spread = layer.spread.double() * posterior.row_weight.double().mean().sqrt()
            return lambda rows: layer.network(inputs(rows, self.scales).mT).double() @ spread
        root = posterior.solve(posterior.linear_moments()).root
        own = per_joint(torch.arange(len(root), device=root.device), posterior.shared, posterior.joints)
        worth = (posterior.row_weight.double() / posterior.noise).sqrt()[:, None, None]
        whitening = whiten(root, identity(len(root), root)).T[own] * worth
        return lambda rows: terms.linear_columns(rows).mT.double() @ whitening
