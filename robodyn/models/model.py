"""All that other folders may ask of a model. States are `Rows` of tensors like the model's `anchor`."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from robodyn.bayes.linalg import identity, whiten
from robodyn.bayes.prediction import Prediction
from robodyn.bayes.shared_regression import per_joint, squared_error
from robodyn.models.baseline import Baseline, Standardiser
from robodyn.models.calibration import WEIGHTS, Calibration, Means
from robodyn.models.predictor import Predictor
from robodyn.models.rows import Rows
from robodyn.models.scales import Scales
from robodyn.models.spec import ModelSpec
from robodyn.models.term_sum import TermSum
from robodyn.rigid.chain import Chain


class Mechanics(NamedTuple):
    """The linear terms' mean weights as physical quantities, each (joints,). They need not be consistent."""

    gain: Tensor  # the log's effort per N m or N; negative where that has the opposite sign
    rotor_inertia: Tensor  # in the log's effort per rad/s² or m/s²
    static_friction: Tensor  # in the log's effort, so with the sign of the gain
    rest_speed: Tensor  # rad/s or m/s, below which static friction holds
    chain: Chain | None = None
    inertial: Tensor | None = None  # (joints, 10), as in `robodyn.rigid.spatial`


class ErrorSources(NamedTuple):
    """The standard deviation of the effort that is due to each of some independent, standard normal draws."""

    shared: Tensor  # (rows, joints, draws): the weights that all joints feel
    own: Tensor  # (rows, joints, draws): each joint's own weights, and then its other epistemic parts
    noise: Tensor  # (rows, joints)


