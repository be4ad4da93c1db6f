"""An LDGBLL that keeps learning: its last layer takes rows at once, and its features are refitted later.

Its arrays are the inputs' `x_mean` and `x_scale`, a linear `trend`, the `y_scale` of what that leaves, the
`layer`, the `widening` that fits its errors on held-out blocks, and the float64 `moments` of features and
targets.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn

from robodyn.bayes.arrays import load_module_arrays
from robodyn.bayes.derivative import DerivativePrior
from robodyn.bayes.features import FeatureNetwork
from robodyn.bayes.last_layer import BayesianLastLayer
from robodyn.bayes.linalg import identity
from robodyn.bayes.posterior import Statistics
from robodyn.bayes.prediction import Prediction
from robodyn.bayes.training import Training, train
from robodyn.bayes.validation import held_out_blocks
from robodyn.storage.versioned import Arrays

TRAINING = Training(
    warm_start_steps=1200,
    steps=100,
    learning_rate=2e-3,
    weight_decay=0.15,
    batch_size=512,
    effective_rows=2500,
    derivative_prior=DerivativePrior(weight=0.1),  # simulators have little noise, so more costs accuracy
)
EXACT = 1e-3  # an output that the trend explains up to this share of its spread needs no features
HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class RegressionSpec:
    """The constants that give a regression's arrays their meaning. Files store them."""

    hidden: Annotated[tuple[Annotated[int, Meta(ge=1, le=1024)], ...], Meta(min_length=1, max_length=8)]
    activation: str
    noise_floor: float  # of the scaled targets, so that an exact output's interval covers the rounding


DEFAULT_SPEC = RegressionSpec(hidden=(64, 64), activation="silu", noise_floor=0.01)


