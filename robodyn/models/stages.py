"""The stages of a fit: kinematics, refits without held-out regions, and calibration."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from robodyn.bayes.arrays import seeded
from robodyn.models.baseline import novelty_threshold
from robodyn.models.block_training import Recipe, set_kinematics, train_physics, train_residuals
from robodyn.models.blocks import Blocks, Parts
from robodyn.models.calibration import Calibration
from robodyn.models.fleet import Fleet
from robodyn.models.holdout import held_out_regions
from robodyn.models.kinematics import GAIN, KinematicSearch
from robodyn.models.residual import Residual
from robodyn.models.scales import Rows, Scales, free_joints
from robodyn.models.structure import Structure
from robodyn.models.survey import Survey
from robodyn.models.workers import Workers
from robodyn.rigid.chain import Chain

HELD_OUT_ROWS = 2000  # scored per region
GENERATION_STEPS = 300  # of the progress bar: a generation takes about as long as this many training steps
ROWS_PER_STEP = 200  # and so many rows take about as long to absorb as one step


class HeldOut(NamedTuple):
    parts: Parts
    tau: Tensor


class Trained(NamedTuple):
    blocks: Blocks  # on the whole sample
    held_out: dict[str, HeldOut]  # for each region, what blocks trained without it say about it
    novelty_threshold: float


@dataclass(frozen=True)
class Problem:
    """A sample of a log on its device, and the stages of fitting it."""

    structure: Structure
    scales: Scales
    rows: Rows  # with the effort that matches the filtered derivatives
    measured: Tensor  # the unfiltered effort, which the error bars must hold for
    search: KinematicSearch | None
    fleet: Fleet
    total_rows: int  # that the sample stands for

    def find_kinematics(self, generator: torch.Generator, team: Workers) -> Tensor | None:
        if self.search is None:
            return None
        # Rounding differs between processors, and may lead the search to another chain.
        return self.fleet.first(
            self.search.search(self.rows, generator, lambda: team.advance(GENERATION_STEPS))
        )

    def train(
        self, table: Tensor | None, recipe: Recipe, generator: torch.Generator, team: Workers
    ) -> Trained:
        rows, measured = self.rows, self.rows._replace(tau=self.measured)
        regions = held_out_regions(rows, self.scales, self.structure.free)
        seen = [rows, *(rows.take(~region.held_out) for region in regions.values())]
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
            partial(train_residuals, advance=team.advance, fleet=self.fleet),
            by_kind,
            (recipe.joint, recipe.robot),
            generators,
        )
        team.map(Blocks.absorb, everyone, seen)
        held_out, familiar = {}, []
        for blocks, (name, region) in zip(refits, regions.items(), strict=True):
            unseen = measured.take(region.held_out).at_most(HELD_OUT_ROWS)
            held_out[name] = HeldOut(blocks(*unseen.state), unseen.tau)
            familiar.append(blocks.strangeness(*rows.take(region.familiar).state))
        return Trained(whole, held_out, novelty_threshold(torch.cat(familiar)))

    def absorb_all(self, blocks: Blocks, pieces: Iterable[np.ndarray], team: Workers) -> None:
        """Put all rows in place of their sample. Each process gives its own, as `survey.all_rows` does."""
        for values in blocks.state_dict().values():
            values.copy_(self.fleet.first(values))
        moments, growth = torch.zeros_like(blocks.moments), self.total_rows / self.rows.size
        for piece in pieces:
            halves = (Rows(*_signals(half, self.measured.device)[:4]) for half in np.array_split(piece, 2))
            moments += torch.stack(team.map(blocks.moments_of, halves)).sum(0).cpu()
            team.advance(len(piece) // ROWS_PER_STEP)
        anchors = self.fleet.first(blocks.anchor_moments())
        # The calibration was learned with posteriors as wide as the sample's, so they must stay that wide.
        blocks.physics.row_weight /= growth
        blocks.condition(self.fleet.total(moments) + growth * anchors, self.total_rows)

    def calibrate(self, held_out: Sequence[HeldOut]) -> Calibration:
        calibration = Calibration(self.structure.joints)
        # Without a chain, nothing is said about a passive joint that could be wrong.
        calibration.fit(
            held_out, range(self.structure.joints) if self.structure.rigid else self.structure.driven
        )
        return calibration


def set_up(survey: Survey, known: Chain | None, physics: bool, device: torch.device, fleet: Fleet) -> Problem:
    joints, (*signals, measured) = survey.joints, _signals(survey.sample, device)
    rows, prismatic = Rows(*signals), tuple(kind == "prismatic" for kind in joints.types)
    structure = Structure(
        prismatic=prismatic,
        actuated=joints.actuated,
        free=free_joints(rows.q, prismatic),
        parents=tuple(range(-1, len(prismatic) - 1)) if known is None else known.parents,
        rigid=physics,
    )
    scales = Scales(structure.joints)
    scales.measure(rows, joints.actuated, structure.free)
    known = None if known is None else known.to(measured)
    search = KinematicSearch(structure, scales, known, joints.effort == "torque") if physics else None
    return Problem(structure, scales, rows, measured, search, fleet, survey.rows)


def _signals(rows: np.ndarray, device: torch.device) -> list[Tensor]:
    return [
        torch.tensor(signal, dtype=torch.get_default_dtype(), device=device) for signal in rows.swapaxes(0, 1)
    ]