class Model(nn.Module):
    """Terms, their posterior and a calibration. `term_sum` and `calibration` are for this folder alone."""

    def __init__(self, term_sum: TermSum, calibration: Calibration, baseline: Baseline) -> None:
        super().__init__()
        self.term_sum, self.calibration, self.baseline = term_sum, calibration, baseline
        self.spec, self.topology = term_sum.spec, term_sum.spec.topology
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

    def forward(self, rows: Rows) -> Prediction:
        return self.calibration(self.term_sum(rows))

    def mean(self, rows: Rows) -> Tensor:
        return self.calibration.mean(self.term_sum.means(rows))

    def novelty(self, rows: Rows, predictor_outputs: Sequence[Tensor] = ()) -> Tensor:
        """(rows,). Above 1, a state is unlike the fitted log."""
        return self.term_sum.variance_ratio(rows, predictor_outputs) / self.baseline.novelty_threshold

    def effort_parts(self, rows: Rows) -> dict[str, Tensor]:
        """Gravity, friction and so on, each (rows, joints). They add up to the mean."""
        parts: dict[str, Tensor] = {}
        for term in self.term_sum.linear:
            for name, effort in term.effort_parts(self.term_sum.weights_of(term), rows, self.scales).items():
                parts[name] = parts.get(name, 0) + effort
        return parts | {"learned residual": self.mean(rows) - sum(parts.values())}

    def mechanics(self) -> Mechanics:
        zero = torch.zeros_like(self.anchor)
        found = Mechanics(zero + 1, zero, zero, self.scales.speed)
        for term in self.term_sum.linear:
            found = found._replace(**term.mechanics(self.term_sum.weights_of(term), self.scales))
        return found

    def fitted_rmse(self) -> Tensor:
        """(joints,) on the fitted rows, from their moments. Each residual is trusted as in a typical row."""
        terms, posterior = self.term_sum, self.term_sum.posterior

        def placed(weights: Tensor, start: int) -> Tensor:
            return nn.functional.pad(
                weights, (start, posterior.moments.shape[1] - 1 - start - weights.shape[1])
            ).T

        means = Means(placed(posterior.weights, 0), {}, {})  # blending is linear, so it works on weights too
        for term in terms.residuals:
            means.residuals[term.name] = (
                placed(term.mean_weights(), terms.places[term.name].start) * posterior.noise.sqrt()
            )
            means.ratios[term.name] = torch.ones_like(means.linear)
        weights = self.calibration.mean(means).T.to(posterior.moments)
        return (squared_error(posterior.moments, weights) / posterior.rows).sqrt()

    def standardiser(self) -> Standardiser:
        mechanics = self.mechanics()
        rest_variance = getattr(self.calibration.scale, "rest", 0.0) * mechanics.static_friction**2
        tensors = self.scales.speed, mechanics.rest_speed, mechanics.static_friction.abs(), rest_variance
        speed, rest_speed, friction, variance = (np.array(values.tolist()) for values in tensors)
        return Standardiser(speed, rest_speed, friction, variance, self.dof, self.topology.actuated)

    @property
    def error_draws(self) -> tuple[int, int]:
        """How many draws `error_sources` has for all joints together, and for each alone."""
        posterior, epistemic = (
            self.term_sum.posterior,
            sum(p.epistemic for p in self.calibration.variance_parts),
        )
        return posterior.shared, posterior.size - posterior.shared + epistemic - 1

    def error_sources(self, rows: Rows) -> ErrorSources:
        """The calibrated variance, split so that a posterior sample can keep its draws from row to row."""
        posterior, parts = self.term_sum.posterior, self.calibration.variance_parts
        variances = self.calibration.variances(self.term_sum(rows))[1]
        others = torch.stack([variances[p.name] for p in parts if p.epistemic and p != WEIGHTS], -1)
        noise = torch.stack([variances[part.name] for part in parts if not part.epistemic]).sum(0)
        # Each joint's Cholesky factor starts with the shared weights, and given those the joints' own are
        # independent. So the joints' factors together are one of the whole posterior.
        white = (posterior.spread @ self.term_sum.linear_columns(rows)).permute(2, 0, 1)
        white = variances[WEIGHTS.name].sqrt()[..., None] * nn.functional.normalize(white, dim=-1)
        own = torch.cat([white[..., posterior.shared :], (others + 1e-20).sqrt()], -1)
        return ErrorSources(white[..., : posterior.shared], own, noise.sqrt())

    def whitened_features(self) -> Callable[[Rows], Tensor]:
        """Features (observations, rows, weights), for weights N(0, I) and a logged row's noise N(0, 1).

        They are those of the linear terms, whose weights carry over to other motion. A model without shared
        weights has little of that kind, so there the last residual stands in.
        """
        terms, posterior = self.term_sum, self.term_sum.posterior
        if not posterior.shared:
            layer, inputs = terms.residuals[-1].layer, terms.residuals[-1].inputs
            spread = layer.spread.double() * posterior.row_weight.double().mean().sqrt()
            return lambda rows: layer.network(inputs(rows, self.scales).mT).double() @ spread
        root = posterior.solve(posterior.linear_moments()).root
        own = per_joint(torch.arange(len(root), device=root.device), posterior.shared, posterior.joints)
        worth = (posterior.row_weight.double() / posterior.noise).sqrt()[:, None, None]
        whitening = whiten(root, identity(len(root), root)).T[own] * worth
        return lambda rows: terms.linear_columns(rows).mT.double() @ whitening

    # One prediction in three steps. Back ends trace the first and the last, and have loops for the second.

    def predictor_inputs(self, rows: Rows) -> Iterator[Tensor]:
        return self.term_sum.predictor_inputs(rows)

    @property
    def predictors(self) -> list[Predictor]:
        return [module for module in self.term_sum.predictors if isinstance(module, Predictor)]

    def from_predictors(self, outputs: Sequence[Tensor], rows: Rows) -> Prediction:
        return self.calibration(self.term_sum.parts(outputs, rows))

    def traced_buffers(self) -> list[tuple[nn.Module, str]]:
        """The owner and name of each learned tensor that those two steps may read."""
        owners = [self.scales, *self.calibration.children(), *self.term_sum.residuals]
        owners += [module for term in self.term_sum.linear for module in term.modules()]
        places = [(owner, name) for owner in owners for name in owner.state_dict() if "." not in name]
        return [*places, (self.term_sum.posterior, "noise")]

    @property
    def revision(self) -> int:
        """Rises whenever the predictions change."""
        return self.term_sum.revision
