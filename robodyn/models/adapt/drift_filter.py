"""The tracker's arithmetic: a Kalman filter per joint on the model's error.

It is traced to C, so it must not branch on values. Leading axes of rows are a batch; the state has none.

The error is φᵀw + noise, with weights that are standard normal a priori. The features φ are:

- Offset, friction, inertia and friction under load, times the noise of the model's linear terms.
- The predicted effort, and the motion and effort of the neighbouring joints, times the epistemic deviation:
  errors of gain and coupling, where the model is unsure.
- Dahl's state near rest, because a stopped joint keeps the friction of its last motion.
- A local error, which fades with time and distance. It absorbs the errors' correlation, so that a thousand
  similar rows do not count as a thousand.

The variance is the model's, times a scale, times ½ + ½ φᵀPφ / φᵀφ for the weights' covariance P. The scale
blends two that follow the squared errors: a near one for the very next row, and a far one that is measured
with the weights of a second ago.
"""

import math
from typing import NamedTuple

import torch
from msgspec import Struct
from torch import Tensor, nn

from robodyn.models.spec import Topology
from robodyn.models.terms.base import below

# The first weights are physical. The last two are the joint's memory: presliding and the local error.
PHYSICAL = ("offset", "coulomb_friction", "viscous_friction", "inertia")
WEIGHTS = 14
LARGEST_FEATURE = 10.0  # times the typical size, so that a wild sample has no leverage


