"""What is expected of a linkage before any transition is seen.

A fit moves *unknowns* (..., size): a flattened table, the delay in steps, and the logarithm of a factor on
gravity. That factor stands in for the time step where no velocity shows it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from robodyn.forward.mechanism import linkage
from robodyn.forward.mechanism.linkage import ANGLES, GAINS, LENGTH, RIGHT_ANGLE, Topology, chain_of
from robodyn.rigid.chain import Chain
from robodyn.rigid.inertia import MassProperties, pseudo_inertia
from robodyn.rigid.urdf import DescribedRobot

DELAY = -2
LOG_GRAVITY = -1
DELAY_STD = 1.5  # steps
LOG_GRAVITY_STD = 1.5
DRIVE_DOF = 10.0  # of the drives' Student-t. A servo's stiffness is far beyond any passive spring's.
LEAST_RADIUS = 0.005  # m, to which a described point mass is thickened


class Belief(NamedTuple):
    """About some columns of a table.

    Attributes:
        scatter: the standard deviation of a search's random starts.
        described: the standard deviation around a description's value, if that has one.
    """

    columns: int | slice
    std: float
    middle: float = 0.0
    scatter: float = 0.0
    described: float | None = None


BELIEFS = (
    Belief(ANGLES, std=0.7),  # around the nearest right angle, which designers like
    Belief(linkage.ORIGIN, std=1.5, scatter=0.7),
    Belief(linkage.LOG_MASS, std=2.0, scatter=0.5, described=0.4),
    Belief(linkage.CENTRE, std=1.0, scatter=0.5, described=0.15),
    Belief(linkage.STRETCH, std=0.5, middle=0.2, scatter=0.05, described=0.15),
    Belief(linkage.SHEAR, std=0.5, scatter=0.05, described=0.15),
    Belief(linkage.LOG_ROTOR, std=3.0, middle=-2.0),
    Belief(linkage.VISCOUS, std=0.5),
    Belief(linkage.DRY, std=0.2),
    Belief(linkage.SPRING, std=0.3),
    Belief(linkage.OFFSET, std=0.3),
    Belief(slice(GAINS, None), std=3.0),
)


def unknowns_of(table: Tensor, delay: Tensor | float = 0.0, log_gravity: Tensor | float = 0.0) -> Tensor:
    unknowns = torch.nn.functional.pad(table.flatten(-2), (0, 2))
    unknowns[..., DELAY] = delay
    unknowns[..., LOG_GRAVITY] = log_gravity
    return unknowns


@dataclass(frozen=True)
class Prior:
    """A description settles the geometry, and says roughly what the links weigh."""

    joints: int
    actions: int
    described: DescribedRobot | None = None

    def table(self, unknowns: Tensor) -> Tensor:
        """A view."""
        return unknowns[..., :DELAY].unflatten(-1, (self.joints, -1))

    def marking(self, columns: int | slice, delay: bool = False) -> Tensor:
        """(size,), true for these columns of every joint."""
        table = torch.zeros(self.joints, GAINS + self.actions, dtype=torch.bool)
        table[:, columns] = True
        return unknowns_of(table, delay)

    def chain(self, unknowns: Tensor, topology: Topology) -> Chain:
        if self.described is None:
            chain = chain_of(self.table(unknowns), topology)
        else:
            own = self.described.chain
            batch = unknowns.shape[:-1]
            rotation, translation = (
                each.expand(*batch, *each.shape) for each in (own.rotation, own.translation)
            )
            chain = Chain(rotation, translation, own.prismatic, own.parents, own.gravity.tolist())
        chain.gravity = chain.gravity * unknowns[..., LOG_GRAVITY, None].exp()
        return chain

    def distance(self, unknowns: Tensor) -> Tensor:
        """From the prior's middle."""
        distance = unknowns - self._middle
        angles = self.table(distance)[..., ANGLES]
        angles -= RIGHT_ANGLE * (angles / RIGHT_ANGLE).round()
        return distance

    def cost(self, unknowns: Tensor) -> Tensor:
        """(...), the negative log density up to a constant."""
        squares = (self.distance(unknowns) / self._std).square()
        heavy = DRIVE_DOF * (squares / DRIVE_DOF).log1p()
        return torch.where(self._drives, heavy, squares).sum(-1) / 2

    def precision(self, unknowns: Tensor) -> Tensor:
        """Of the Gaussian that has the prior's slope there."""
        return 1 / (self._std.square() + self._drives * self.distance(unknowns).square() / DRIVE_DOF)

    def random_tables(self, count: int, generator: torch.Generator) -> Tensor:
        """Starts for a search: axes that are parallel or at right angles, and drives that do nothing yet."""
        table = self.table(self._middle).repeat(count, 1, 1)
        for belief in BELIEFS:
            columns = table[..., belief.columns]
            scatter = belief.scatter if self.described is None else (belief.described or 0.0) / 3
            columns += scatter * torch.randn(columns.shape, generator=generator)
        twists = torch.multinomial(torch.tensor([2.0, 2, 1]), count * self.joints, True, generator=generator)
        table[..., linkage.TWIST] = RIGHT_ANGLE * twists.view(count, -1)
        quarter_turns = torch.randint(4, (count, self.joints), generator=generator)
        table[..., linkage.AZIMUTH] = RIGHT_ANGLE * quarter_turns
        return table

    @cached_property
    def _middle(self) -> Tensor:
        table = self._filled([belief.middle for belief in BELIEFS])
        for row, inertial in zip(table, self._inertials, strict=False):
            if inertial[0] > 0:
                body = MassProperties.of(pseudo_inertia(inertial)).possible(LEAST_RADIUS)
                root = np.linalg.cholesky((np.trace(body.inertia) / 2 * np.eye(3) - body.inertia) / body.mass)
                row[linkage.LOG_MASS] = np.log(body.mass)
                row[linkage.CENTRE] = torch.from_numpy(body.center / LENGTH)
                row[linkage.SHAPE] = torch.from_numpy(root[linkage.SHAPE_ENTRIES] / LENGTH)
        return unknowns_of(table)

    @cached_property
    def _std(self) -> Tensor:
        table = self._filled([belief.std for belief in BELIEFS])
        narrow = self._filled([belief.described or belief.std for belief in BELIEFS])
        weighed = [joint for joint, inertial in enumerate(self._inertials) if inertial[0] > 0]
        table[weighed] = narrow[weighed]
        return unknowns_of(table, DELAY_STD, LOG_GRAVITY_STD)

    @cached_property
    def _drives(self) -> Tensor:
        return self.marking(slice(linkage.VISCOUS, None))

    @property
    def _inertials(self) -> list[np.ndarray]:
        return [] if self.described is None else list(self.described.inertial.numpy())

    def _filled(self, values: list[float]) -> Tensor:
        """A table with a value for each of the BELIEFS."""
        table = torch.zeros(self.joints, GAINS + self.actions, dtype=torch.float64)
        for belief, value in zip(BELIEFS, values, strict=True):
            table[:, belief.columns] = value
        return table
