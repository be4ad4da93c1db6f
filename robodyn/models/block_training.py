"""Training of the blocks on one set of rows, given the kinematics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from robodyn.bayes.arrays import seeded
from robodyn.bayes.derivative import DerivativePrior
from robodyn.bayes.features import FeatureNetwork
from robodyn.bayes.last_layer import BayesianLastLayer
from robodyn.bayes.training import Training, train
from robodyn.models.blocks import Blocks
from robodyn.models.columns import anchors, inertial_scale
from robodyn.models.fleet import Fleet
from robodyn.models.joint_regression import moments_of
from robodyn.models.residual import Residual
from robodyn.models.scales import Rows, evenly
from robodyn.rigid.chain import Chain

TRAINING_ROWS = 20_000  # features and priors are learned on at most this many; the posterior sees all
LEAST_EFFECTIVE_ROWS = 50

JOINT_TRAINING = Training(
    warm_start_steps=900,
    warm_start_rate=2e-2,
    steps=40,
    learning_rate=2e-3,
    batch_size=768,
    weight_decay=0.03,
    effective_rows=2500,
    derivative_prior=DerivativePrior(weight=0.5, points=16),
)
ROBOT_TRAINING = Training(
    warm_start_steps=1600,
    warm_start_rate=1e-2,
    steps=60,
    learning_rate=2e-3,
    batch_size=768,
    weight_decay=0.1,
    effective_rows=2500,
    derivative_prior=DerivativePrior(weight=0.5, points=8),
)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of the default model. They are the same for every robot; only ablations change them."""

    joint: Training = JOINT_TRAINING
    robot: Training = ROBOT_TRAINING
    tempered: bool = True

    @property
    def steps(self) -> int:
        return sum(training.warm_start_steps + training.steps for training in (self.joint, self.robot))


def train_residuals(
    members: Sequence[tuple[Residual, Tensor, Tensor]],
    training: Training,
    generator: torch.Generator,
    advance: Callable[[], object],
    fleet: Fleet,
) -> None:
    """Train residuals of one kind on their own inputs and targets, in one batch, which halves the time."""
    residuals, inputs, targets = zip(*members, strict=True)
    one = residuals[0].layer.network
    network = FeatureNetwork(one.inputs, one.hidden, one.activation, (len(members), *one.batch_shape))
    network.randomise(generator)
    together = BayesianLastLayer(network, targets[0].shape[-1]).to(targets[0])
    longest = max(x.shape[-2] for x in inputs)
    x, y = (
        torch.stack([rows[..., evenly(rows.shape[-2], longest, rows.device), :] for rows in group])
        for group in (inputs, targets)
    )
    if fleet.size > 1:  # all start from the same weights, and then each draws batches of its own
        generator = seeded(generator.initial_seed() + 1 + fleet.rank)
    train(together, x, y, training, generator, advance, fleet.average)
    for number, residual in enumerate(residuals):
        residual.layer.load_state_dict({name: value[number] for name, value in together.state_dict().items()})


def set_kinematics(blocks: Blocks, chain: Chain, gain: Tensor, rows: int) -> None:
    """Give fresh blocks their chain and gains, and anchor their passive joints against a log of `rows`."""
    physics, structure = blocks.physics, blocks.structure
    assert physics.chain is not None
    physics.chain.load_state_dict(chain.state_dict())
    physics.inertial_scale.copy_(inertial_scale(structure, blocks.scales))
    # A passive joint's gain stood for the unknown size of its inertia, which its anchor now carries.
    physics.gain.copy_(gain)
    physics.gain[structure.passive] = 1.0
    made_up, _ = anchors(structure, blocks.scales, rows, gain)
    for number, joint in enumerate(structure.passive):
        blocks.moments[joint] = blocks.moments_of(made_up.take(slice(number, number + 1)))[joint]


def train_physics(blocks: Blocks, rows: Rows, tempered: bool) -> list[tuple[Residual, Tensor, Tensor]]:
    """Fit the physics block's priors. Returns each residual with its inputs and targets."""
    physics, scales, sample = blocks.physics, blocks.scales, rows.at_most(TRAINING_ROWS)
    each = [moments_of(physics.columns(scales, *part.state), part.tau.T[:, None]) for part in sample.chunks()]
    moments = blocks.physics_moments() + torch.stack(each).sum(0) * (rows.size / sample.size)

    def residual_with(effective: Tensor) -> Tensor:
        physics.row_weight.copy_(effective / rows.size)
        physics.learn_prior(scales, moments, rows.size)
        return sample.tau - physics.mean(scales, *sample.state)

    physics.noise.copy_((0.1 * scales.effort).square())
    residual = residual_with(torch.full_like(physics.noise, rows.size))
    if tempered:
        residual = residual_with(effective_rows(residual))
    targets = (residual / physics.noise.sqrt())[:, blocks.structure.driven]
    return [
        (block, block.inputs(scales, *sample.state).mT, block.targets(targets)) for block in blocks.residuals
    ]


def effective_rows(residual: Tensor) -> Tensor:
    """How many independent observations each column of a residual in time order (rows, joints) is worth."""
    rows = len(residual)
    power = torch.fft.rfft(residual - residual.mean(0), 2 * rows, dim=0).abs().square()
    covariance = torch.fft.irfft(power, dim=0)[: rows // 10 + 1]
    correlation_time = (2 * covariance.cumsum(0) / (covariance[0] + 1e-30) - 1).amax(0).clamp_min(1)
    # Halved, because the fit has already absorbed the slowest part of the error.
    return (rows / correlation_time / 2).clamp_min(min(LEAST_EFFECTIVE_ROWS, rows))
