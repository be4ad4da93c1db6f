"""Newton-Euler dynamics of a chain, batched and differentiable.

States are (rows, joints) in rad or m, and efforts are in N m or N; `spatial` has the other conventions.
Accelerations may also have the last leading axes of a batch of chains. Inside this module the rows
come last, so that every operation runs over contiguous memory.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from robodyn.rigid.chain import Chain
from robodyn.rigid.spatial import LINK_PARAMETERS, MASSIVE, SLIDE, TURN


class _Joint(NamedTuple):
    """Takes a motion u from the parent's frame to the link's: kept · (X u) + swept · (J X u)."""

    straight: Tensor  # X, (..., 6, 6)
    turned: Tensor  # J X
    kept: Tensor  # (6, rows): the cosine where the joint's turn changes an entry, and 1 elsewhere
    swept: Tensor  # (rows,): the sine, or how far the joint slid

    def motion_to_link(self, motion: Tensor) -> Tensor:
        return torch.addcmul((self.straight @ motion) * self.kept, self.turned @ motion, self.swept)

    def wrench_to_parent(self, wrench: Tensor) -> Tensor:
        return self.straight.mT @ (wrench * self.kept) + self.turned.mT @ (wrench * self.swept)


def torques(chain: Chain, inertial: Tensor, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
    """Joint efforts (..., rows, joints) for the inertial parameters (..., joints, 10)."""
    efforts = _newton_euler(chain, inertial, q, qd, qdd)
    if not chain.weightless:
        return efforts
    return efforts - chain.relieved * _newton_euler(chain, inertial, q, 0 * qd, 0 * qdd)


def _newton_euler(chain: Chain, inertial: Tensor, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
    joints = _joints(chain, q)
    tables = (inertial @ chain.wrenches.flatten(1)).unflatten(-1, (6, -1)).unbind(-3)
    wrenches = {link: tables[link] @ terms for link, terms in _outward(chain, joints, qd, qdd)}
    for link in reversed(chain.order):
        if (parent := chain.parents[link]) >= 0:
            wrenches[parent] = wrenches[parent] + joints[link].wrench_to_parent(wrenches[link])
    efforts = [wrenches[j][..., SLIDE if slides else TURN, :] for j, slides in enumerate(chain.prismatic)]
    return chain.joint_efforts(torch.stack(efforts, -2).mT)


def regressor(chain: Chain, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
    """Y (..., joints, 10 × links, rows), such that joint j's effort is `inertial.flatten() @ Y[j]`."""
    matrix = q.new_zeros(*chain.rotation.shape[:-3], chain.joints, len(chain), LINK_PARAMETERS, q.shape[0])
    tables = [(chain.wrenches.transpose(0, 1), MASSIVE)] * len(chain)
    for (joint, link), columns in regressor_blocks(chain, tables, q, qd, qdd).items():
        matrix[..., joint, link, :, :] = columns
    return matrix.flatten(-3, -2)


def regressor_blocks(
    chain: Chain, tables: list[tuple[Tensor, int]], q: Tensor, qd: Tensor, qdd: Tensor
) -> dict[tuple[int, int], Tensor]:
    """The regressor without its zeros: columns (..., p, rows) for each joint and each link that it carries.

    Args:
        tables: for each link, the wrenches (6, p, 24) of its p parameters, and how many of those, from the
            first on, give a force as well as a moment.
    """
    blocks = _blocks(chain, tables, q, qd, qdd)
    if chain.weightless:
        weights = _blocks(chain, tables, q, 0 * qd, 0 * qdd)
        blocks |= {key: blocks[key] - weights[key] for key in blocks if key[0] in chain.weightless}
    return blocks


