"""The search for a chain's geometry, and for the gain of each joint's effort.

Effort is linear in the inertial and friction parameters, so they are solved for at every step, and
Levenberg-Marquardt moves only the geometry. The cost has many local minima: a population of chains is
improved side by side, and the best are varied two joints at a time.

Each joint has four modified Denavit-Hartenberg numbers, and the first joint's angles set the direction of
gravity. The cost is Σⱼ log σⱼ plus priors, which in the last steps favour right angles and zero lengths. The
reversal and ripple columns are left out, because they let wrong chains fit too well.
"""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor

from robodyn.bayes import shared_regression
from robodyn.bayes.levenberg import Damping, improved
from robodyn.models.rows import Rows
from robodyn.models.scales import Scales
from robodyn.models.terms.coupled_drive import CoupledDrive, CoupledDriveSpec
from robodyn.models.terms.drive import Drive, DriveSpec
from robodyn.models.terms.rigid_body import anchors, chain_columns, inertial_scale
from robodyn.rigid.chain import DOWNWARD, Chain
from robodyn.rigid.dynamics import torques
from robodyn.rigid.spatial import LINK_PARAMETERS

RIGHT_ANGLE = math.pi / 2
EFFECTIVE_ROWS = 80  # what the log weighs against the priors: neighbouring samples are not independent
DAMPING = Damping(first=EFFECTIVE_ROWS, tried=(1.0,), accepted=0.25, rejected=6.0)
DIFFERENCE_STEP = 2e-3  # rad or m
CACHED_ROWS = 20_000  # chains × rows that are differentiated at once
FITTED_ROWS = 1000
GAIN = 4  # a table's columns are twist, angle, length, offset and log gain

STARTS = 32
GENERATIONS = 4
SURVIVORS = 6
CHILDREN = 10
FINALISTS = 3


class _Batch(NamedTuple):
    rows: Rows  # real rows, then anchors
    mask: Tensor  # (joints, 1, rows): which equations count
    drive: Tensor  # the drive columns
    size: int  # real rows


class _Population(NamedTuple):
    table: Tensor  # (chains, joints, 5)
    columns: Tensor
    weights: Tensor
    noise: Tensor  # variance, (chains, joints)
    cost: Tensor


