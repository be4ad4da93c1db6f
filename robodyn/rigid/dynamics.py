"""Newton-Euler dynamics of a chain, batched and differentiable.

States are (rows, joints) in rad or m, and efforts are in N m or N. A link's ten inertial parameters are
its mass, its first moment (x, y, z) and its inertia (xx, yy, zz, xy, xz, yz) about its joint's origin, in
its joint's frame. Inside this module vectors are (..., 3, rows): with the rows last, every operation runs
over contiguous memory.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from robodyn.rigid.chain import Chain

MOMENT_ORDERS = (0, 1, 1, 1, 2, 2, 2, 2, 2, 2)  # the power of length in each inertial parameter
LINK_PARAMETERS = len(MOMENT_ORDERS)


class _Link(NamedTuple):
    """Where a link is on its parent, and how it moves, in its own frame."""

    rotation: Tensor  # (..., 3, 3), the fixed part
    turn: tuple[Tensor, Tensor] | None  # cosine and sine of a revolute joint's angle
    origin: Tensor  # in the parent's frame
    spin: Tensor  # angular velocity
    spin_rate: Tensor  # angular acceleration
    acceleration: Tensor  # of the origin, less gravity


def torques(chain: Chain, inertial: Tensor, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
    """Joint efforts (..., rows, joints) for the inertial parameters (..., joints, 10)."""
    links = _links(chain, q, qd, qdd)
    wrenches = {joint: _wrench(link, inertial[..., joint, :]) for joint, link in links.items()}
    for joint in reversed(chain.order):
        if (parent := chain.parents[joint]) >= 0:
            force, moment = (_to_parent(links[joint], vector) for vector in wrenches[joint])
            moment = moment + _cross(links[joint].origin, force)
            wrenches[parent] = wrenches[parent][0] + force, wrenches[parent][1] + moment
    efforts = [wrenches[j][0 if slides else 1][..., 2, :] for j, slides in enumerate(chain.prismatic)]
    return torch.stack(efforts, -2).mT


def regressor(chain: Chain, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
    """Y (..., joints, 10 × joints, rows), such that joint j's effort is `inertial.flatten() @ Y[j]`."""
    links = _links(chain, q, qd, qdd)
    batch, rows = chain.rotation.shape[:-3], len(q)
    matrix = q.new_zeros(*batch, len(chain), len(chain), LINK_PARAMETERS, rows)
    # For each link, the motion that a unit rate of each joint before it gives it: (path, ..., 3, rows).
    none, z_axis = q.new_zeros(1, *batch, 3, rows), _z_axis(q).expand(1, *batch, 3, rows)
    unit_motions = {-1: (none[:0], none[:0])}
    for joint in chain.order:
        link = links[joint]
        angular, linear = unit_motions[chain.parents[joint]]
        linear = linear + _cross(angular, link.origin)
        own_angular, own_linear = (none, z_axis) if chain.prismatic[joint] else (z_axis, none)
        angular = torch.cat([_to_link(link.rotation, link.turn, angular), own_angular])
        linear = torch.cat([_to_link(link.rotation, link.turn, linear), own_linear])
        unit_motions[joint] = angular, linear
        for before, power in zip(chain.path(joint), _power(link, angular, linear), strict=True):
            matrix[..., before, joint, :, :] = power
    return matrix.flatten(-3, -2)


def _links(chain: Chain, q: Tensor, qd: Tensor, qdd: Tensor) -> dict[int, _Link]:
    """The outward pass. Gravity enters as an upward acceleration of the base."""
    q, qd, qdd = (signal.T.contiguous() for signal in (q, qd, qdd))
    z_axis, still = _z_axis(q), q.new_zeros(3, q.shape[1])
    links: dict[int, _Link] = {}
    for joint in chain.order:
        parent = chain.parents[joint]
        spin, spin_rate, acceleration = (
            links[parent][3:] if parent >= 0 else (still, still, still - chain.gravity[:, None])
        )
        rotation, origin = chain.rotation[..., joint, :, :], chain.translation[..., joint, :, None]
        turn = None
        if chain.prismatic[joint]:
            origin = origin + rotation[..., 2:] * q[joint]
        else:
            turn = q[joint].cos(), q[joint].sin()
        acceleration = acceleration + _cross(spin_rate, origin) + _cross(spin, _cross(spin, origin))
        spin, spin_rate, acceleration = (_to_link(rotation, turn, v) for v in (spin, spin_rate, acceleration))
        rate = z_axis * qd[joint]
        if chain.prismatic[joint]:
            acceleration = acceleration + 2 * _cross(spin, rate) + z_axis * qdd[joint]
        else:
            spin, spin_rate = spin + rate, spin_rate + _cross(spin, rate) + z_axis * qdd[joint]
        links[joint] = _Link(rotation, turn, origin, spin, spin_rate, acceleration)
    return links


def _wrench(link: _Link, parameters: Tensor) -> tuple[Tensor, Tensor]:
    """The force on a link and the moment about its origin."""
    mass, first_moment = parameters[..., :1, None], parameters[..., 1:4, None]
    xx, yy, zz, xy, xz, yz = parameters[..., 4:].unbind(-1)
    inertia = torch.stack([xx, xy, xz, xy, yy, yz, xz, yz, zz], -1).unflatten(-1, (3, 3))
    swing = _cross(link.spin_rate, first_moment) + _cross(link.spin, _cross(link.spin, first_moment))
    euler = inertia @ link.spin_rate + _cross(link.spin, inertia @ link.spin)
    return mass * link.acceleration + swing, euler + _cross(first_moment, link.acceleration)


def _power(link: _Link, angular: Tensor, linear: Tensor) -> Tensor:
    """The power of a link's wrench along the given motions, per inertial parameter: (..., 10, rows)."""
    mass = (linear * link.acceleration).sum(-2, keepdim=True)
    first_moment = (
        _cross(linear, link.spin_rate)
        + _cross(link.spin, _cross(link.spin, linear))
        + _cross(link.acceleration, angular)
    )
    inertia = _bilinear(angular, link.spin_rate) + _bilinear(_cross(angular, link.spin), link.spin)
    return torch.cat([mass, first_moment, inertia], -2)


def _bilinear(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ I b per entry of a symmetric I."""
    (ax, ay, az), (bx, by, bz) = a.unbind(-2), b.unbind(-2)
    return torch.stack(
        [ax * bx, ay * by, az * bz, ax * by + ay * bx, ax * bz + az * bx, ay * bz + az * by], -2
    )


def _cross(a: Tensor, b: Tensor) -> Tensor:
    # Several times faster on the CPU than torch.linalg.cross, which is not vectorised.
    (ax, ay, az), (bx, by, bz) = a.unbind(-2), b.unbind(-2)
    return torch.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], -2)


def _to_link(rotation: Tensor, turn: tuple[Tensor, Tensor] | None, vector: Tensor) -> Tensor:
    vector = rotation.mT @ vector
    return vector if turn is None else _about_z(vector, turn[0], -turn[1])


def _to_parent(link: _Link, vector: Tensor) -> Tensor:
    return link.rotation @ (vector if link.turn is None else _about_z(vector, *link.turn))


def _about_z(vector: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    x, y, z = vector.unbind(-2)
    return torch.stack([cos * x - sin * y, sin * x + cos * y, z], -2)


def _z_axis(like: Tensor) -> Tensor:
    return torch.eye(3, dtype=like.dtype, device=like.device)[:, 2:]
