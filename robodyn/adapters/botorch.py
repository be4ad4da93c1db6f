"""The last-layer regressors as BoTorch models, for its acquisition functions, samplers and optimisers."""

from copy import copy, deepcopy
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Self

from robodyn.bayes.linalg import cholesky, identity, whiten
from robodyn.bayes.regressors import GBLL, fitted_state
from robodyn.errors import InputError

try:
    from botorch.acquisition.objective import PosteriorTransform
    from botorch.models.model import FantasizeMixin, Model
    from botorch.posteriors import GPyTorchPosterior
    from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
    from linear_operator.operators import BlockDiagLinearOperator, DenseLinearOperator
except ImportError as error:
    raise ImportError('robodyn.adapters.botorch needs BoTorch: pip install "robodyn[botorch]"') from error

__all__ = ["LastLayerModel"]

JITTER = 1e-8  # of a point's own variance: more points than features have a singular covariance


class LastLayerModel(Model, FantasizeMixin):
    """A copy of a fitted GBLL, TBLL, LDGBLL or LDTBLL, in float64 and in the units of its data.

    The outputs are independent. A Student-t is given as the Gaussian of the same mean and covariance.
    """

    mean: Tensor  # of the weights, (..., outputs, features, 1), in each output's own units
    root: Tensor  # lower Cholesky factor of their precision, (..., outputs, features, features)
    noise: Tensor  # variance, (outputs,)
    x_mean: Tensor
    x_scale: Tensor
    y_mean: Tensor
    likelihood = None  # `fantasize` looks for a fixed-noise one

    def __init__(self, regressor: GBLL) -> None:
        super().__init__()
        fitted = fitted_state(regressor)
        self.network = deepcopy(fitted.layer.network).double()
        noise = fitted.belief.noise * fitted.y_scale.square()
        self.register_buffer("mean", (fitted.belief.mean * fitted.y_scale).T[..., None])
        self.register_buffer("root", fitted.belief.root / noise.sqrt()[:, None, None])
        self.register_buffer("noise", noise)
        for name in ("x_mean", "x_scale", "y_mean"):
            self.register_buffer(name, getattr(fitted, name))

    @property
    def num_outputs(self) -> int:
        return len(self.noise)

    @property
    def batch_shape(self) -> torch.Size:
        return self.mean.shape[:-3]

    def posterior(  # type: ignore[override]  # BoTorch's two base classes disagree
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
        **kwargs: Any,
    ) -> GPyTorchPosterior:
        """The joint distribution at X (..., points, inputs), differentiable in X.

        Args:
            observation_noise: whether to add the fitted noise, or variances (..., points, outputs) to add.
        """
        if output_indices is not None:
            return self.subset_output(output_indices).posterior(
                X, None, observation_noise, posterior_transform
            )
        features = self._features(X)
        mean, whitened = (features @ self.mean)[..., 0] + self.y_mean[:, None], whiten(self.root, features.mT)
        extra = JITTER * whitened.square().sum(-2)
        if observation_noise is not False:
            extra = extra + self._noise(None if observation_noise is True else observation_noise)
        covariance = (whitened.mT @ whitened + torch.diag_embed(extra)).expand(*mean.shape, -1)
        mean, lazy = mean.to(X.dtype), DenseLinearOperator(covariance.to(X.dtype))
        if self.num_outputs == 1:
            distribution = MultivariateNormal(mean[..., 0, :], lazy[..., 0, :, :])
        else:
            distribution = MultitaskMultivariateNormal(
                mean.mT, BlockDiagLinearOperator(lazy), interleaved=False
            )
        posterior = GPyTorchPosterior(distribution)
        return posterior if posterior_transform is None else posterior_transform(posterior, X=X)

    def condition_on_observations(
        self, X: Tensor, Y: Tensor, noise: Tensor | None = None, **kwargs: Any
    ) -> Self:
        """A model whose last layer has also seen Y (..., points, outputs) at X. Features and noise stay."""
        if Y.shape[-2:] != (X.shape[-2], self.num_outputs):
            raise InputError(f"Y must end in ({X.shape[-2]}, {self.num_outputs}), and is {tuple(Y.shape)}")
        features, std = self._features(X), self._noise(noise).sqrt()[..., None]
        error = ((Y - self.y_mean).mT[..., None] - features @ self.mean) / std
        # Through the whitened features, because the precision itself has the square of the root's condition.
        whitened = whiten(self.root, (features / std).mT)
        root = self.root @ cholesky(identity(self.network.size, whitened) + whitened @ whitened.mT)
        step = torch.linalg.solve_triangular(root.mT, whiten(root, (features / std).mT) @ error, upper=True)
        return self._with(mean=self.mean + step, root=root)

    def subset_output(self, idcs: list[int]) -> Self:
        weights = {"mean": self.mean[..., idcs, :, :], "root": self.root[..., idcs, :, :]}
        return self._with(noise=self.noise[idcs], y_mean=self.y_mean[idcs], **weights)

    def _features(self, X: Tensor) -> Tensor:
        """(..., 1, points, features), with an axis for the outputs."""
        if X.ndim < 2 or X.shape[-1] != len(self.x_mean):
            raise InputError(f"X must have shape (..., points, {len(self.x_mean)}), and has {tuple(X.shape)}")
        return self.network((X.to(self.x_mean) - self.x_mean) / self.x_scale)[..., None, :, :]

    def _noise(self, given: Tensor | None) -> Tensor:
        """Variances that broadcast to (..., outputs, points)."""
        return self.noise[:, None] if given is None else given.to(self.noise).mT

    def _with(self, **buffers: Tensor) -> Self:
        other = copy(self)  # shares the network
        other._buffers = self._buffers | buffers
        return other
