"""A tree of rigid links with drives, as a table of free numbers that is physically sound whatever they are.

A table is (..., joints, columns). Its first columns place the joint; the others give the weights that the
efforts are linear in. Transitions do not show the unit of effort, so the masses have an arbitrary factor, and
a drive's terms are counted in units of its link's own inertia.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from robodyn.bayes.linalg import identity
from robodyn.rigid.chain import Chain
from robodyn.rigid.dynamics import regressor, torques
from robodyn.rigid.spatial import LINK_PARAMETERS

# The joint's axis is its parent's, turned by the twist about x and then by the azimuth about z.
AZIMUTH, TWIST, ORIGIN, GEOMETRY = 0, 1, slice(2, 5), 5
LOG_MASS, CENTRE, SHAPE = 5, slice(6, 9), slice(9, 15)  # the shape is a Cholesky factor of the mass's spread
LOG_ROTOR, VISCOUS, DRY, SPRING, OFFSET, GAINS = 15, 16, 17, 18, 19, 20  # and a gain for each action
FRICTION = slice(VISCOUS, DRY + 1)  # never negative
LENGTH = 0.3  # m, the unit of the table's lengths
RIGHT_ANGLE = math.pi / 2
NUDGE = 1e-6  # for finite differences of a table, which is float64


class Topology(NamedTuple):
    parents: tuple[int, ...]
    prismatic: tuple[bool, ...]


class Motion(NamedTuple):
    """Instants of a motion: (rows, joints), and the actions (rows, actions) in force."""

    q: Tensor
    qd: Tensor
    qdd: Tensor
    action: Tensor


class Linkage(NamedTuple):
    """Leading axes make a batch with one topology.

    Attributes:
        weights: (..., joints, 10 + drive columns): the link's inertial parameters, then the drive's weights.
        slip: (joints,), the speed over which dry friction changes sign.
    """

    chain: Chain
    weights: Tensor
    slip: Tensor

    def imbalance(self, motion: Motion) -> Tensor:
        """The effort (..., rows, joints) that the motion needs beyond what its actions give."""
        drive = (drive_columns(motion, self.slip) * self.weights[..., None, :, LINK_PARAMETERS:]).sum(-1)
        return self.rigid_efforts(motion) + drive

    def rigid_efforts(self, motion: Motion) -> Tensor:
        return torques(self.chain, self.weights[..., :LINK_PARAMETERS], *motion[:3])

    def mass_and_imbalance(self, motion: Motion) -> tuple[Tensor, Tensor]:
        """The mass matrix (..., rows, joints, joints) as well, from one pass over more rows."""
        joints = len(self.chain)
        nudges = torch.eye(joints + 1).to(motion.q)[:, 1:]
        q, qd, action = (
            each.repeat_interleave(joints + 1, 0) for each in (motion.q, motion.qd, motion.action)
        )
        efforts = self.imbalance(Motion(q, qd, (motion.qdd[:, None] + nudges).flatten(0, 1), action))
        efforts = efforts.unflatten(-2, (-1, joints + 1))
        return efforts[..., 1:, :] - efforts[..., :1, :], efforts[..., 0, :]


def effort_columns(chain: Chain, slip: Tensor, motion: Motion) -> Tensor:
    """The imbalance's derivative by a linkage's weights, (..., rows, joints, joints, weights of a joint)."""
    rigid = regressor(chain, *motion[:3]).movedim(-1, -3).unflatten(-1, (-1, LINK_PARAMETERS))
    own = drive_columns(motion, slip).mT.diag_embed().movedim(-3, -1)
    return torch.cat([rigid, own.expand(*rigid.shape[:-1], -1)], -1)


def drive_columns(motion: Motion, slip: Tensor) -> Tensor:
    """(..., rows, joints, columns), in the order of a table's columns from the rotor on."""
    q, qd, qdd, action = motion
    own = torch.stack([each.expand_as(qdd) for each in (qdd, qd, (qd / slip).tanh(), q, 0 * q + 1)], -1)
    return torch.cat([own, -action[..., None, :].expand(*qdd.shape, -1)], -1)


