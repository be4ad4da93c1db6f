"""Leaving out of a linkage what the rows do not show. What is left extrapolates better."""

from dataclasses import replace

import torch
from torch import Tensor

from robodyn.forward.mechanism.least_squares import Fit
from robodyn.forward.mechanism.linkage import AZIMUTH, DRY, FRICTION, GAINS, TWIST, prior
from robodyn.forward.mechanism.search import Found, polished

SIGNIFICANT = 3.0  # a term stays if it is this many standard deviations above a negligible size:
NEGLIGIBLE, NEGLIGIBLE_GAIN = 0.002, 0.03
SMALL_TILT = 0.15  # rad from a right angle
TOLERATED = 0.05  # nats for each row and joint that pruning may cost
STEPS = 8


def pruned(fit: Fit, found: Found, gains: bool) -> tuple[Fit, Found]:
    """Without insignificant `gains`, or else dry friction, springs, offsets, tilts and delay.

    The new fit holds them fast. If the evidence suffers, all stays as it is.
    """
    at = fit.evaluate(found.topology, found.table[None], found.delay[None])
    covariance = torch.linalg.inv(fit.normal_equations(found.topology, at)[0][0])
    distance = prior(found.table)[0]
    optional, strongest = torch.zeros(2, *distance.shape, dtype=torch.bool)
    strongest[:, GAINS:] = torch.arange(len(distance))[:, None] == distance[:, GAINS:].abs().argmax(0)
    if gains:
        optional[:, GAINS:] = ~strongest[:, GAINS:]  # every action drives some joint
    else:
        optional[:, DRY:GAINS] = True
        optional[:, [AZIMUTH, TWIST]] = distance[:, [AZIMUTH, TWIST]].abs() < SMALL_TILT
    optional, free = _with_delay(optional, torch.tensor(not gains)), fit.free.clone()
    values = before = _with_delay(found.table, found.delay)
    plain = values - _with_delay(distance, found.delay)
    # Inertia can pass between links. That would make every drive term uncertain, were no gain held fast.
    for entry in strongest.flatten().nonzero()[:, 0].tolist():
        values, covariance = _conditioned(values, covariance, entry, values[entry])
    while (optional & free).any():
        excess = (values - plain).abs() - (NEGLIGIBLE_GAIN if gains else NEGLIGIBLE)
        significance, entry = (excess / covariance.diag().sqrt()).where(optional & free, torch.inf).min(0)
        if not significance < SIGNIFICANT:
            break
        values, covariance = _conditioned(values, covariance, int(entry), plain[entry])
        free[entry] = False
    if (free == fit.free).all():
        return fit, found
    # Far from the fit, the Gaussian's advice on the other entries may be worse than none.
    starts = torch.stack([values, before]).where(free | ~fit.free, plain)
    tables, simpler_fit = starts[:, :-1].unflatten(1, found.table.shape), replace(fit, free=free)
    tables[..., FRICTION].clamp_(min=0)
    simpler = polished(simpler_fit, found.topology, tables, starts[:, -1].clamp(0, 1), STEPS)
    if simpler.score < found.score + TOLERATED * fit.motion.q.numel():
        return simpler_fit, simpler
    return fit, found


def _with_delay(table: Tensor, delay: Tensor) -> Tensor:
    return torch.cat([table.flatten(), delay[None]])


def _conditioned(mean: Tensor, covariance: Tensor, entry: int, value: Tensor) -> tuple[Tensor, Tensor]:
    """A Gaussian, given one entry."""
    pull = covariance[:, entry] / covariance[entry, entry]
    return mean + pull * (value - mean[entry]), covariance - pull.outer(covariance[entry])
