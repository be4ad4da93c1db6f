"""The other conventions that a log without a description gives reason to try.

Each costs a search for the chain, and a healthy log gives few.

The reasons are names, efforts or inertias that suggest another order, a negative inertia and friction,
efforts that hardly depend on the pose, and a chain that is three times worse than the rough regression.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from robodyn.logs.joints import Joints
from robodyn.models.fit.conventions import Conventions, Trial

NO_GRAVITY = 0.15  # a `Trial.gravity_share` that an arm under its own weight exceeds
HEAVIER = 3.0  # a joint's inertia is seldom this many times that of one which carries it, but for the first
FAINT = 0.05  # of the typical effort: an inertia that explains less cannot be compared
SMALL = 0.1  # of the largest inertia: in a wrist, a later joint may well have more
BODY_PARTS = (
    "base|waist|torso|hip",
    "shoulder|thigh",
    "upper",
    "elbow|knee",
    "fore|lower",
    "wrist|ankle",
    "hand",
)


def suspects(trial: Trial, joints: Joints, misfits: Sequence[int], misordered: bool) -> Iterator[Conventions]:
    """`misfits` are the joints that the chain clearly fails on; `misordered`, whether the given order did."""
    now = trial.conventions
    driven = frozenset(trial.scales.topology.driven)
    flips = [trial.backwards, *([joint] for joint in {*trial.backwards, *misfits})]
    for flip in [*flips, *[driven] * bool(trial.backwards)]:
        yield replace(now, flipped=now.flipped ^ set(flip))
    if misfits or trial.gravity_share < NO_GRAVITY:
        yield replace(now, weightless=frozenset(now.order))
    for joint in misfits:
        yield replace(now, weightless=now.weightless | {joint})
    for order in _orders(trial, joints, thorough=misordered or bool(misfits)):
        yield replace(now, order=tuple(order))


def _orders(trial: Trial, joints: Joints, thorough: bool) -> Iterator[list[int]]:
    order = list(trial.conventions.order)
    scales = trial.scales
    yield _by_name(joints.names, order)
    # Efforts can be compared only between motors of one kind.
    alike = [joint for joint in order if joints.actuated[joint] and joints.types[joint] == "revolute"]
    half = len(alike) // 2
    load = np.log(scales.load.tolist())[alike]
    if thorough or not joints.actuated[order[0]] or load[len(load) - half :].sum() > load[:half].sum():
        yield order[::-1]
    faint = FAINT * scales.effort / scales.acceleration
    least = SMALL * trial.inertia.max()
    sizes = trial.inertia.tolist()
    bounds = (HEAVIER * trial.inertia.maximum(faint)).maximum(least).tolist()
    moved: list[int] = []
    for joint in order:  # each goes before those that are too light to carry it
        lighter = [other for other in moved if {joint, other} <= set(alike) and sizes[joint] > bounds[other]]
        moved.insert(moved.index(lighter[0]) if lighter else len(moved), joint)
    if thorough or moved[2:] != order[2:]:
        yield from (moved, [*moved[1::-1], *moved[2:]])  # an upright arm has little inertia about its base
    for place in range(len(order) - 1) if thorough else ():
        yield [*order[:place], order[place + 1], order[place], *order[place + 2 :]]


def _by_name(names: Sequence[str], order: list[int]) -> list[int]:
    """From base to tip, if all names say where they are: by a part of the body, or by a number."""
    lower = [name.lower() for name in names]
    parts = [next((i for i, part in enumerate(BODY_PARTS) if re.search(part, name)), -1) for name in lower]
    numbers = [[int(number) for number in re.findall(r"\d{1,9}", name)] for name in lower]
    if min(parts) >= 0:
        return sorted(order, key=lambda joint: (parts[joint], "pan" not in lower[joint], numbers[joint]))
    return sorted(order, key=numbers.__getitem__) if all(numbers) else order
