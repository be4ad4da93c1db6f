"""The size of each signal in the training log, and the dimensionless inputs made from it."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from robodyn.models.rows import LARGEST_SIGNAL, Rows
from robodyn.models.spec import Topology

# A joint that hardly moves is not scaled up until its sensor noise looks like motion.
LEAST_SPREAD = 0.01  # rad or m
LEAST_SPEED = 0.02  # per s
LEAST_ACCELERATION = 0.05  # per s²
LEAST_NOISE = 1e-3  # relative to the joint's typical effort
CONTINUOUS_RANGE = 1.5 * math.pi  # a revolute joint that covers more may wrap around


def continuous_joints(q: Tensor, prismatic: Sequence[bool]) -> tuple[bool, ...]:
    spans = zip((q.amax(0) - q.amin(0)).tolist(), prismatic, strict=True)
    return tuple(span > CONTINUOUS_RANGE and not slides for span, slides in spans)


class Scales(nn.Module):
    """Per joint: where its positions lie, and its typical speed, acceleration and effort."""

    centre: Tensor
    spread: Tensor
    lowest: Tensor  # position; ∓LARGEST_SIGNAL for a continuous joint
    highest: Tensor
    speed: Tensor
    acceleration: Tensor
    effort: Tensor  # standard deviation
    load: Tensor  # root mean square of the effort
    sign: Tensor  # -1 where a positive effort drives the joint backwards

    def __init__(self, topology: Topology) -> None:
        super().__init__()
        self.topology = topology
        for name in Scales.__annotations__:
            self.register_buffer(name, torch.ones(topology.joints))

    def measure(self, rows: Rows) -> "Scales":
        self.measure_range(rows.q)
        self.centre = rows.q.mean(0)
        self.spread = rows.q.std(0).clamp_min(LEAST_SPREAD)
        self.speed = _rms(rows.qd).clamp_min(LEAST_SPEED)
        self.acceleration = _rms(rows.qdd).clamp_min(LEAST_ACCELERATION)
        load = _rms(rows.effort)
        driven = torch.tensor(self.topology.actuated, device=rows.q.device)
        # A passive joint has no effort to measure, so it borrows a scale from the weakest motor.
        self.load = torch.where(driven, load, load[driven].min() / 10).clamp_min(1e-4 * load.max())
        self.effort = torch.where(driven, rows.effort.std(0), self.load).clamp_min(1e-2 * self.load)
        return self

    def measure_range(self, q: Tensor) -> None:
        unbounded = torch.tensor(self.topology.continuous, device=q.device)
        self.lowest = torch.where(unbounded, -LARGEST_SIGNAL, q.amin(0))
        self.highest = torch.where(unbounded, LARGEST_SIGNAL, q.amax(0))

    @property
    def least_noise(self) -> Tensor:
        """A variance to add to each joint's mean squared error, which exact data would leave at zero."""
        return (LEAST_NOISE * self.effort).square()

    def distance_outside_range(self, q: Tensor, least_range: float) -> Tensor:
        """Signed, and as a share of each joint's logged range."""
        return (q - q.clamp(self.lowest, self.highest)) / (self.highest - self.lowest + least_range)

    def pose(self, q: Tensor) -> Tensor:
        """Standardised positions, with a sine and a cosine in place of each continuous joint's."""
        offsets = q - self.centre
        continuous = self.topology.continuous
        if not any(continuous):
            return offsets / self.spread
        columns = []
        for offset, spread, turns in zip(offsets.unbind(-1), self.spread.unbind(), continuous, strict=True):
            columns += [2**0.5 * offset.sin(), 2**0.5 * offset.cos()] if turns else [offset / spread]
        return torch.stack(columns).movedim(0, -1)


def _rms(signal: Tensor) -> Tensor:
    return signal.square().mean(0).sqrt()
