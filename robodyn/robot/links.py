"""What the motors move: a chain of rigid links, or a constant inertia where the geometry is unknown."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from robodyn.rigid.bodies import Bodies
from robodyn.rigid.chain import Chain
from robodyn.rigid.dynamics import regressor, torques
from robodyn.rigid.inertia import PSEUDO_INERTIAS


class Posed(NamedTuple):
    """The links at one q. Their effort is `mass @ qdd + bias(qd)`."""

    mass: Tensor
    bias: Callable[[Tensor], Tensor]


class RigidLinks(nn.Module):
    """Their parameters are `inertial` (..., links, 10), as in `robodyn.rigid.spatial`."""

    pseudo_inertias: Tensor
    constant_tables = ("pseudo_inertias",)

    def __init__(self, chain: Chain) -> None:
        super().__init__()
        self.bodies = Bodies(chain, chain.rotation.new_zeros(len(chain), 10))
        table = chain.rotation.new_tensor(PSEUDO_INERTIAS.round(12)).flatten(1)
        self.register_buffer("pseudo_inertias", table, persistent=False)

    def at(self, inertial: Tensor, q: Tensor) -> Posed:
        placed = self.bodies.in_base_frame(q, (inertial @ self.pseudo_inertias).unflatten(-1, (4, 4)))
        return Posed(self.bodies.mass(*placed), lambda qd: self.bodies.bias(*placed, qd))

    def effort(self, inertial: Tensor, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
        """(rows, joints), for one robot."""
        return torques(self.bodies.chain, inertial, q, qd, qdd)

    def regressor(self, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
        """(rows, joints, parameters): the derivative of the effort by the flattened `inertial`."""
        return regressor(self.bodies.chain, q, qd, qdd).permute(2, 0, 1)

    def followed(self, rates: Tensor) -> Tensor:
        """The same (..., joints), with each mimic joint's taken from its leader."""
        return self.bodies.chain.link_rates(rates)[..., : rates.shape[-1]]

    def tied(self, q: Tensor) -> Tensor:
        """Likewise for positions."""
        return self.bodies.chain.link_positions(q)[..., : q.shape[-1]]


class ConstantInertia(nn.Module):
    """Its parameters `inertial` are the mass matrix (..., joints, joints). It has no weight."""

    def at(self, inertial: Tensor, q: Tensor) -> Posed:
        return Posed(inertial + torch.zeros_like(q)[..., None], torch.zeros_like)

    def effort(self, inertial: Tensor, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
        return qdd @ inertial.T

    def regressor(self, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
        return (torch.diag_embed(torch.ones_like(qdd))[..., None] * qdd[:, None, None]).flatten(2)

    def followed(self, rates: Tensor) -> Tensor:
        return rates

    def tied(self, q: Tensor) -> Tensor:
        return q


Links = RigidLinks | ConstantInertia