class ChainSearch:
    """Finds tables (joints, 5). With a `known` chain, only the gains are learned."""

    def __init__(
        self, scales: Scales, known: Chain | None, effort_is_torque: bool, gravity: bool = True
    ) -> None:
        self.topology = scales.topology
        self.scales = scales
        self.known = None if known is None else deepcopy(known).to(scales.load)
        self.gravity = DOWNWARD if gravity else (0.0, 0.0, 0.0)
        self.scale = inertial_scale(scales)
        # With columns for lag and ripple, wrong chains would fit too well.
        self.drive = Drive(DriveSpec(lag_speeds=(), ripple_orders=()), self.topology).to(self.scale)
        coupled = CoupledDriveSpec(lag_speeds=())
        self.coupled = []
        if coupled.suits(self.topology):
            self.coupled.append(CoupledDrive(coupled, self.topology).to(self.scale))
        self.shared = len(self.scale) + sum(term.size for term in self.coupled)
        gain = 0.1 if effort_is_torque else 1.0
        widths = [
            [math.inf, math.inf, 0.3, 0.4, gain if driven else 2.0] for driven in self.topology.actuated
        ]
        self.wide = self.scale.new_tensor(widths)
        self.narrow = self.scale.new_tensor([0.02, 0.02, 0.01, 0.01, 0.02])
        self.learned = slice(0 if known is None else GAIN, None)

    def chain(self, table: Tensor) -> Chain:
        if self.known is not None:
            return self.known
        return Chain.from_dh(
            table[..., :GAIN],
            self.topology.prismatic,
            parents=self.topology.parents,
            gravity=self.gravity,
            mimics=self.topology.mimics,
            weightless=self.topology.weightless,
        )

    def gain(self, table: Tensor) -> Tensor:
        return self.scales.sign * table[..., GAIN].exp()

    def search(self, rows: Rows, generator: torch.Generator, advance: Callable[[], object]) -> Tensor:
        """The best table found. `advance` is called GENERATIONS + 1 times unless the chain is known."""
        if self.known is not None:
            return self.refine(self.scale.new_zeros(self.topology.joints, 5), rows, steps=20)

        def sample(size: int) -> Rows:
            return rows.take(torch.randperm(rows.size, generator=generator)[:size].to(rows.q.device))

        tables = self._improve(self._random(STARTS, generator), sample(48), steps=8, tidy=False)
        advance()
        for _ in range(GENERATIONS):
            tables = torch.cat([tables[:SURVIVORS], self._children(tables[:4], generator)])
            tables = self._improve(tables, sample(96), steps=7, tidy=False)
            advance()
        tables = self._improve(tables[:FINALISTS], rows.at_most(400), steps=6, tidy=False)
        return self._improve(tables, rows.at_most(400), steps=10, tidy=True)[0]

    def refine(self, table: Tensor, rows: Rows, steps: int = 6) -> Tensor:
        """The nearest good table for these rows."""
        return self._improve(table[None], rows.at_most(600), steps, tidy=True)[0]

    def fitted(self, table: Tensor, rows: Rows) -> Callable[[Rows], Tensor]:
        """The effort (rows, joints) of this table's chain and simple drives, with weights from these rows."""
        weights = self._settled(table[None], self._batch(rows.at_most(FITTED_ROWS)), True).weights[0]
        weights = shared_regression.per_joint(weights.to(self.scale), self.shared, self.topology.joints)
        inertial = weights[0, : len(self.scale)]
        others = weights[:, None, len(self.scale) :]
        chain = self.chain(table)
        links = (inertial * self.scale).view(-1, LINK_PARAMETERS)

        def effort(at: Rows) -> Tensor:
            drives = (others @ self._drive_columns(at))[:, 0].T
            return torques(chain, links, at.q, at.qd, at.qdd) * self.gain(table) + drives

        return effort

    def _drive_columns(self, rows: Rows) -> Tensor:
        """Those of the coupled motors come first, because their weights are shared too."""
        return torch.cat([term.columns(rows, self.scales) for term in (*self.coupled, self.drive)], 1)

    def _random(self, count: int, generator: torch.Generator) -> Tensor:
        """Most arms have each axis at a right angle to the one before, and the first one vertical."""
        shape = count, self.topology.joints
        twist = torch.multinomial(torch.tensor([1.0, 6, 1]), math.prod(shape), True, generator=generator)
        twist = twist.view(shape)
        first = self.topology.parents.index(-1)
        twist[:, first] = torch.multinomial(torch.tensor([2.0, 1, 1]), count, True, generator=generator)
        table = torch.randn(*shape, 5, generator=generator) * torch.tensor([0.1, 0.1, 0.15, 0.15, 0])
        table[..., 0] += RIGHT_ANGLE * twist
        table[..., 1] += RIGHT_ANGLE * torch.randint(4, shape, generator=generator)
        return table.to(self.scale)

    def _children(self, parents: Tensor, generator: torch.Generator) -> Tensor:
        """Copies of the parents with two neighbouring joints drawn anew."""
        chosen = torch.randint(len(parents), (CHILDREN,), generator=generator)
        depth = torch.randint(self.topology.joints, (CHILDREN, 1), generator=generator)
        distance = torch.tensor(self.topology.depths) - depth
        redrawn = ((distance == 0) | (distance == 1))[..., None].to(parents.device)
        return torch.where(redrawn, self._random(CHILDREN, generator), parents[chosen])

    def _improve(self, tables: Tensor, rows: Rows, steps: int, tidy: bool) -> Tensor:
        """Levenberg-Marquardt on each table. Returns them with the best first."""
        batch = self._batch(rows)

        def trials(at: _Population, dampings: Tensor) -> _Population:
            return self._evaluate(self._step(at, batch, dampings[0], tidy), batch, at.noise, tidy)

        return improved(self._settled(tables, batch, tidy), trials, DAMPING, steps).table

    def _settled(self, tables: Tensor, batch: _Batch, tidy: bool) -> _Population:
        guess = (0.3 * self.scales.effort).square().expand(len(tables), -1).double()
        return self._evaluate(tables, batch, self._evaluate(tables, batch, guess, tidy).noise, tidy)

    def _batch(self, real: Rows) -> _Batch:
        made_up, used = anchors(self.scales, real.size)
        rows = Rows(*map(torch.cat, zip(real.signals, made_up.signals, strict=True)))
        mask = torch.cat([torch.ones_like(real.q.T), used], 1)[:, None]
        return _Batch(rows, mask, self._drive_columns(rows), real.size)

    def _moments(self, batch: _Batch, *shared: Tensor) -> Tensor:
        own = torch.cat([batch.drive, batch.rows.effort.T[:, None]], 1).expand(len(shared[0]), -1, -1, -1)
        return shared_regression.moments_of(torch.cat([*shared, own], 2) * batch.mask)

    def _evaluate(self, table: Tensor, batch: _Batch, noise: Tensor, tidy: bool) -> _Population:
        joints = self.topology.joints
        shared = self.shared
        columns = chain_columns(self.chain(table), self.gain(table), self.scale, batch.rows)
        moments = self._moments(batch, columns)
        precision = moments.new_ones(shared + joints * self.drive.size)
        row_precision = EFFECTIVE_ROWS / batch.size / noise
        weights = shared_regression.solve(moments, shared, row_precision, precision).weights
        error = shared_regression.squared_error(moments, shared_regression.per_joint(weights, shared, joints))
        noise = error / batch.size + self.scales.least_noise
        cost = (EFFECTIVE_ROWS * noise.log().sum(1) + weights.square().sum(1)) / 2
        return _Population(table, columns, weights, noise, cost + self._prior(table, tidy)[0].sum((1, 2)))

    def _step(self, current: _Population, batch: _Batch, damping: Tensor, tidy: bool) -> Tensor:
        """Gauss-Newton: the effort's derivatives by the table are more columns of the same regression."""
        table = current.table
        shared = self.shared
        slopes = self._slopes(current, batch)
        _, deviation, curvature = (a[..., self.learned].flatten(1).double() for a in self._prior(table, tidy))
        stiffness = curvature + damping[:, None]
        solution = shared_regression.solve(
            self._moments(batch, slopes, current.columns),
            slopes.shape[2] + shared,
            EFFECTIVE_ROWS / batch.size / current.noise,
            torch.cat([stiffness, torch.ones_like(current.weights)], 1),
            torch.cat([-deviation * curvature / stiffness, torch.zeros_like(current.weights)], 1),
        )
        moved = table.clone()
        step = solution.weights[:, : slopes.shape[2]].unflatten(1, (self.topology.joints, -1))
        moved[..., self.learned] += step.clamp(-1, 1)
        return moved

    def _slopes(self, current: _Population, batch: _Batch) -> Tensor:
        """∂ effort / ∂ learned entries of the table, (chains, joints, entries, rows)."""
        joints = self.topology.joints
        weights = current.weights[:, : len(self.scale)].to(self.scale)
        effort = weights[:, None, None] @ current.columns
        slopes = torch.eye(joints, device=effort.device)[:, :, None, None] * effort[:, :, None]
        if self.known is None:
            nudges = torch.eye(joints * GAIN + 1, device=effort.device)[:, 1:].view(-1, joints, GAIN)
            tables = current.table[:, None, :, :GAIN] + DIFFERENCE_STEP * nudges
            inertial = (weights * self.scale).view(-1, 1, joints, LINK_PARAMETERS)
            chunk = max(1, CACHED_ROWS // (len(nudges) * batch.rows.size)) if effort.is_cpu else len(tables)
            parts = zip(tables.split(chunk), inertial.split(chunk), strict=True)
            nudged = torch.cat([torques(self.chain(t), links, *batch.rows[:3]).mT for t, links in parts])
            change = (nudged[:, 1:] - nudged[:, :1]).transpose(1, 2).unflatten(2, (joints, GAIN))
            gain = self.gain(current.table)[..., None, None, None]
            slopes = torch.cat([change * gain / DIFFERENCE_STEP, slopes], 3)
        return slopes.flatten(2, 3)

    def _prior(self, table: Tensor, tidy: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Per entry: the negative log prior, and the deviation and curvature of a quadratic above it.

        Designers like right angles and zero lengths. A `tidy` prior adds a Cauchy peak at those, which
        settles what the log leaves open and gives way where it does not. It would trap a young search.
        """
        deviation = table.clone()
        deviation[..., :2] -= RIGHT_ANGLE * (table[..., :2] / RIGHT_ANGLE).round()
        cost = (deviation / self.wide).square() / 2
        curvature = self.wide.pow(-2).expand_as(table)
        if tidy:
            cost = cost + (deviation / self.narrow).square().log1p()
            curvature = curvature + 2 / (self.narrow.square() + deviation.square())
        return cost, deviation, curvature