def _blocks(
    chain: Chain, tables: list[tuple[Tensor, int]], q: Tensor, qd: Tensor, qdd: Tensor
) -> dict[tuple[int, int], Tensor]:
    joints, blocks = _joints(chain, q), {}
    axes = chain.axes[:, None, :, None].expand(-1, -1, -1, q.shape[0])
    axes = axes.reshape(len(chain), 1, *[1] * (chain.rotation.ndim - 3), 6, q.shape[0])
    # The motion that a unit rate of each joint on the way from the base gives a link: (path, ..., 6, rows).
    unit_motions: dict[int, Tensor] = {}
    for link, terms in _outward(chain, joints, qd, qdd):
        (table, massive), parent = tables[link], chain.parents[link]
        wrench = (table.flatten(0, 1) @ terms).unflatten(-2, table.shape[:2])
        blocks[link, link] = wrench[..., SLIDE if chain.prismatic[link] else TURN, :, :].clone()
        own = axes[link].expand(1, *terms.shape[:-2], -1, -1)
        if parent < 0:
            unit_motions[link] = own
            continue
        carried = joints[link].motion_to_link(unit_motions[parent])
        angular, linear = carried[..., :3, None, :], carried[..., 3:, None, :]
        power = _dot(angular, wrench[..., :3, :, :])
        power[..., :massive, :].add_(_dot(linear, wrench[..., 3:, :massive, :]))
        for joint, columns in zip(chain.path(parent), power.unbind(), strict=True):
            blocks[joint, link] = columns
        if link in chain.parents:
            unit_motions[link] = torch.cat([carried, own])
        if chain.parents.count(parent) == 1:
            del unit_motions[parent]  # fresh memory costs more than the arithmetic
    if not chain.mimics:
        return blocks
    summed: dict[tuple[int, int], Tensor] = {}
    for (moving, link), block in blocks.items():
        joint, multiplier = chain.driver(moving)
        summed[joint, link] = summed.get((joint, link), 0) + multiplier * block
    return summed


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """Over the third axis from the end, without the large product that `sum` would need."""
    (ax, ay, az), (bx, by, bz) = a.unbind(-3), b.unbind(-3)
    return torch.addcmul(torch.addcmul(ax * bx, ay, by), az, bz)


def _joints(chain: Chain, q: Tensor) -> list[_Joint]:
    q = chain.link_positions(q).T.contiguous()
    straight, turning = chain.placements(), chain.turning[..., None]
    kept = torch.addcmul(1 - turning, turning, q.cos()[:, None])
    swept = torch.addcmul(q * chain.axes[:, SLIDE, None], q.sin(), chain.axes[:, TURN, None])
    each = straight.unbind(-3), (chain.generators @ straight).unbind(-3), kept.unbind(), swept.unbind()
    return [_Joint(*parts) for parts in zip(*each, strict=True)]


def _outward(chain: Chain, joints: list[_Joint], qd: Tensor, qdd: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Each link, after its parent, with the terms (..., 24, rows) that its wrench is linear in."""
    qd, qdd = chain.link_rates(qd), chain.link_rates(qdd)
    speeds, generators = qd.T.contiguous().unbind(), chain.generators.unbind()
    batch = [1] * (chain.rotation.ndim - 3)
    rates = torch.stack([qd.expand_as(qdd), qdd]).mT.contiguous()
    rates = rates.view(2, *batch[qdd.ndim - 2 :], *qdd.shape[:-2], len(chain), 1, qd.shape[0])
    driven = (chain.axes[:, :, None] * rates).unbind(-3)
    # Each link's velocity and acceleration. Gravity enters as an upward acceleration of the base.
    upward = torch.nn.functional.pad(-chain.gravity, (9, 0)).unflatten(-1, (2, 6)).movedim(-2, 0)
    motions = {-1: upward.reshape(2, *(chain.gravity.shape[:-1] or batch), 6, 1)}
    for link in chain.order:
        carried = joints[link].motion_to_link(motions[chain.parents[link]]) + driven[link]
        velocity, acceleration = carried.unbind()
        acceleration = torch.addcmul(acceleration, generators[link] @ velocity, speeds[link])
        motions[link] = torch.stack([velocity, acceleration])
        products = (velocity[..., :3, None, :] * velocity.unsqueeze(-3)).flatten(-3, -2)
        yield link, torch.cat([acceleration, products], -2)
