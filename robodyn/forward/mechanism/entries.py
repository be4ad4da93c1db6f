"""Finding what the entries of a state mean, from how they change. It needs no dynamics."""

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from robodyn.forward.mechanism.structure import MOST_JOINTS, Joint, Structure

EXACT = 1e-5  # relative: what rounding to float32 leaves
OFF_CIRCLE = 0.1  # by which a noisy cosine and sine may typically miss the unit circle
LOOSE, TIGHT = 0.6, 0.05  # of a position's change that its velocity may leave unexplained: see `_joints`
SAME_STEP = 0.25  # time steps that differ by less than this share are one
WINDOW = 4  # steps that are added up, so that a position's noise counts for less against its change
WIDE_GAP = 0.5  # rad
MOST_ROWS = 1000


class _Match(NamedTuple):
    """A position whose change is `step` × a velocity, but for the share `misfit`."""

    misfit: float
    step: float
    joint: Joint
    change: np.ndarray  # of the position's entries, (rows,)


def find_entries(
    states: np.ndarray, actions: np.ndarray, next_states: np.ndarray, stated: Structure
) -> Structure | None:
    """`stated` with its joints' entries, its constants and its previous actions; None without joints.

    Arrays are (rows, size), in the order of time.
    """
    found = stated
    if stated.constants is None:
        still = np.abs(next_states - states).max(0) <= 0.01 * EXACT * np.abs(states).max(0)
        found = replace(found, constants=tuple(i for i in _free(found, states) if still[i]))
    if stated.previous_actions is None:
        pairs = product(_free(found, states), range(actions.shape[1]))
        repeats = {i: k for i, k in pairs if np.allclose(next_states[:, i], actions[:, k], EXACT, 0)}
        found = replace(found, previous_actions=tuple(repeats.items()))
    if stated.joints is None:
        first = np.linspace(0, len(states), 10, endpoint=False).astype(int)  # unbroken runs from all over
        rows = np.unique((first[:, None] + np.arange(MOST_ROWS // 10)).clip(max=len(states) - 1))
        joints = _joints(states[rows], next_states[rows], _free(found, states), stated.dt)
        if not joints:
            return None
        both = np.r_[states, next_states]
        found = replace(found, joints=tuple(_with_ranges(joint, both) for joint in joints))
    return found


def wrapped(angle: np.ndarray) -> np.ndarray:
    return (angle + math.pi) % (2 * math.pi) - math.pi


def consecutive(states: np.ndarray, next_states: np.ndarray) -> np.ndarray:
    """Whether each row starts where the one before it ended, (rows,)."""
    return np.r_[False, np.isclose(states[1:], next_states[:-1], EXACT, 0).all(1)]


def _free(structure: Structure, states: np.ndarray) -> list[int]:
    return sorted(set(range(states.shape[1])) - set(structure.explained_entries()))


def _joints(states: np.ndarray, next_states: np.ndarray, free: list[int], dt: float | None) -> list[Joint]:
    """Pairs of a position and a velocity, the clearest first.

    Over a short motion many entries are loosely related. So a loose match must have the common time step.
    """
    runs = np.cumsum(~consecutive(states, next_states))
    windows = np.cumsum((np.diff(runs, prepend=0) > 0) | (np.arange(len(runs)) % WINDOW == 0)) - 1
    summing = np.eye(windows[-1] + 1)[windows].T
    speeds, gains = summing @ (states + next_states) / 2, summing @ (next_states - states)
    positions = list(_positions(states, next_states, free))

    def matches(base: _Match | None) -> Iterator[_Match]:
        """With the angle of the joint `base` taken off, or plain."""
        for (position, change), sign in product(positions, (1, -1) if base else (0,)):
            if base and not position.periodic:
                continue
            own = change - sign * base.change if base else change
            misfits, steps = _regress(summing @ own, speeds[:, free], gains[:, free])
            for velocity, misfit, step in zip(free, misfits, steps, strict=True):
                if misfit < LOOSE and velocity not in position.position_entries:
                    # A cosine and a sine in the wrong order turn backwards.
                    turn = -1 if step < 0 and isinstance(position.position, tuple) else 1
                    entries = position.position_entries[::-1] if turn < 0 else position.position
                    origin = (base.joint.velocity, sign * turn) if base else None
                    joint = replace(position, position=entries, velocity=velocity, measured_from=origin)
                    yield _Match(misfit * (2 if base else 1), step * turn, joint, change * turn)

    chosen: list[_Match] = []
    candidates, used = list(matches(None)), set[int]()
    while candidates:
        match = min(candidates, key=lambda each: each.misfit)
        candidates = [each for each in candidates if each is not match]
        entries, common = {*match.joint.position_entries, match.joint.velocity}, dt or abs(match.step)
        in_step = abs(match.step / common - 1) < SAME_STEP
        if entries & used or not (in_step or match.misfit < TIGHT):
            continue
        used |= entries
        if _moves_by_itself(states, next_states, sorted(entries)):
            continue
        scale = 1.0 if in_step else float(match.step / common)
        chosen.append(match._replace(joint=replace(match.joint, velocity_scale=scale)))
        dt = common
        if match.joint.periodic:
            candidates += matches(match)
    joints = sorted((match.joint for match in chosen), key=lambda joint: joint.velocity)
    # Until now, `measured_from` has named a joint by its velocity.
    numbers = {joint.velocity: number for number, joint in enumerate(joints)}
    origins = [
        joint.measured_from and (numbers[joint.measured_from[0]], joint.measured_from[1]) for joint in joints
    ]
    joints = [replace(joint, measured_from=origin) for joint, origin in zip(joints, origins, strict=True)]
    return joints if len(joints) <= MOST_JOINTS else []


def _positions(
    states: np.ndarray, next_states: np.ndarray, free: list[int]
) -> Iterator[tuple[Joint, np.ndarray]]:
    """Every entry or pair that may be a position, with its change in each row."""
    bounded = [i for i in free if np.abs(states[:, i]).max() < 1 + 3 * OFF_CIRCLE]
    misses = {pair: np.abs(np.hypot(*states[:, pair].T) - 1).mean() for pair in combinations(bounded, 2)}
    paired: set[int] = set()
    for pair in sorted(misses, key=misses.__getitem__):
        # Near an angle of zero, a cosine makes a circle with any small entry, but less exactly.
        best = min(miss for other, miss in misses.items() if set(other) & set(pair))
        if misses[pair] < min(OFF_CIRCLE, 3 * best + EXACT):
            yield (joint := Joint(pair, 0)), _change(joint, states, next_states)
            if misses[pair] < 0.2 * np.abs(np.abs(states[:, pair]) - 1).mean(0).min():
                paired |= set(pair)
    for entry in sorted(set(free) - paired):
        values, change = states[:, entry], next_states[:, entry] - states[:, entry]
        jumps = np.abs(change) > 1.5 * math.pi
        wraps = bool(jumps.any() and np.ptp(values) < 2.05 * math.pi)
        centre = math.pi if wraps and values.min() > -1 else 0.0
        yield Joint(entry, 0, wraps=wraps, centre=centre), wrapped(change) if wraps else change


def _regress(change: np.ndarray, speeds: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column, robustly: the misfit and the step of change = step × (speed + lag × gain)."""
    design, weights = np.stack([speeds.T, gains.T], -1), np.ones_like(speeds.T)
    for _ in range(4):
        weighted = design.swapaxes(1, 2) * weights[:, None]
        step, late = (np.linalg.pinv(weighted @ design) @ weighted @ change[:, None])[..., 0].T
        late = late.clip(-np.abs(step), np.abs(step))
        errors = np.abs(change - step[:, None] * speeds.T - late[:, None] * gains.T)
        typical = np.quantile(errors, 0.7, axis=1) + 1e-300
        weights = 1 / (1 + (errors / (2 * typical[:, None])) ** 2)
    misfit = typical / (np.quantile(np.abs(change), 0.7) + 1e-300)
    return np.where(step != 0, misfit, np.inf), step


def _moves_by_itself(states: np.ndarray, next_states: np.ndarray, entries: list[int]) -> bool:
    """Whether these entries follow exactly from their own past, as a moving goal's do."""
    design, change = np.c_[states[:, entries], np.ones(len(states))], (next_states - states)[:, entries]
    left = change - design @ np.linalg.lstsq(design, change, rcond=None)[0]
    return bool((np.abs(left).max(0) < EXACT * np.abs(states[:, entries]).max(0)).all())


def _angle(joint: Joint, states: np.ndarray) -> np.ndarray:
    cos, *sin = states[:, joint.position_entries].T
    return np.arctan2(sin[0], cos) if sin else cos


def _change(joint: Joint, states: np.ndarray, next_states: np.ndarray) -> np.ndarray:
    change = _angle(joint, next_states) - _angle(joint, states)
    return wrapped(change) if joint.periodic else change


def _with_ranges(joint: Joint, states: np.ndarray) -> Joint:
    """With the size at which its velocity is clipped, and its angle's turn cut where the joint never was."""
    speeds, counts = np.unique(np.abs(np.unique(states, axis=0)[:, joint.velocity]), return_counts=True)
    # A clip shows as an extreme value that recurs. A coarse sensor would repeat its other values too.
    if len(counts) >= 10 and counts[-1] > 1 and counts[-10:-1].max() == 1:
        joint = replace(joint, velocity_clip=float(speeds[-1]))
    if isinstance(joint.position, tuple) and not joint.measured_from:
        angles = np.sort(_angle(joint, states))
        gaps = np.diff(angles, append=angles[0] + 2 * math.pi)
        if gaps.max() > WIDE_GAP:
            joint = replace(joint, centre=float(wrapped(angles[gaps.argmax()] + gaps.max() / 2 + math.pi)))
    return joint
