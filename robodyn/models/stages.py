"""The stages of a fit: kinematics, refits without held-out regions, and calibration."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from robodyn.bayes.arrays import seeded
from robodyn.logs.idle import informative_rows
from robodyn.logs.prepare import Prepared
from robodyn.models.block_training import Recipe, set_kinematics, train_physics, train_residuals
from robodyn.models.blocks import Blocks, Parts
from robodyn.models.calibration import Calibration
from robodyn.models.holdout import held_out_regions
from robodyn.models.kinematics import GAIN, KinematicSearch
from robodyn.models.residual import Residual
from robodyn.models.scales import Rows, Scales, free_joints
from robodyn.models.structure import Structure
from robodyn.models.workers import Workers
from robodyn.rigid.chain import Chain

CALIBRATION_ROWS = 50_000  # the refits see at most this many
HELD_OUT_ROWS = 2000  # scored per region
GENERATION_STEPS = 300  # of the progress bar: a generation takes about as long as this many training steps


class HeldOut(NamedTuple):
    parts: Parts
    tau: Tensor


@dataclass(frozen=True)
class Problem:
    """A log on its device, and the stages of fitting it."""

    structure: Structure
    scales: Scales
    rows: Rows  # with the effort that matches the filtered derivatives
    measured: Tensor  # the unfiltered effort, which the error bars must hold for
    search: KinematicSearch | None

    def find_kinematics(self, generator: torch.Generator, team: Workers) -> Tensor | None:
        if self.search is None:
            return None
        return self.search.search(self.rows, generator, lambda: team.advance(GENERATION_STEPS))

    def train(
        self, table: Tensor | None, recipe: Recipe, generator: torch.Generator, team: Workers
    ) -> tuple[Blocks, dict[str, HeldOut]]:
        """Blocks trained on all rows, and for each region what blocks trained without it say about it."""
        rows = self.rows.at_most(CALIBRATION_ROWS)
        measured = self.rows._replace(tau=self.measured).at_most(CALIBRATION_ROWS)
        regions = held_out_regions(rows, self.scales, self.structure.free)
        seen = [self.rows, *(rows.take(~mask) for mask in regions.values())]
        whole, *refits = everyone = [Blocks(self.structure).to(rows.q.device) for _ in seen]

        def start(blocks: Blocks, own: Rows) -> list[tuple[Residual, Tensor, Tensor]]:
            blocks.scales = deepcopy(self.scales)
            blocks.scales.bound(own.q, self.structure.free)
            if self.search is not None and table is not None:
                refined = table if blocks is whole else self.search.refine(table, own)
                set_kinematics(blocks, self.search.chain(refined), refined[:, GAIN].exp(), own.size)
            return train_physics(blocks, own, recipe.tempered)

        by_kind = zip(*team.map(start, everyone, seen), strict=True)
        generators = map(seeded, torch.randint(2**62, (2,), generator=generator).tolist())
        team.map(
            partial(train_residuals, advance=team.advance), by_kind, (recipe.joint, recipe.robot), generators
        )
        team.map(Blocks.absorb, everyone, seen)
        unseen = (measured.take(mask).at_most(HELD_OUT_ROWS) for mask in regions.values())
        held_out = (
            HeldOut(blocks(*part.state), part.tau) for blocks, part in zip(refits, unseen, strict=True)
        )
        return whole, dict(zip(regions, held_out, strict=True))

    def calibrate(self, held_out: Sequence[HeldOut]) -> Calibration:
        calibration = Calibration(self.structure.joints)
        # Without a chain, nothing is said about a passive joint that could be wrong.
        calibration.fit(
            held_out, range(self.structure.joints) if self.structure.rigid else self.structure.driven
        )
        return calibration


def set_up(prepared: Prepared, known: Chain | None, physics: bool, device: torch.device) -> Problem:
    log, kept = prepared.log, informative_rows(prepared.log)
    *signals, measured = (
        torch.as_tensor(np.asarray(values)[kept], dtype=torch.get_default_dtype(), device=device)
        for values in (log.q, log.qd, log.qdd, prepared.smooth_tau, log.tau)
    )
    rows, prismatic = Rows(*signals), tuple(kind == "prismatic" for kind in log.joint_types)
    structure = Structure(
        prismatic=prismatic,
        actuated=log.actuated,
        free=free_joints(rows.q, prismatic),
        parents=tuple(range(-1, len(prismatic) - 1)) if known is None else known.parents,
        rigid=physics,
    )
    scales = Scales(structure.joints)
    scales.measure(rows, log.actuated, structure.free)
    known = None if known is None else known.to(measured)
    search = KinematicSearch(structure, scales, known, log.joints.effort == "torque") if physics else None
    return Problem(structure, scales, rows, measured, search)
