"""The size of each signal in the training log, and the dimensionless inputs made from it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

# A joint that hardly moves is not scaled up until its sensor noise looks like motion.
LEAST_SPREAD, LEAST_SPEED, LEAST_ACCELERATION = 0.01, 0.02, 0.05  # rad or m, and seconds
LARGEST = 1e7  # no robot's signal is larger, and powers of one that is would overflow float32
LEAST_NOISE = 1e-3  # relative to the joint's typical effort
CHUNK_ROWS = 1024
FREE_RANGE = 1.5 * math.pi  # a revolute joint that covers more may wrap around
FRICTION_WIDTHS = (0.01, 0.05, 0.25, 1.0)  # speeds at which friction saturates, relative to the typical one
REVERSAL_WIDTHS = (0.1, 0.5)
RIPPLE_ORDERS = (1, 2, 4)  # per turn


class Rows(NamedTuple):
    """Samples of a robot, each signal (rows, joints)."""

    q: Tensor
    qd: Tensor
    qdd: Tensor
    tau: Tensor

    @property
    def state(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.q, self.qd, self.qdd

    @property
    def size(self) -> int:
        return len(self.q)

    def take(self, index: Tensor | slice) -> "Rows":
        return Rows(*(signal[index] for signal in self))

    def chunks(self) -> list["Rows"]:
        """Pieces small enough for their features to stay in the cache."""
        return [self.take(slice(start, start + CHUNK_ROWS)) for start in range(0, self.size, CHUNK_ROWS)]

    def at_most(self, count: int) -> "Rows":
        """Evenly spaced rows."""
        if self.size <= count:
            return self
        return self.take(evenly(self.size, count, self.q.device))


def evenly(rows: int, count: int, device: torch.device) -> Tensor:
    """`count` evenly spaced indices into `rows`."""
    return torch.arange(count, device=device) * rows // count


def free_joints(q: Tensor, prismatic: Sequence[bool]) -> tuple[bool, ...]:
    """Which joints turn so far that only their sine and cosine mean something."""
    ranges = (q.amax(0) - q.amin(0)).tolist()
    return tuple(span > FREE_RANGE and not slides for span, slides in zip(ranges, prismatic, strict=True))


class Scales(nn.Module):
    """Per joint: where its positions lie, and its typical speed, acceleration and effort."""

    centre: Tensor
    spread: Tensor
    lowest: Tensor  # position; a free joint has no bounds
    highest: Tensor
    speed: Tensor
    acceleration: Tensor
    effort: Tensor  # standard deviation
    load: Tensor  # root mean square of the effort
    friction_widths: Tensor  # these two are constants, kept here to be on the device
    ripple_orders: Tensor

    def __init__(self, joints: int) -> None:
        super().__init__()
        for name in ("centre", "spread", "lowest", "highest", "speed", "acceleration", "effort", "load"):
            self.register_buffer(name, torch.ones(joints))
        constants = {"friction_widths": FRICTION_WIDTHS + REVERSAL_WIDTHS, "ripple_orders": RIPPLE_ORDERS}
        for name, values in constants.items():
            self.register_buffer(name, torch.Tensor(values)[:, None], persistent=False)

    def measure(self, rows: Rows, actuated: Sequence[bool], free: Sequence[bool]) -> None:
        self.bound(rows.q, free)
        self.centre = rows.q.mean(0)
        self.spread = rows.q.std(0).clamp_min(LEAST_SPREAD)
        self.speed = _rms(rows.qd).clamp_min(LEAST_SPEED)
        self.acceleration = _rms(rows.qdd).clamp_min(LEAST_ACCELERATION)
        load, driven = _rms(rows.tau), torch.tensor(actuated, device=rows.q.device)
        # A passive joint has no effort to measure, so it borrows a scale from the weakest motor.
        self.load = torch.where(driven, load, load[driven].min() / 10).clamp_min(1e-4 * load.max())
        self.effort = torch.where(driven, rows.tau.std(0), self.load).clamp_min(1e-2 * self.load)

    def bound(self, q: Tensor, free: Sequence[bool]) -> None:
        unbounded = torch.tensor(free, device=q.device)
        self.lowest = torch.where(unbounded, -LARGEST, q.amin(0))
        self.highest = torch.where(unbounded, LARGEST, q.amax(0))

    def noise(self, squared_error: Tensor) -> Tensor:
        """The noise variance for a mean squared error (..., joints), above zero even for exact data."""
        return squared_error + (LEAST_NOISE * self.effort).square()

    def overreach(self, q: Tensor) -> Tensor:
        """The signed distance outside the logged positions, as a share of their range."""
        return (q - q.clamp(self.lowest, self.highest)) / (self.highest - self.lowest + LEAST_SPREAD)

    def pose(self, q: Tensor, free: Sequence[bool]) -> Tensor:
        """Standardised positions, with a sine and a cosine in place of each free joint's."""
        offsets = q - self.centre
        if not any(free):
            return offsets / self.spread
        columns = []
        for offset, spread, turns in zip(offsets.unbind(-1), self.spread, free, strict=True):
            columns += [2**0.5 * offset.sin(), 2**0.5 * offset.cos()] if turns else [offset / spread]
        return torch.stack(columns).T


def _rms(signal: Tensor) -> Tensor:
    return signal.square().mean(0).sqrt()