class DriftSpec(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Speeds are relative to the joint's typical one, and so are distances, which makes them seconds."""

    # Prior standard deviations, for signals of typical size. In units of the linear terms' noise:
    offset: float = 0.55
    coulomb_friction: float = 0.5
    viscous_friction: float = 0.15
    inertia: float = 0.3
    load_friction: float = 0.35
    # In units of the row's epistemic standard deviation:
    gain: float = 0.35
    coupling: float = 0.18
    # In units of the row's standard deviation:
    presliding: float = 0.8
    local: float = 0.65

    memory: float = 300.0  # seconds in which the weights and the scales fade
    unrest: float = 0.3  # how much faster the weights wander, per unit of the error's squared scale
    sliding_speed: float = 0.05
    resting_speed: float = 0.04
    presliding_distance: float = 0.02  # of Dahl's model
    local_memory: float = 2.0  # seconds; the local error also fades over these two
    local_distance: float = 0.45
    local_speed: float = 0.25
    row_noise: float = 0.35  # a row's noise is (this + noise_time / period) times the model's variance
    noise_time: float = 0.0015
    tail: float = 1.7  # the squared standardised error at which a row counts half

    gate: float = 4.0  # standard deviations beyond which an error is a contact or a bad sample
    contact_time: float = 0.05  # seconds over which errors are averaged to find a contact
    patience: float = 12.0  # how many times longer the scales take in a contact
    horizon: float = 1.0  # seconds by which the weights lag that the far scale and contacts are judged with
    scale_time: float = 2.5  # seconds over which the scales are averaged
    first_scale_time: float = 0.2  # the same at the start
    far_variance: float = 0.85  # the mean squared standardised error, up to the gate, that each scale aims at
    near_variance: float = 1.1
    least_share: float = 0.5  # of the variance, which knowing the weights does not remove


class State(NamedTuple):
    """Tensors (joints, ...), which lie side by side in one array."""

    weights: Tensor  # (joints, WEIGHTS), a priori standard normal
    earlier: Tensor  # the lasting weights as they were a moment ago
    covariance: Tensor  # the weights' upper triangle, row by row
    log_scales: Tensor  # (joints, 2): of the error far from the last row, and next to it
    presliding: Tensor  # Dahl's state: the friction over its sliding value
    recent_error: Tensor  # the recent mean of the standardised error
    seconds: Tensor  # of recent data
    q: Tensor  # of the last row
    qd: Tensor

    def packed(self) -> Tensor:
        scalars = torch.stack([self.presliding, self.recent_error, self.seconds, self.q, self.qd], 1)
        return torch.cat([self.weights, self.earlier, self.covariance, self.log_scales, scalars], 1)


class Row(NamedTuple):
    """A motion and the model's prediction, (..., joints), and the seconds since the last observed row."""

    q: Tensor
    qd: Tensor
    qdd: Tensor
    mean: Tensor
    epistemic_std: Tensor
    aleatoric_std: Tensor
    elapsed: Tensor  # (..., 1)

    @property
    def variance(self) -> Tensor:
        return self.epistemic_std.square() + self.aleatoric_std.square()


class _Prior(NamedTuple):
    """What the filter expects of a row, before it sees the effort."""

    features: Tensor  # (..., joints, WEIGHTS), in the effort's unit
    kept: Tensor  # the share of each weight that lasts from the last row to this one
    cross_covariance: Tensor  # of each weight with this row's error
    correction: Tensor  # (..., joints)
    variances: Tensor  # (..., joints, 2): factors on the model's, far from the last row and next to it
    nearness: Tensor
    presliding: Tensor
    remembered: Tensor  # (..., 1): that share of all but the local error


class _Innovation(NamedTuple):
    """What a row's effort adds to that, (joints,)."""

    error: Tensor  # left by the prior, in the effort's unit
    far: Tensor  # standardised, under the lagging weights
    near: Tensor  # standardised, under the latest ones
    recent_error: Tensor
    untouched: Tensor  # (): 1, or 0 in a contact
    trust: Tensor  # the share of a row that this one counts as


class DriftFilter(nn.Module):
    """Holds what does not change: the constants, and the typical size of each joint's signals."""

    noise: Tensor  # the standard deviation of the linear terms' error, (joints,)
    speed: Tensor
    acceleration: Tensor
    load: Tensor
    driven: Tensor  # 1 for an actuated joint, and 0 for a passive one, which is left as it is
    upper: Tensor  # (2, entries): the row and column of each entry of the packed covariance
    square: Tensor  # (WEIGHTS, WEIGHTS): the place of each entry in it

    def __init__(self, spec: DriftSpec, topology: Topology) -> None:
        super().__init__()
        self.spec = spec
        self.topology = topology
        for name in ("noise", "speed", "acceleration", "load"):
            self.register_buffer(name, torch.ones(topology.joints))
        upper = torch.triu_indices(WEIGHTS, WEIGHTS)
        square = torch.zeros(WEIGHTS, WEIGHTS, dtype=torch.long)
        square[upper[0], upper[1]] = square[upper[1], upper[0]] = torch.arange(upper.shape[1])
        self.register_buffer("driven", torch.Tensor(topology.actuated), persistent=False)
        self.register_buffer("upper", upper, persistent=False)
        self.register_buffer("square", square, persistent=False)

    def start(self) -> Tensor:
        """The state (joints, size) before any row, in which the filter predicts what the model does."""
        zero = torch.zeros_like(self.noise)
        return State(
            weights=zero[:, None].expand(-1, WEIGHTS),
            earlier=zero[:, None].expand(-1, WEIGHTS - 1),
            covariance=zero[:, None] + self._identity(),
            log_scales=zero[:, None].expand(-1, 2),
            presliding=zero,
            recent_error=zero,
            seconds=zero,
            q=zero,
            qd=zero,
        ).packed()

    def unpack(self, state: Tensor) -> State:
        *blocks, others = state.split([WEIGHTS, WEIGHTS - 1, self.upper.shape[1], 2, 5], 1)
        return State(*blocks, *others.unbind(1))

    def forward(self, state: Tensor, row: Row) -> tuple[Tensor, Tensor]:
        """The corrected mean, and the factor on the model's standard deviations: (..., joints)."""
        return self._corrected(row, self._predict(self.unpack(state), row))

    def advance(self, state: Tensor, row: Row, tau: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The state after one row (joints,), and what `forward` said before it."""
        old = self.unpack(state)
        prior = self._predict(old, row)
        innovation = self._innovation(old, prior, row, tau)
        weights, covariance = self._update(old, prior, innovation, row)
        lagging = prior.remembered * old.earlier
        log_scales, seconds = self._rescale(old, prior, innovation, row)
        new = State(
            weights=weights,
            earlier=lagging + (row.elapsed / self.spec.horizon).tanh() * (weights[:, :-1] - lagging),
            covariance=covariance,
            log_scales=log_scales,
            presliding=prior.presliding,
            recent_error=innovation.recent_error,
            seconds=seconds,
            q=row.q,
            qd=row.qd,
        )
        return new.packed(), *self._corrected(row, prior)

    def _predict(self, state: State, row: Row) -> _Prior:
        spec = self.spec
        moved = (row.q - state.q) / self.speed
        # Dahl's friction depends on the distance alone, so one step is exact unless the joint turned back.
        sliding = 1 - (-moved.abs() / spec.presliding_distance).exp()
        presliding = state.presliding + sliding * (moved.sign() - state.presliding)
        features = self._features(row, presliding)

        remembered = (-row.elapsed / spec.memory).exp()
        apart = moved.abs() / spec.local_distance + (row.qd - state.qd).abs() / self.speed / spec.local_speed
        local = (-apart - row.elapsed / spec.local_memory).exp()
        kept = torch.stack([remembered.expand_as(local)] * (WEIGHTS - 1) + [local], -1)

        faded = kept * features
        # After fading, the covariance is K (P − I) K + I, for the kept shares K.
        known = self._times_covariance(faded, state) - faded
        cross_covariance = features + kept * known
        unknown = ((cross_covariance * features).sum(-1) / features.square().sum(-1)).clamp(0, 1)
        share = spec.least_share + (1 - spec.least_share) * unknown
        return _Prior(
            features=features,
            kept=kept,
            cross_covariance=cross_covariance,
            correction=(faded * state.weights).sum(-1),
            variances=share[..., None] * (2 * remembered[..., None] * state.log_scales).exp(),
            nearness=local.square(),
            presliding=presliding,
            remembered=remembered,
        )

    def _innovation(self, old: State, prior: _Prior, row: Row, tau: Tensor) -> _Innovation:
        spec = self.spec
        error = tau - row.mean
        # The latest weights fit the latest rows too well to tell how they will do on the next second.
        lagging_correction = (prior.features[:, :-1] * (prior.remembered * old.earlier)).sum(-1)
        corrections = torch.stack([lagging_correction, prior.correction], -1)
        misses = (error[:, None] - corrections) * self.driven[:, None]
        far, near = (misses * (row.variance[:, None] * prior.variances).rsqrt()).clamp(-1e3, 1e3).unbind(-1)

        # A contact is judged without the local error, which would follow it. It stops all joints' learning,
        # since it loads them all. What lasts widens the intervals until it passes the gate.
        latest = far.clamp(-2 * spec.gate, 2 * spec.gate)
        share = (row.elapsed / spec.contact_time).tanh()
        recent_error = old.recent_error + share * (latest - old.recent_error)
        untouched = _gate(recent_error.abs().amax(0) / spec.gate)
        trust = self.driven * untouched * _gate(far / (2 * spec.gate)) / (1 + far.square() / spec.tail)
        return _Innovation(error - prior.correction, far, near, recent_error, untouched, trust)

    def _gain(self, prior: _Prior, innovation: _Innovation, row: Row) -> Tensor:
        """(joints, WEIGHTS). Rows in quick succession share their noise, so each counts for less."""
        noise = row.variance * (self.spec.row_noise * row.elapsed + self.spec.noise_time)
        row_precision = innovation.trust * row.elapsed / noise
        predicted_variance = (prior.cross_covariance * prior.features).sum(-1).relu()
        return prior.cross_covariance * (row_precision / (1 + row_precision * predicted_variance))[:, None]

    def _update(self, old: State, prior: _Prior, innovation: _Innovation, row: Row) -> tuple[Tensor, Tensor]:
        """The weights and their packed covariance."""
        spec = self.spec
        identity = self._identity()
        first, second = self.upper
        gain = self._gain(prior, innovation, row)
        weights = prior.kept * old.weights + gain * innovation.error[:, None]

        forgotten = 1 - prior.kept[:, first] * prior.kept[:, second]
        covariance = old.covariance + forgotten * (identity - old.covariance)
        covariance = covariance - gain[:, first] * prior.cross_covariance[:, second]
        # Process noise: the larger the errors have been, the faster the weights may wander.
        squared_scale = (2 * old.log_scales[:, 0]).exp()
        wander = (spec.unrest * innovation.trust * row.elapsed / spec.memory * squared_scale).tanh()
        return weights, covariance + wander[:, None] * (identity - covariance)

    def _rescale(self, old: State, prior: _Prior, innovation: _Innovation, row: Row) -> tuple[Tensor, Tensor]:
        """The logarithms of the far and the near scale, and the seconds of data that they rest on."""
        spec = self.spec
        touched = 1 - innovation.untouched
        counted = row.elapsed.clamp_max(0.1)  # a pause is no evidence
        seconds = (prior.remembered * old.seconds + counted).clamp_max(spec.scale_time)
        rate = self.driven * counted / (spec.first_scale_time + seconds * (1 + spec.patience * touched))
        # A resting joint's error is easy to learn, and must not narrow the intervals for its next motion.
        moving = 1 - below(row.qd / self.speed, spec.resting_speed)
        far_weight = torch.where(old.log_scales[:, 0] > 0, 1.0, moving.maximum(touched))
        excess = [
            far_weight * (innovation.far.square().clamp_max(spec.gate**2) / spec.far_variance - 1),
            prior.nearness * (innovation.near.square().clamp_max(spec.gate**2) / spec.near_variance - 1),
        ]
        log_scales = prior.remembered * old.log_scales + rate[:, None] * torch.stack(excess, -1) / 2
        return log_scales.clamp(math.log(0.1), math.log(1e3)), seconds

    def physical(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """The PHYSICAL drift and its standard deviation, (joints, 4), in the effort's unit and SI units.

        It is what a filter without the other lasting weights would hold. The weights as they are would
        understate it: on one motion, several features can explain the same error.
        """
        spec = self.spec
        count = len(PHYSICAL)
        parts = self.unpack(state.double())
        covariance = parts.covariance[:, self.square]
        own = slice(count)
        others = slice(count, WEIGHTS - 2)
        regression = torch.linalg.solve(covariance[:, others, others], covariance[:, others, own]).mT
        mean = parts.weights[:, own] - (regression @ parts.weights[:, others, None])[..., 0]
        variance = (covariance[:, own, own] - regression @ covariance[:, others, own]).diagonal(0, 1, 2)
        one = torch.ones_like(self.noise)
        units = torch.stack([one, one, 1 / self.speed, 1 / self.acceleration], 1) * self.noise[:, None]
        units = units * one.new_tensor([getattr(spec, name) for name in PHYSICAL])
        return mean * units, variance.relu().sqrt() * parts.log_scales[:, :1].exp() * units

    def _corrected(self, row: Row, prior: _Prior) -> tuple[Tensor, Tensor]:
        far, near = prior.variances.unbind(-1)
        return row.mean + prior.correction, (far + prior.nearness * (near - far)).sqrt()

    def _times_covariance(self, features: Tensor, state: State) -> Tensor:
        """Pφ for features (..., joints, WEIGHTS), as one matrix product per joint."""
        by_joint = features.movedim(-2, 0)
        product = by_joint.reshape(len(by_joint), -1, WEIGHTS) @ state.covariance[:, self.square]
        return product.view(by_joint.shape).movedim(0, -2)

    def _features(self, row: Row, presliding: Tensor) -> Tensor:
        spec = self.spec
        joints = self.topology.joints
        parents = [parent if parent < joints else -1 for parent in self.topology.parents[:joints]]
        signals = torch.stack([row.qd / self.speed, row.qdd / self.acceleration, row.mean / self.load], -1)
        signals = signals.clamp(-LARGEST_FEATURE, LARGEST_FEATURE)
        speed, acceleration, load = signals.unbind(-1)
        direction = (speed / spec.sliding_speed).tanh()
        std = row.variance.sqrt()
        drive = [
            spec.offset * torch.ones_like(speed),
            spec.coulomb_friction * direction,
            spec.viscous_friction * speed,
            spec.inertia * acceleration,
            spec.load_friction * direction * load.abs(),
        ]
        each = [*signals.unbind(-2), torch.zeros_like(signals[..., 0, :])]  # the last stands for no joint
        children = [parents.index(joint) if joint in parents else -1 for joint in range(len(parents))]
        before, after = (torch.stack([each[joint] for joint in others], -2) for others in (parents, children))
        errors = torch.cat([spec.gain * load[..., None], spec.coupling * before, spec.coupling * after], -1)
        memory = [
            spec.presliding * presliding * below(speed, spec.resting_speed) * std,
            spec.local * std,
        ]
        blocks = torch.stack(drive, -1) * self.noise[:, None], errors * row.epistemic_std[..., None]
        return torch.cat([*blocks, torch.stack(memory, -1)], -1)

    def _identity(self) -> Tensor:
        return torch.where(self.upper[0] == self.upper[1], 1.0, 0.0)


def _gate(value: Tensor) -> Tensor:
    """1 up to ±3/4, and 0 beyond ±1."""
    return (4 - 4 * value.abs()).clamp(0, 1)
