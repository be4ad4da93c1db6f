"""Seven parameters per link that give the same efforts as its ten.

Some of a link's inertia looks the same wherever its joint stands, so it can be counted to the parent. Behind
a revolute joint, that is mass on the axis and inertia that is symmetric about it. Behind a prismatic joint,
it is all rotational inertia.
"""

import torch
from torch import Tensor

from robodyn.rigid.chain import Chain
from robodyn.rigid.spatial import INERTIAS, LINK_PARAMETERS, MASSIVE

BASE_PARAMETERS = 7
_XX, _YY = 4, 5
_KEPT = {False: [1, 2, 4, 6, 7, 8, 9], True: [0, 1, 2, 3, 4, 5, 6]}  # by whether the joint slides


def base_wrenches(chain: Chain) -> Tensor:
    """The wrenches of these parameters, (joints, 6, 7, 24)."""
    return torch.stack([chain.wrenches[_KEPT[slides]].transpose(0, 1) for slides in chain.prismatic])


def base_massive(chain: Chain) -> list[int]:
    """How many of each link's seven parameters give a force."""
    return [sum(parameter < MASSIVE for parameter in _KEPT[slides]) for slides in chain.prismatic]


def regrouping(chain: Chain) -> Tensor:
    """The float64 matrix (joints, 7, 10 × joints) from all links' ten parameters to each link's seven."""
    placements = chain.placements().double()
    inertias = placements.new_tensor(INERTIAS)
    identity = torch.eye(LINK_PARAMETERS * len(chain)).to(placements)
    totals, base = list(identity.split(LINK_PARAMETERS)), {}
    for joint in reversed(chain.order):
        kept, passed = _KEPT[chain.prismatic[joint]], totals[joint].clone()
        passed[kept] = 0
        if not chain.prismatic[joint]:
            passed[_XX] = passed[_YY]
        base[joint] = (totals[joint] - passed)[kept]
        if (parent := chain.parents[joint]) >= 0:
            moved = placements[joint].T @ inertias @ placements[joint]
            transfer = inertias.flatten(1) @ moved.flatten(1).T / inertias.square().sum((1, 2))[:, None]
            totals[parent] = totals[parent] + transfer @ passed
    return torch.stack([base[joint] for joint in range(len(chain))])
