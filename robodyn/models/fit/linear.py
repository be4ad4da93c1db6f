"""Stage: the linear terms' priors and noise, and how much one row is worth."""

import torch
from torch import Tensor

from robodyn.bayes.shared_regression import moments_of
from robodyn.models.rows import Rows
from robodyn.models.term_sum import TermSum

TRAINING_ROWS = 20_000  # features and priors are learned on at most this many; the posterior sees all
LEAST_EFFECTIVE_ROWS = 50


def fit_linear_terms(fit: TermSum, rows: Rows, tempered: bool) -> tuple[Rows, Tensor]:
    """Returns the training rows, and what is left of their efforts (rows, joints) in units of the noise."""
    posterior, sample = fit.posterior, rows.at_most(TRAINING_ROWS)
    each = [moments_of(fit.linear_columns(part), part.effort.T[:, None]) for part in sample.chunks()]
    moments = posterior.linear_moments() + torch.stack(each).sum(0) * (rows.size / sample.size)
    together, non_negative = _prior_structure(fit)

    def leftover_with(effective: Tensor) -> Tensor:
        posterior.row_weight.copy_(effective / rows.size)
        posterior.learn_prior(moments, rows.size, together.to(moments), non_negative, fit.scales.least_noise)
        return sample.effort - fit.linear_effort(sample)

    posterior.noise.copy_((0.1 * fit.scales.effort).square())
    leftover = leftover_with(torch.full_like(posterior.noise, rows.size))
    if tempered:
        leftover = leftover_with(effective_rows(leftover))
    return sample, leftover / posterior.noise.sqrt()


def _prior_structure(fit: TermSum) -> tuple[Tensor, list[int]]:
    """Which weights have a precision in common, and which must not be negative, in the posterior's order."""
    shared, own = ([term for term in fit.linear if term.shared == kind] for kind in (True, False))
    blocks: list[Tensor] = []
    non_negative = []
    for term in shared + own * fit.posterior.joints:
        non_negative += [sum(map(len, blocks)) + column for column in term.non_negative]
        labels = torch.tensor(list(term.prior_groups))
        blocks.append(labels[:, None] == labels)
    return torch.block_diag(*blocks), non_negative


def effective_rows(residual: Tensor) -> Tensor:
    """How many independent observations each column of a residual in time order (rows, joints) is worth."""
    rows = len(residual)
    # Halved, because the fit has already absorbed the slowest part of the error.
    return (rows / correlation_rows(residual) / 2).clamp_min(min(LEAST_EFFECTIVE_ROWS, rows))


def correlation_rows(residual: Tensor) -> Tensor:
    """How many rows of each column make one independent observation."""
    rows = len(residual)
    power = torch.fft.rfft(residual - residual.mean(0), 2 * rows, dim=0).abs().square()
    covariance = torch.fft.irfft(power, dim=0)[: rows // 10 + 1]
    return (2 * covariance.cumsum(0) / (covariance[0] + 1e-30) - 1).amax(0).clamp_min(1)