def chain_of(table: Tensor, topology: Topology) -> Chain:
    azimuth, twist = table[..., AZIMUTH], table[..., TWIST]
    ca, sa, ct, st = azimuth.cos(), azimuth.sin(), twist.cos(), twist.sin()
    entries = [ca, -sa * ct, sa * st, sa, ca * ct, -ca * st, torch.zeros_like(ca), st, ct]
    rotation = torch.stack(entries, -1).unflatten(-1, (3, 3))
    return Chain(rotation, LENGTH * table[..., ORIGIN], topology.prismatic, topology.parents)


def weights_of(table: Tensor, topology: Topology, units: Tensor) -> Tensor:
    """A linkage's weights. `units` (joints, columns after the rotor) turn the table's into accelerations."""
    mass, centre = table[..., LOG_MASS, None].exp(), LENGTH * table[..., CENTRE]
    root = table.new_zeros(*table.shape[:-1], 3, 3)
    root[..., [0, 1, 2, 1, 2, 2], [0, 1, 2, 0, 0, 1]] = LENGTH * table[..., SHAPE]
    spread = root @ root.mT + centre[..., None] * centre[..., None, :]
    squares = spread.diagonal(dim1=-2, dim2=-1)
    inertia = torch.cat([squares.sum(-1, keepdim=True) - squares, -spread[..., [0, 0, 1], [1, 2, 2]]], -1)
    slides = torch.tensor(topology.prismatic)[:, None]
    own = mass * torch.where(slides, 1.0, inertia[..., 2:3] + 1e-4 * LENGTH**2)
    rotor = own * table[..., LOG_ROTOR, None].exp()
    return torch.cat(
        [mass, mass * centre, mass * inertia, rotor, (own + rotor) * units * table[..., VISCOUS:]], -1
    )


def weight_tangents(table: Tensor, topology: Topology, units: Tensor) -> Tensor:
    """The derivatives (columns, ..., joints, weights) by each joint's own columns after the geometry."""
    nudges = NUDGE * identity(table.shape[-1], table)[GEOMETRY:].view(
        -1, *[1] * (table.ndim - 1), table.shape[-1]
    )
    return (weights_of(table + nudges, topology, units) - weights_of(table, topology, units)) / NUDGE


def prior(table: Tensor) -> tuple[Tensor, Tensor]:
    """Each entry's distance from the middle of its Gaussian prior, and that prior's standard deviation."""
    middle, std = torch.zeros_like(table), torch.ones_like(table)
    middle[..., :2] = RIGHT_ANGLE * (table[..., :2] / RIGHT_ANGLE).round()  # designers like right angles
    middle[..., SHAPE.start : SHAPE.start + 3], middle[..., LOG_ROTOR] = 0.2, -2.0
    std[..., :2], std[..., ORIGIN], std[..., CENTRE], std[..., SHAPE] = 0.7, 1.5, 1.0, 0.5
    std[..., LOG_MASS], std[..., LOG_ROTOR], std[..., GAINS:] = 2.0, 3.0, 3.0
    std[..., VISCOUS], std[..., DRY], std[..., SPRING], std[..., OFFSET] = 0.5, 0.2, 0.3, 0.3
    return table - middle, std


def random_tables(count: int, joints: int, actions: int, generator: torch.Generator) -> Tensor:
    """Starts for a search: axes that are parallel or at right angles, and drives that do nothing yet."""
    table = torch.zeros(count, joints, GAINS + actions, dtype=torch.float64)
    table -= prior(table)[0]
    draws = torch.randn(count, joints, SHAPE.stop, generator=generator)
    table[..., : SHAPE.stop] += draws * torch.tensor([0.0] * 2 + [0.7] * 3 + [0.5] + [0.5] * 3 + [0.05] * 6)
    twists = torch.multinomial(torch.tensor([2.0, 2, 1]), count * joints, True, generator=generator)
    table[..., TWIST] = RIGHT_ANGLE * twists.view(count, joints)
    table[..., AZIMUTH] = RIGHT_ANGLE * torch.randint(4, (count, joints), generator=generator)
    return table
