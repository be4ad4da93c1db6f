"""The four models of Watson et al., "Latent Derivative Bayesian Last Layer Networks" (AISTATS 2021)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Self

from robodyn.bayes.arrays import as_tensor, seeded, usable_device
from robodyn.bayes.columns import column_order, columns_of
from robodyn.bayes.derivative import DerivativePrior, derivative_distribution
from robodyn.bayes.estimator import Estimator
from robodyn.bayes.features import FeatureNetwork
from robodyn.bayes.last_layer import STREAM_ROWS, BayesianLastLayer
from robodyn.bayes.linalg import whiten
from robodyn.bayes.posterior import InverseGamma, Posterior
from robodyn.bayes.prediction import Array, Prediction, mapped, on_host
from robodyn.bayes.selection import select
from robodyn.bayes.training import Training
from robodyn.bayes.validation import USES, train_with_validation
from robodyn.errors import InputError

NOISE_PRIOR = InverseGamma(shape=1.0, scale=0.01)  # worth two rows, in standardised units


@dataclass(frozen=True)
class Fitted:
    layer: BayesianLastLayer
    belief: Posterior
    x_mean: Tensor
    x_scale: Tensor
    y_mean: Tensor
    y_scale: Tensor
    flat: bool  # whether y had no axis for the outputs
    log_evidence: float


@dataclass(kw_only=True, eq=False)
class GBLL(Estimator):
    """A network with a Gaussian Bayesian last layer, trained on the marginal likelihood.

    Args:
        hidden: the width of each layer.
        activation: "tanh", "leaky_relu" or "silu".
        steps: of Adam.
        weight_decay: decoupled, on the network's weights.
        batch_size: data with more rows are trained on in minibatches. The posterior is exact either way.
        effective_rows: data with more rows weigh only this much against the priors while training.
        validation_share: of the rows, held out in blocks while the features are trained; the posterior then
            sees them too. With 0, or if that is under 10 rows, training runs to the end on all rows.
        validate: what those rows decide. "step" keeps the features of the best step. "noise" keeps the
            last ones, and raises the noise variance to what their errors show.
        warm_start: whether a further `fit` goes on from the features of the one before.
    """

    hidden: Sequence[int] = (50, 50)
    activation: str = "tanh"
    steps: int = 1000
    learning_rate: float = 3e-3
    weight_decay: float = 0.0
    batch_size: int = 1024
    effective_rows: int = 2500
    validation_share: float = 0.15
    validate: str = "step"
    warm_start: bool = False
    seed: int = 0
    device: str | torch.device = "cpu"

    _noise_prior: ClassVar[InverseGamma | None] = None

    def fit(self, x: Array, y: Array) -> Self:
        """Learn from x (rows, inputs) and y (rows,) or (rows, outputs), which are standardised inside."""
        self._check_settings()
        x_columns, y_columns = columns_of(x), columns_of(y)
        for now, before in ((x_columns, self._x_columns), (y_columns, self._y_columns)):
            if self.warm_start and now and before and now != before:
                raise InputError(
                    f"a warm start needs the last fit's columns in their order: {before}, not {now}"
                )
        like = torch.zeros((), dtype=torch.float64, device=usable_device(self.device))
        x, y = (as_tensor(name, _detached(values), like) for name, values in (("x", x), ("y", y)))
        if x.ndim != 2 or y.ndim not in (1, 2) or len(x) != len(y) or 0 in x.shape + y.shape:
            shapes = f"{tuple(x.shape)} and {tuple(y.shape)}"
            raise InputError(f"x must be (rows, inputs) and y (rows,) or (rows, outputs), not {shapes}")
        if len(x) < 2:
            raise InputError("a fit needs at least 2 rows")
        flat = y.ndim == 1
        y = y.reshape(len(y), -1)
        x_mean, x_scale = _mean_and_scale(x)
        y_mean, y_scale = _mean_and_scale(y)
        x, y = ((x - x_mean) / x_scale).float(), ((y - y_mean) / y_scale).float()

        generator = seeded(self.seed)
        layer = self._first_layer(x.shape[1], y.shape[1], generator).to(x)
        training = Training(
            steps=self.steps,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            batch_size=self.batch_size,
            effective_rows=self.effective_rows,
            derivative_prior=self._derivative_prior(x_mean, x_scale, y_scale),
        )
        belief = train_with_validation(layer, x, y, training, generator, self.validation_share, self.validate)
        log_evidence = (belief.log_evidence - len(x) * y_scale.log()).sum().item()
        self._fitted = Fitted(layer, belief, x_mean, x_scale, y_mean, y_scale, flat, log_evidence)
        self._x_columns = x_columns
        self._y_columns = y_columns
        return self

    def predict(self, x: Array) -> Prediction:
        """The distribution of y at x (rows, inputs). NumPy in, NumPy out; a tensor in, tensors out."""
        fitted = self._state()
        chunks = [fitted.layer(chunk) for chunk in self._standardised(x).split(STREAM_ROWS)]
        mean, leverage = map(torch.cat, zip(*chunks, strict=True))
        noise = (fitted.layer.noise.sqrt() * fitted.y_scale).expand_as(mean)
        dof = (fitted.belief.dof,) * len(fitted.y_mean)
        prediction = Prediction(mean * fitted.y_scale + fitted.y_mean, noise * leverage.sqrt(), noise, dof)
        if fitted.flat:
            prediction = mapped(lambda array: array[:, 0], prediction)
        return _as_given(prediction, x)

    def predict_derivative(self, x: Array) -> tuple[Array, Array]:
        """The mean (rows, outputs, inputs) and covariance (rows, outputs, inputs, inputs) of ∂y/∂x.

        The outputs' axis is left out if y had none. The inputs are in the order of this x's columns.
        """
        fitted = self._state()
        jacobian = fitted.layer.network.jacobian(self._standardised(x))
        mean, shape = derivative_distribution(jacobian, fitted.belief)
        units = fitted.y_scale[:, None] / fitted.x_scale
        covariance = shape[:, None] * fitted.belief.noise[:, None, None] * units[:, None] * units[..., None]
        mean, covariance = (array[:, 0] if fitted.flat else array for array in (mean * units, covariance))
        if isinstance(x, Tensor):
            return mean, covariance
        given = np.argsort(np.arange(len(fitted.x_mean))[column_order("x", x, self._x_columns)])
        return mean.cpu().numpy()[..., given], covariance.cpu().numpy()[..., given[:, None], given]

    @torch.no_grad()
    def select(self, pool: Array, count: int = 1) -> tuple[Array, Array]:
        """The `count` rows of a pool (rows, inputs) whose targets would together teach the last layer most.

        Returns their indices, best first, and the information that each adds to those before it, in nats.
        """
        fitted = self._state()
        x = self._standardised(_detached(pool))
        if not isinstance(count, Integral) or not 0 <= count <= len(x):
            raise InputError(
                f"count must be a whole number from 0 to the pool's {len(x)} rows, not {count!r}"
            )
        white = whiten(fitted.belief.root, fitted.layer.network(x).double().T).T
        if not white.square().sum().isfinite():
            raise InputError("the pool holds values too large to be inputs of this model")
        indices, gains = select(white, count)
        gains = gains * len(fitted.y_mean)  # the outputs share their features, so each learns as much
        return (indices, gains) if isinstance(pool, Tensor) else (indices.cpu().numpy(), gains.cpu().numpy())

    @property
    def log_marginal_likelihood(self) -> float:
        """Of all the training targets in their own units, given the learned features and prior."""
        return self._state().log_evidence

    def _first_layer(self, inputs: int, outputs: int, generator: torch.Generator) -> BayesianLastLayer:
        network = FeatureNetwork(inputs, self.hidden, self.activation)
        network.randomise(generator)
        layer = BayesianLastLayer(network, outputs, self._noise_prior)
        if self.warm_start and hasattr(self, "_fitted"):
            try:
                layer.load_state_dict(self._fitted.layer.state_dict())
            except RuntimeError as error:
                raise InputError(
                    "a warm start needs the inputs, outputs and layers of the last fit"
                ) from error
        return layer

    def _derivative_prior(self, x_mean: Tensor, x_scale: Tensor, y_scale: Tensor) -> DerivativePrior | None:
        return None

    def _check_settings(self) -> None:
        if (
            not isinstance(self.hidden, Sequence)
            or not self.hidden
            or not all(isinstance(width, Integral) and width > 0 for width in self.hidden)
        ):
            raise InputError(f"hidden must list the width of each layer, such as (50, 50), not {self.hidden}")
        if not 0 <= self.validation_share < 1:
            raise InputError(f"validation_share must be at least 0 and under 1, not {self.validation_share}")
        if self.validate not in USES:
            raise InputError(f"unknown validate {self.validate!r}: choose from {', '.join(USES)}")
        self._require(steps=0, learning_rate=0.0, weight_decay=0.0, batch_size=2, effective_rows=2)

    def _require(self, **least: float) -> None:
        for name, bound in least.items():
            value = getattr(self, name)
            whole = isinstance(bound, int)
            if not isinstance(value, Integral if whole else Real) or not float(value) >= bound:
                kind = "a whole number" if whole else "a number"
                raise InputError(f"{name} must be at least {bound:g} and {kind}, not {value!r}")

    def _state(self) -> Fitted:
        if not hasattr(self, "_fitted"):
            raise InputError(f"this {type(self).__name__} is not fitted yet: call fit(x, y) first")
        return self._fitted

    def _standardised(self, x: Array) -> Tensor:
        fitted = self._state()
        order = column_order("x", x, self._x_columns)
        x = as_tensor("x", x, fitted.x_mean)
        if x.shape[1:] != fitted.x_mean.shape:
            raise InputError(f"x must have shape (rows, {len(fitted.x_mean)}), and has {tuple(x.shape)}")
        return ((x[:, order] - fitted.x_mean) / fitted.x_scale).float()


@dataclass(kw_only=True, eq=False)
class TBLL(GBLL):
    """A GBLL with an inverse-gamma prior on the noise variance, so that it predicts a Student-t."""

    _noise_prior = NOISE_PRIOR


@dataclass(kw_only=True, eq=False)
class LDGBLL(GBLL):
    """A GBLL with a prior on its input gradient, which keeps it uncertain between and beyond the data.

    Args:
        kl_weight: of the mean KL divergence, against the log marginal likelihood summed over rows.
        index_points: how many are drawn in each step.
        perturbation: γ, the variance added to standardised training inputs to make index points.
        noise_scaled: whether the prior's covariance is multiplied by the standardised noise variance.
            By default it is, unless `prior_covariance` is given.
        prior_mean: maps a float64 tensor of inputs (points, inputs) to the expected ∂y/∂x, in the data's
            units: (points, outputs, inputs), or (points, inputs) for all outputs. Zero by default.
        prior_covariance: likewise, to (points, outputs, inputs, inputs) or (points, inputs, inputs).
            By default the identity in standardised units.
    """

    kl_weight: float = 1.0
    index_points: int = 32
    perturbation: float = 0.01
    noise_scaled: bool | None = None
    prior_mean: Callable[[Tensor], Array] | None = None
    prior_covariance: Callable[[Tensor], Array] | None = None

    def _derivative_prior(self, x_mean: Tensor, x_scale: Tensor, y_scale: Tensor) -> DerivativePrior:
        self._require(kl_weight=0.0, index_points=1, perturbation=0.0)
        units = y_scale[:, None] / x_scale

        def standardised(name: str, unit: Tensor) -> Callable[[Tensor], Tensor] | None:
            if (function := getattr(self, name)) is None:
                return None
            if not callable(function):
                raise InputError(f"{name} must be a function of the inputs, not a {type(function).__name__}")

            def at(points: Tensor) -> Tensor:
                values = as_tensor(f"{name}(x)", _detached(function(points * x_scale + x_mean)), unit)
                shared = (len(points), *unit.shape[1:])
                each = (len(points), *unit.shape)
                if values.shape not in (shared, each):
                    raise InputError(
                        f"{name} must return shape {each} or {shared}, not {tuple(values.shape)}"
                    )
                values = (values[:, None] if values.shape == shared else values) / unit
                if unit.ndim == 3 and torch.linalg.cholesky_ex(values).info.any():
                    raise InputError(f"{name} must return positive-definite matrices")
                return values

            return at

        return DerivativePrior(
            weight=self.kl_weight,
            points=self.index_points,
            perturbation=self.perturbation,
            noise_scaled=self.prior_covariance is None if self.noise_scaled is None else self.noise_scaled,
            mean=standardised("prior_mean", units),
            covariance=standardised("prior_covariance", units[:, None] * units[..., None]),
        )


@dataclass(kw_only=True, eq=False)
class LDTBLL(LDGBLL):
    """An LDGBLL that predicts a Student-t. Its KL term uses the Gaussian with the gradient's moments."""

    _noise_prior = NOISE_PRIOR


def fitted_state(regressor: GBLL) -> Fitted:
    """What the last `fit` learned, for the adapters."""
    if not isinstance(regressor, GBLL):
        raise InputError(f"expected a fitted GBLL, TBLL, LDGBLL or LDTBLL, not a {type(regressor).__name__}")
    return regressor._state()


def _mean_and_scale(values: Tensor) -> tuple[Tensor, Tensor]:
    constant = values.std(0) <= 1e-12 * values.abs().amax(0)  # up to rounding
    return values.mean(0), torch.where(constant, 1.0, values.std(0))


def _detached(values: Array) -> Array:
    """On the host, where `as_tensor` checks the values."""
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values


def _as_given(prediction: Prediction, x: Array) -> Prediction:
    if not isinstance(x, Tensor):
        return on_host(prediction)
    dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()
    return mapped(lambda array: array.to(dtype), prediction)
