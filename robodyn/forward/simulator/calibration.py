"""Scaling the sources of error until the bands hold the held-out replays, early and late."""

import torch
from torch import Tensor

from robodyn.forward.simulator.replays import HeldOutReplays

LEVEL, NORMAL_QUANTILE = 0.95, 1.96
PARTICLES = 16
EVIDENCE = 1000  # the weight of the replays against the priors
PRIORS = (0.3, 1.0, 1.0, 1.0, 2.0)  # of the factors' logarithms: physics, epistemic, inertia, passing, wander
TYPICAL_INERTIA_ERROR, LARGEST_INERTIA_ERROR = 0.2, 0.6  # relative to the joint's inertia
WIDEST_PHYSICS = 1.3  # beyond it, samples would often reach the largest strain
CORRELATION_FACTORS = (0.15, 1.0)  # tried on the model's correlation time
COMMON_SHARE = 0.5  # of the log's motion. Errors are taken to grow with the speed beyond it.
CORRECTIONS = 2
LEAST_ERROR = 1e-8  # rad or m


def calibrate(replays: HeldOutReplays) -> None:
    """The sources' spreads grow differently with time, so the replays tell how much each joint needs of each.

    That takes their variances to add up, and each joint's to be its own. Whole rollouts then correct for it.
    What static friction holds is left as it is, because a log has few independent rests.
    """
    simulator, noise, residual = replays.simulator, replays.simulator.noise, replays.simulator.residual
    paces = residual.squared_pace(replays.whole.starts.chunk(2, -1)[1]).sqrt()
    residual.calibrated_pace.copy_(paces.quantile(COMMON_SHARE).clamp_min(1))
    misses = replays.errors(simulator.packed(simulator.mean_particles(1)), replays.regions)[0].abs()
    seconds = torch.tensor(replays.steps * simulator.dt).float()[:, None]
    wander = misses[:, 0].median(0).values / seconds[0].sqrt() / 2
    wandering = (wander * simulator.wander_factor(replays.typical_speeds())).square() * seconds
    inertia = TYPICAL_INERTIA_ERROR / simulator.mass_matrix(residual.model.scales.centre).inverse().diagonal()
    own = noise.epistemic, noise.inertia, noise.passing, noise.wander

    def variance_due_to(source: Tensor, size: Tensor | float = 1.0) -> Tensor:
        for factor in (simulator.posterior.width, noise.holding, *own):
            factor.zero_()
        source.add_(size)
        return replays.sampled_errors(PARTICLES, noise=source is noise.passing).var(0)

    lasting = [
        variance_due_to(simulator.posterior.width),
        variance_due_to(noise.epistemic),
        variance_due_to(noise.inertia, inertia),
    ]
    times, fits = torch.tensor(CORRELATION_FACTORS)[:, None] * noise.correlation_time, []
    for time in times:
        noise.correlation_time.copy_(time)
        fits.append(_best_factors(torch.stack([*lasting, variance_due_to(noise.passing), wandering]), misses))
    candidates, losses = map(torch.stack, zip(*fits, strict=True))
    best, joints = losses.argmin(0), torch.arange(len(wander))
    physics, *others = candidates[best, :, joints].T
    noise.correlation_time.copy_(times[best, joints])
    noise.holding.fill_(1)
    simulator.posterior.width.copy_(physics.mean().clamp_max(WIDEST_PHYSICS))
    for factor, found, unit in zip(own, others, (1, inertia, 1, wander), strict=True):
        factor.copy_(found * unit)

    for _ in range(CORRECTIONS):
        errors = replays.sampled_errors(2 * PARTICLES, noise=True)
        scores = errors.median(0).values.abs() / (errors.std(0) + LEAST_ERROR)
        shortfall = (scores.flatten(0, 1).quantile(LEVEL, 0) / NORMAL_QUANTILE).clamp(0.5, 2)
        for factor in own:
            factor.mul_(shortfall)
        noise.inertia.clamp_(max=LARGEST_INERTIA_ERROR / TYPICAL_INERTIA_ERROR * inertia)


@torch.enable_grad()
def _best_factors(variances: Tensor, misses: Tensor) -> tuple[Tensor, Tensor]:
    """Factors (sources, joints), by quantile regression of the misses' logarithms, and each joint's loss.

    The first source has one factor for all joints.

    Args:
        variances: (sources, starts, horizons, joints), each for a factor of 1.
        misses: (starts, horizons, joints).
    """
    deviations = torch.zeros(len(PRIORS), misses.shape[-1], requires_grad=True)
    optimiser = torch.optim.LBFGS([deviations], max_iter=60, line_search_fn="strong_wolfe")

    def factors() -> Tensor:
        tied = torch.cat([deviations[:1].mean(1, keepdim=True).expand_as(deviations[:1]), deviations[1:]])
        return (torch.tensor(PRIORS)[:, None] * tied.clamp(-6, 6)).exp()

    def losses() -> Tensor:
        variance = (factors()[:, None, None].square() * variances).sum(0) + LEAST_ERROR**2
        excess = ((misses + LEAST_ERROR) / (NORMAL_QUANTILE * variance.sqrt())).log()
        pinball = torch.maximum(LEVEL * excess, (LEVEL - 1) * excess).mean((0, 1))
        return EVIDENCE * pinball + deviations.square().sum(0) / 2

    def total() -> Tensor:
        optimiser.zero_grad()
        value = losses().sum()
        value.backward()
        return value

    optimiser.step(total)
    return factors().detach(), losses().detach()
