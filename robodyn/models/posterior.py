"""The posterior of the linear terms' weights, from sufficient statistics. It knows no term by name."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from robodyn.bayes import shared_regression
from robodyn.bayes.linalg import cholesky

PRIOR_ROUNDS = 10
PINNED = 1e6  # a prior precision that holds a weight at zero
HYPERPRIOR_COUNT = 1.0
HYPERPRIOR_VARIANCE = 2e-2  # where a weight's prior rests if the log says nothing


class Posterior(nn.Module):
    """Each joint has `size` linear columns. The first `shared` have weights that all joints share.

    Attributes:
        moments: per joint, Z Zᵀ summed over rows, where Z stacks the linear columns, the residuals' features
            and the effort. It is all that is kept of the log. The cross terms let the residuals follow when
            new rows move the linear terms. It is no buffer, so that casting the model leaves it in float64.
        rows: the number of rows in that sum, less what has been forgotten.
    """

    precision: Tensor  # of each weight's prior: the shared ones, and then each joint's own
    row_weight: Tensor  # the share of an independent observation that one row is worth, (joints,)
    noise: Tensor  # variance of the linear terms' error, (joints,)
    weights: Tensor  # mean, (joints, size)
    spread: Tensor  # transposed Cholesky factor of each joint's covariance, (joints, size, size)
    added_covariance: Tensor  # of the shared weights, such as that of a payload which an update has learned
    widening: Tensor  # (): for the spread, the priors' variance counts as this many times as large
    untraced = ("rows",)

    def __init__(self, joints: int, shared: int, own: int, features: int) -> None:
        super().__init__()
        self.joints = joints
        self.shared = shared
        self.size = shared + own
        self.register_buffer("precision", torch.ones(shared + joints * own))
        self.register_buffer("row_weight", torch.ones(joints))
        self.register_buffer("noise", torch.ones(joints))
        self.register_buffer("weights", torch.zeros(joints, self.size))
        self.register_buffer("spread", torch.zeros(joints, self.size, self.size))
        self.register_buffer("widening", torch.ones(()))
        self.register_buffer("added_covariance", torch.zeros(shared, shared))
        self.moments = torch.zeros(joints, *2 * [self.size + features + 1], dtype=torch.float64)
        self.rows = 0.0

    def linear_moments(self) -> Tensor:
        """The part of `moments` for the linear columns and the effort."""
        kept = [*range(self.size), -1]
        return self.moments[:, kept][:, :, kept].to(self.noise.device)

    def solve(self, linear_moments: Tensor, widening: Tensor | float = 1.0) -> shared_regression.Solution:
        row_precision = (self.row_weight / self.noise).double()
        precision = self.precision.double() / widening
        return shared_regression.solve(linear_moments, self.shared, row_precision, precision)

    def condition(self, linear_moments: Tensor) -> shared_regression.Solution:
        """Set the weights and their spread."""
        solution = self.solve(linear_moments)
        self.weights.copy_(shared_regression.per_joint(solution.weights, self.shared, self.joints))
        root = self.solve(linear_moments, self.widening).root if self.widening > 1 else solution.root
        covariances = shared_regression.joint_covariances(root, self.shared, self.joints)
        covariances[:, : self.shared, : self.shared] += self.added_covariance
        self.spread.copy_(cholesky(covariances).mT)
        return solution

    def leftover(self, features: slice) -> tuple[Tensor, Tensor, Tensor, float]:
        """The statistics of these columns of Z against the linear terms' error, in units of its noise."""
        moments = self.moments.to(self.noise.device)
        weights = self.weights.double()
        noise = self.noise.double()
        cross = moments[:, features, -1] - (moments[:, features, : self.size] @ weights[..., None])[..., 0]
        squares = shared_regression.squared_error(self.linear_moments(), weights)
        return moments[:, features, features], cross / noise.sqrt()[:, None], squares / noise, self.rows

    def learn_prior(
        self,
        linear_moments: Tensor,
        rows: int,
        together: Tensor,
        non_negative: Sequence[int],
        least_precision: Tensor,
        least_noise: Tensor,
    ) -> None:
        """Set the prior precisions and the noise by MacKay's updates of the tempered evidence, and condition.

        Args:
            together: 1 for each pair of weights that have the same precision, and 0 for the others.
            non_negative: the weights that are pinned at zero if they come out negative.
            least_precision: of each weight.
            least_noise: added to each joint's noise variance.
        """
        bounded = torch.zeros_like(self.precision, dtype=torch.bool)
        bounded[list(non_negative)] = True
        pinned = torch.zeros_like(bounded)
        self.precision.copy_(least_precision.clamp_min(1))
        for round_ in range(PRIOR_ROUNDS):
            weights, root = self.condition(linear_moments)
            determined = 1 - self.precision * torch.cholesky_inverse(root).diagonal()
            size = together @ weights.square() + HYPERPRIOR_COUNT * HYPERPRIOR_VARIANCE
            learned = (together @ determined.clamp_min(0) + HYPERPRIOR_COUNT) / size
            self.precision.copy_(learned.maximum(least_precision))
            if round_ >= PRIOR_ROUNDS // 2:
                pinned |= bounded & (weights < 0)
                self.precision.masked_fill_(pinned, PINNED)
            squares = shared_regression.squared_error(linear_moments, self.weights.double())
            self.noise.copy_(squares / rows + least_noise)
        self.condition(linear_moments)
