"""A model's terms with their posteriors, before calibration."""

from itertools import accumulate, pairwise
from typing import cast

import torch
from torch import Tensor, nn

from robodyn.bayes.shared_regression import moments_of
from robodyn.models.calibration import NOISE, WEIGHTS, Means, Parts
from robodyn.models.posterior import Posterior
from robodyn.models.predictor import Predictor
from robodyn.models.rows import CHUNK_ROWS, LARGEST_SIGNAL, Rows
from robodyn.models.scales import Scales
from robodyn.models.spec import ModelSpec
from robodyn.models.terms.base import TERM_CLASSES, LinearTerm, Term, total
from robodyn.models.terms.residual import ResidualTerm
from robodyn.models.terms.rigid_body import RigidBody


class TermSum(nn.Module):
    """The linear terms are fitted together, and each residual on what they leave over.

    Attributes:
        places: by name, where each term's columns are among those of the posterior's moments.
        predictors: of the linear terms, one for each joint.
        revision: how often they have been refreshed, which tells compiled code to look for changes.
    """

    untraced = ("revision",)

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        self.scales = Scales(spec.topology)
        joints = spec.topology.joints
        terms = [TERM_CLASSES[type(term)](term, spec.topology) for term in spec.terms]
        self.terms = nn.ModuleDict({term.name: term for term in terms})
        self.linear = sorted((t for t in terms if isinstance(t, LinearTerm)), key=lambda t: not t.shared)
        self.residuals = [term for term in terms if isinstance(term, ResidualTerm)]
        self.ordered: list[Term] = [*self.linear, *self.residuals]
        ends = pairwise(accumulate((term.size for term in self.ordered), initial=0))
        self.places = {term.name: slice(*pair) for term, pair in zip(self.ordered, ends, strict=True)}
        shared, own = (sum(t.size for t in self.linear if t.shared == kind) for kind in (True, False))
        self.posterior = Posterior(joints, shared, own, sum(term.size for term in self.residuals))
        self.predictors = nn.ModuleList(
            Predictor(1, sum(term.reduced_size(joint) for term in self.linear), 1) for joint in range(joints)
        )
        self.revision = 0
        self.register_load_state_dict_post_hook(_refresh_loaded)

    @property
    def rigid_body(self) -> RigidBody | None:
        return next((term for term in self.linear if isinstance(term, RigidBody)), None)

    def weights_of(self, term: LinearTerm) -> Tensor:
        return self.posterior.weights[:, self.places[term.name]]

    def forward(self, rows: Rows) -> Parts:
        rows = rows.vectorised()
        # One joint at a time, so that each can reuse the memory of the one before.
        columns = zip(*(term.reduced_columns(rows, self.scales) for term in self.linear), strict=True)
        outputs = [
            predict(torch.cat(each)[None]) for predict, each in zip(self.predictors, columns, strict=True)
        ]
        mean, variance = torch.cat(outputs).unbind(1)
        return self.parts(rows, self._means(mean.T, rows), variance.T)

    def parts(self, rows: Rows, means: Means, weights_variance: Tensor) -> Parts:
        noise = self.posterior.noise.expand_as(rows.q)
        variances = {NOISE.name: noise, WEIGHTS.name: weights_variance}
        for linear in self.linear:
            variances |= linear.variances(rows, self.scales, noise)
        for residual in self.residuals:
            variances |= residual.variances(means.ratios[residual.name], noise)
        spec = self.spec.calibration
        outside = self.scales.distance_outside_range(rows.q, spec.least_range)
        if spec.hard_acceleration is not None:
            harder = ((rows.qdd / self.scales.acceleration).abs() - spec.hard_acceleration).relu()
            outside = outside.abs() + spec.new_pose_distance * harder
        return Parts(means, variances, outside)

    def means(self, rows: Rows) -> Means:
        """Those of `forward`, without the work for the variances."""
        rows = rows.vectorised()
        return self._means(self.linear_effort(rows), rows)

    def linear_effort(self, rows: Rows) -> Tensor:
        return total(term.effort(self.weights_of(term), rows, self.scales) for term in self.linear)

    def linear_columns(self, rows: Rows) -> Tensor:
        """(joints, posterior.size, rows)."""
        return torch.cat([term.columns(rows, self.scales) for term in self.linear], 1)

    def variance_ratio(self, rows: Rows) -> Tensor:
        """(rows,), of the residual that sees the whole state. Without one, no state counts as familiar."""
        for term in self.residuals:
            if not term.per_joint:
                return term.predictor(term.inputs(rows, self.scales))[0, -1]
        return 0 * rows.q[:, 0] + LARGEST_SIGNAL

    def stacked_columns(self, rows: Rows) -> list[Tensor]:
        """The blocks (joints, columns, rows) of the posterior's Z."""
        return [*(term.columns(rows, self.scales) for term in self.ordered), rows.effort.T[:, None]]

    def moments_of(self, rows: Rows, weights: Tensor | None = None) -> Tensor:
        """The moments of any number of rows, on the host. Each row counts once, or as its weight says."""
        moments = torch.zeros_like(self.posterior.moments, device=rows.q.device)
        for first in range(0, rows.size, CHUNK_ROWS):
            chunk = slice(first, first + CHUNK_ROWS)
            columns = self.stacked_columns(rows.take(chunk))
            moments += moments_of(*columns, weights=None if weights is None else weights[chunk])
        return moments.cpu()

    def anchor_moments(self) -> Tensor:
        """The part of the moments from the anchors of passive joints: their only nonzero efforts."""
        anchors = torch.zeros_like(self.posterior.moments)
        for joint in self.spec.topology.passive:
            if (with_effort := self.posterior.moments[joint, -1]).any():
                anchors[joint] = torch.outer(with_effort, with_effort) / with_effort[-1]
        return anchors

    def absorb(self, rows: Rows) -> None:
        self.condition(self.posterior.moments + self.moments_of(rows), self.posterior.rows + rows.size)

    def condition(self, moments: Tensor, rows: float) -> None:
        """Set every posterior from new moments."""
        posterior = self.posterior
        posterior.moments = moments
        posterior.rows = rows
        posterior.condition(posterior.linear_moments())
        for term in self.residuals:
            term.condition(*posterior.leftover(self.places[term.name]))
        self.refresh_predictors()

    @torch.no_grad()
    def refresh_predictors(self) -> None:
        """Bring whatever predicts up to date with the posteriors."""
        weights, spread = self.posterior.weights.double(), self.posterior.spread.double()
        for joint, blocks in enumerate(zip(*(term.expansions(weights) for term in self.linear), strict=True)):
            expand = nn.functional.pad(torch.block_diag(*blocks), (0, 1))
            predictor = cast(Predictor, self.predictors[joint])
            predictor.set_readout(weights[joint, None] @ expand, spread[joint] @ expand)
        for linear in self.linear:
            linear.refresh(self.weights_of(linear), self.scales)
        for residual in self.residuals:
            residual.refresh_predictor()
        self.revision += 1

    def _means(self, linear: Tensor, rows: Rows) -> Means:
        means = Means(linear, {}, {})
        unit = self.posterior.noise.sqrt()
        for term in self.residuals:
            output = term.predictor(term.inputs(rows, self.scales))
            mean, means.ratios[term.name] = term.mean_and_ratio(output)
            means.residuals[term.name] = mean * unit
        return means


def _refresh_loaded(term_sum: TermSum, _missing: object) -> None:
    term_sum.to(term_sum.posterior.weights).refresh_predictors()  # `assign=True` may have changed the type
