"""Regions of a log to hold out, so that a refit has to extrapolate as the model later will."""

from typing import NamedTuple

import torch
from torch import Tensor

REGIONS = ("poses at one end", "poses at the other", "fastest motion", "hardest acceleration")
OUTER_SHARE = 0.25
TIME_BLOCKS = 24
BLOCK_STRIDE = 8  # each refit also loses every eighth block of time


class Region(NamedTuple):
    """Masks over the rows."""

    held_out: Tensor  # the outer part along one direction, and some blocks of time
    familiar: Tensor  # those blocks' rows that are not in the outer part


def outer_regions(pose: Tensor, qd: Tensor, qdd: Tensor) -> dict[str, Region]:
    """What each refit goes without, from dimensionless signals (rows, ...) in the order of time."""
    rows = len(pose)
    pose = pose - pose.mean(0)
    direction = torch.linalg.eigh((pose.T @ pose).double()).eigenvectors[:, -1].to(pose)
    along = pose @ direction * direction[direction.abs().argmax()].sign()  # the vector's sign is arbitrary
    speed, acceleration = qd.norm(dim=1), qdd.norm(dim=1)
    block = torch.arange(rows, device=speed.device) * TIME_BLOCKS // rows
    regions = {}
    for number, (name, score) in enumerate(zip(REGIONS, (along, -along, speed, acceleration), strict=True)):
        skipped = block % BLOCK_STRIDE == 2 * number + 1
        outer = torch.zeros_like(block, dtype=torch.bool)
        outer[score.argsort(stable=True)[-round(OUTER_SHARE * rows) :]] = True
        regions[name] = Region(skipped | outer, skipped & ~outer)
    return regions
