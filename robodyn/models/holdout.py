"""Regions of a log to hold out, so that a refit has to extrapolate as the model later will."""

import torch
from torch import Tensor

from robodyn.models.scales import Rows, Scales

REGIONS = ("poses at one end", "poses at the other", "fastest motion", "hardest acceleration")
OUTER_SHARE = 0.25
TIME_BLOCKS = 24
BLOCK_STRIDE = 8  # each refit also loses every eighth block of time


def held_out_regions(rows: Rows, scales: Scales, free: tuple[bool, ...]) -> dict[str, Tensor]:
    """A mask over the rows for each refit: the outer part along one direction, and some blocks of time."""
    pose = scales.pose(rows.q, free)
    pose = pose - pose.mean(0)
    direction = torch.linalg.eigh((pose.T @ pose).double()).eigenvectors[:, -1].to(pose)
    along = (
        pose @ direction * direction[direction.abs().argmax()].sign()
    )  # an eigenvector's sign is arbitrary
    speed, acceleration = (rows.qd / scales.speed).norm(dim=1), (rows.qdd / scales.acceleration).norm(dim=1)
    block = torch.arange(rows.size, device=speed.device) * TIME_BLOCKS // rows.size
    regions = {}
    for number, (name, score) in enumerate(zip(REGIONS, (along, -along, speed, acceleration), strict=True)):
        held_out = block % BLOCK_STRIDE == 2 * number + 1
        held_out[score.argsort(stable=True)[-round(OUTER_SHARE * rows.size) :]] = True
        regions[name] = held_out
    return regions
