"""Finding which joint carries which, which ones slide, and a geometry, by the evidence for each.

There are too many trees to try them all, and each has many local minima. So the search keeps the best linkage
of every tree that it has met, and spends its effort on the best trees and on their neighbours.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, combinations, pairwise, product
from typing import NamedTuple

import torch
from torch import Tensor

from robodyn.bayes.levenberg import taken
from robodyn.bayes.linalg import log_determinant
from robodyn.forward.mechanism.least_squares import Fit
from robodyn.forward.mechanism.linkage import VISCOUS, Topology
from robodyn.forward.mechanism.prior import LOG_GRAVITY, Prior, unknowns_of
from robodyn.forward.mechanism.structure import Joint, is_tree

STARTS = 5
DRIVE_STEPS = 1
FIRST_STEPS = 6
LATER_STEPS = 8
TRIALS = {1: 4, 2: 14, 3: 36, 4: 16}  # by the number of joints
FEWEST_TRIALS = 6  # with more joints, each is slow
EXPLAINED = 0.025  # of an acceleration: with no more than this left, the search is over
HOPELESS = 25.0  # nats behind the best tree


class Found(NamedTuple):
    topology: Topology
    unknowns: Tensor  # see `prior`
    score: float = math.inf  # the negative log evidence, by Laplace's approximation
    unexplained: float = math.inf  # the largest share of a joint's acceleration


def search(
    fit: Fit, joints: tuple[Joint, ...], delay: float, generator: torch.Generator, *earlier: Found
) -> list[Found]:
    """The best linkage of each tree that was tried, the best first. It keeps to what `joints` state."""
    # While the drives do nothing, the links could only learn to do nothing too.
    drives_only = replace(fit, free=fit.free & fit.prior.marking(slice(VISCOUS, None)))
    best = {each.topology: polished(fit, each.topology, each.unknowns[None], LATER_STEPS) for each in earlier}
    visits = Counter[Topology]()
    trials = TRIALS.get(len(joints), FEWEST_TRIALS) if fit.prior.described is None else 2
    for trial in range(trials):
        ranked = sorted(best.values(), key=lambda found: found.score)
        topology = _next_tree(ranked, visits, joints, again=trial % 4 == 3)
        if topology is None:
            break
        starts = _starts(fit.prior, (best.get(topology) or ranked[0]) if ranked else None, delay, generator)
        young = drives_only.improve(topology, starts, DRIVE_STEPS)
        young = fit.improve(topology, young.unknowns, FIRST_STEPS)
        found = polished(fit, topology, young.unknowns[:1], LATER_STEPS)
        best[topology] = min(best.get(topology, found), found, key=lambda each: each.score)
        visits[topology] += 1
    return sorted(best.values(), key=lambda found: found.score)


def _next_tree(
    ranked: list[Found], visits: Counter[Topology], joints: tuple[Joint, ...], again: bool
) -> Topology | None:
    """A new one or, with `again`, a good one that has had few tries. None once the motion is explained."""
    tried = {found.topology for found in ranked}
    if ranked and ranked[0].unexplained < EXPLAINED:
        # A long lever passes for a slide, so the other types still get a try.
        best = ranked[0].topology
        others = (each for each in _neighbours(best, joints) if each.parents == best.parents)
        return next((each for each in others if each not in tried), None)
    # A slide is easier to fit than a hinge, and would hold the search in the wrong trees.
    promising = sorted(
        ranked,
        key=lambda found: (
            math.log1p((found.score - ranked[0].score) / HOPELESS) + sum(found.topology.prismatic) / 2
        ),
    )
    if not again:
        near = (each for found in promising for each in _neighbours(found.topology, joints))
        for each in chain(_guesses(joints), near):
            if each not in tried:
                return each
    due = [math.log1p(rank) + visits[found.topology] for rank, found in enumerate(promising)]
    return promising[due.index(min(due))].topology


def polished(fit: Fit, topology: Topology, starts: Tensor, steps: int) -> Found:
    """The best of these unknowns (starts, size) after some steps."""
    best = taken(fit.improve(topology, starts, steps), slice(1))
    curvature, _ = fit.normal_equations(topology, best)
    prior_volume = fit.prior.precision(best.unknowns).log().sum(1)
    volume = log_determinant(torch.linalg.cholesky_ex(curvature).L) - prior_volume
    score = (best.cost + volume / 2).nan_to_num(math.inf)
    return Found(topology, best.unknowns[0], float(score), float((best.noise / fit.typical).max()))


def _guesses(joints: tuple[Joint, ...]) -> Iterator[Topology]:
    """Series in the order of the velocities or the positions, both ways, on a cart or not."""
    numbers = list(range(len(joints)))
    by_position = sorted(numbers, key=lambda number: min(joints[number].position_entries))
    is_small = len(joints) <= 3
    orders = [numbers, by_position] + [numbers[::-1], by_position[::-1]] * is_small
    for order, cart in product(orders, (False, True) if is_small else (False,)):
        parents = [-1 if joint.parent is None else joint.parent for joint in joints]
        for carrier, number in pairwise(order):
            series = [*parents[:number], carrier, *parents[number + 1 :]]
            if joints[number].parent is None and is_tree(series):
                parents = series
        slides = (
            joint.type == "prismatic"
            or (cart and number == order[0] and joint.type is None and not joint.periodic)
            for number, joint in enumerate(joints)
        )
        yield Topology(tuple(parents), tuple(slides))


def _neighbours(topology: Topology, joints: tuple[Joint, ...]) -> Iterator[Topology]:
    """Trees in which two joints have changed places, or one has another type or another parent."""
    parents, slides = topology
    numbers = range(len(joints))

    def swapped(a: int, b: int) -> Topology:
        other = {a: b, b: a}
        moved = (parents[other.get(joint, joint)] for joint in numbers)
        return Topology(tuple(other.get(parent, parent) for parent in moved), slides)

    swaps = [swapped(a, b) for a, b in combinations(numbers, 2)]
    flips = [Topology(parents, (*slides[:j], not slides[j], *slides[j + 1 :])) for j in numbers]
    moves = [
        Topology((*parents[:j], parent, *parents[j + 1 :]), slides)
        for parent, j in product([*numbers, -1], numbers)
    ]
    for each in (*flips, *swaps, *moves):
        stated = (
            joint.parent in (None, parent)
            and joint.type in (None, "prismatic" if slide else "revolute")
            and not (slide and joint.periodic)
            for joint, parent, slide in zip(joints, *each, strict=True)
        )
        if all(stated) and is_tree(each.parents):
            yield each


def _starts(prior: Prior, like: Found | None, delay: float, generator: torch.Generator) -> Tensor:
    """Random unknowns. Half of them keep gravity, and the rows of `like` for some of the joints."""
    starts = unknowns_of(prior.random_tables(STARTS, generator), delay)
    if like is not None:
        heirs = starts[: STARTS // 2]
        kept = torch.rand(len(heirs), prior.joints, 1, generator=generator) > min(0.6, 1.5 / prior.joints)
        prior.table(heirs).copy_(prior.table(like.unknowns).where(kept, prior.table(heirs)))
        heirs[:, LOG_GRAVITY] = like.unknowns[LOG_GRAVITY]
    return starts