class Regression(nn.Module):
    """y = a linear trend in x + an LDGBLL of the rest. Over a short step, dynamics are nearly linear."""

    x_mean: Tensor
    x_scale: Tensor
    trend: Tensor  # (features, outputs), fitted on x and the constant among the features
    y_scale: Tensor  # of what the trend leaves
    widening: Tensor  # (outputs,): the errors on held-out rows over the predicted standard deviations
    moments: Tensor  # Z Zᵀ over all rows in float64, where Z stacks the features and the scaled targets

    def __init__(self, inputs: int, outputs: int, spec: RegressionSpec = DEFAULT_SPEC) -> None:
        super().__init__()
        self.spec = spec
        self.layer = BayesianLastLayer(FeatureNetwork(inputs, spec.hidden, spec.activation), outputs)
        self.size, self.draw_size = self.layer.network.size, self.layer.mean.numel()
        shapes = {"x_mean": inputs, "x_scale": inputs, "y_scale": outputs, "widening": outputs}
        for name, size in shapes.items():
            self.register_buffer(name, torch.ones(size))
        self.register_buffer("trend", torch.zeros(self.size, outputs))
        self.register_buffer("moments", torch.zeros(2 * [self.size + outputs], dtype=torch.float64))
        self.requires_grad_(False)

    def restore(self, arrays: Arrays, prefix: str) -> None:
        """Take a file's arrays, in the float types of a new regression."""
        kind = self.trend.dtype
        load_module_arrays(self, arrays, prefix)
        moments = self.moments.double()
        self.to(kind).moments = moments

    def forward(self, x: Tensor, sample: Tensor | None = None) -> Tensor:
        """(..., rows, outputs) at x (..., rows, inputs): the mean, or under each of `sampled_weights`."""
        weights = self._weights() if sample is None else sample.unflatten(1, self.trend.shape)
        return self._features(x) @ weights

    def predict(self, x: Tensor) -> Prediction:
        features, noise = self._features(x), self.noise()
        mean, leverage = features @ self._weights(), (features @ self.layer.spread).norm(dim=-1, keepdim=True)
        return Prediction(mean, noise * leverage, noise.expand_as(mean), (torch.inf,) * len(noise))

    def sampled_weights(self, draws: Tensor) -> Tensor:
        """Of the last layer, (particles, draw_size), for standard normal draws of the same shape."""
        return (self._weights() + self._deviation(draws.unflatten(1, self.trend.shape))).flatten(1)

    def move_mean(self, draws: Tensor) -> None:
        """To the sample of these draws (draw_size,). Later rows are added as if all earlier had said so."""
        self.trend += self._deviation(draws.view_as(self.trend))

    def noise(self) -> Tensor:
        """The aleatoric standard deviation, (outputs,)."""
        return self.layer.noise.sqrt().clamp_min(self.spec.noise_floor) * self.y_scale * self.widening

    @torch.no_grad()
    def update(self, x: Tensor, y: Tensor) -> None:
        """Add rows to the posterior. This is exact for the present features, at a cost that does not grow."""
        self.moments = self.moments.double()
        for inputs, targets in zip(x.split(4096), y.split(4096), strict=True):
            features = self._features(inputs).double()
            stacked = torch.cat([features, (targets - features @ self.trend.double()) / self.y_scale], 1)
            self.moments += stacked.T @ stacked
        moments, size = self.moments, self.size
        rows = float(moments[size - 1, size - 1])  # the last feature is the constant
        self.layer.condition(
            Statistics(moments[:size, :size], moments[:size, size:], moments.diag()[size:], rows)
        )

    @torch.no_grad()
    def fit(self, x: Tensor, y: Tensor, generator: torch.Generator) -> None:
        """Learn everything from these rows alone, starting from the present features if there are any."""
        if not self.moments.any():
            self.layer.network.randomise(generator)
        left, curved = self._fit_trend(x.double(), y.double())
        phase = int(torch.randint(len(x), (), generator=generator))
        held_out = held_out_blocks(len(x), HELD_OUT_SHARE, phase).to(x.device)
        if curved.any():
            # An exact output's evidence has no maximum, and would draw the features away from the others.
            trained = BayesianLastLayer(self.layer.network, int(curved.sum())).to(x)
            trained.log_precision = self.layer.log_precision
            training = replace(TRAINING, warm_start_steps=min(TRAINING.warm_start_steps, 4 * len(x)))
            targets = left[~held_out][:, curved].to(x)
            train(trained, self._standardised(x[~held_out]), targets, training, generator)
        self.moments.zero_()
        self.widening.fill_(1.0)
        self.update(x[~held_out], y[~held_out])
        if held_out.any():
            # The features are a point estimate, so the evidence's noise is too small for rows they never saw.
            unseen = self.predict(x[held_out])
            scores = (y[held_out] - unseen.mean) / unseen.std
            self.widening.copy_(scores.square().mean(0).sqrt().clamp_min(1))
            self.update(x[held_out], y[held_out])

    def _fit_trend(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Set the scales and the trend. Returns what it leaves of y, scaled, and for which outputs."""
        self.x_mean.copy_(x.mean(0))
        self.x_scale.copy_(_scale(x))
        design = torch.cat([self._standardised(x), torch.ones_like(x[:, :1])], 1)
        # Few rows would be fitted exactly, and leave the layer nothing to be unsure about.
        ridge = (1e-7 if len(x) >= 3 * design.shape[1] else 1.0) * len(x)
        trend = torch.linalg.solve(design.T @ design + ridge * identity(design.shape[1], x), design.T @ y)
        left = y - design @ trend
        size, least = left.square().mean(0).sqrt(), EXACT * torch.where(y.std(0) > 0, y.std(0), 1.0)
        self.trend.zero_()[-len(trend) :] = trend
        self.y_scale.copy_(size.maximum(least))
        return left / self.y_scale, size > least

    def _standardised(self, x: Tensor) -> Tensor:
        return (x - self.x_mean) / self.x_scale

    def _features(self, x: Tensor) -> Tensor:
        return self.layer.network(self._standardised(x))

    def _deviation(self, draws: Tensor) -> Tensor:
        return self.layer.spread @ draws * self.noise()

    def _weights(self) -> Tensor:
        return self.trend + self.layer.mean * self.y_scale


def _scale(values: Tensor) -> Tensor:
    constant = values.std(0) <= 1e-6 * values.abs().amax(0)  # up to rounding
    return torch.where(constant, 1.0, values.std(0))
