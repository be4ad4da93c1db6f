"""Finding what the entries of a state mean, from how they change. It needs no dynamics."""

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from robodyn.forward.mechanism.functions import follows_from
from robodyn.forward.mechanism.structure import Joint, Structure
from robodyn.rigid.angles import wrapped

EXACT = 1e-5  # relative: what rounding to float32 leaves
OFF_CIRCLE = 0.1  # by which a noisy cosine and sine may typically miss the unit circle
LOOSE, TIGHT = 0.6, 0.05  # of a position's change that its velocity may leave unexplained: see `_joints`
SAME_STEP = 0.25  # time steps that differ by less than this share are one
WINDOW = 4  # steps that are added up, so that a position's noise counts for less against its change
WIDE_GAP = 0.5  # rad
MOST_ROWS = 1000
FEW_JOINTS = 3  # with more, a point on the robot is hard to tell from a joint
CLEAR_MOMENTUM = 8.0  # nats: see `_momentum`
SOME_MOMENTUM = 1.0
ROUGH = 0.25  # the misfit that a velocity may have, beyond what its position's noise accounts for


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
        if len(joints) <= max(FEW_JOINTS, actions.shape[1] - 1):
            free = _free(replace(found, joints=tuple(joints)), states)
            joints += _lone_positions(states[rows], actions[rows], next_states[rows], free, joints)
        if not joints:
            return None
        both = np.r_[states, next_states]
        found = replace(found, joints=tuple(_with_ranges(joint, both) for joint in joints))
    return found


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
    # Neither entry of a clear cosine and sine is a velocity.
    free = [entry for entry in free if any(position.position == entry for position, _ in positions)]

    def matches(base: _Match | None) -> Iterator[_Match]:
        """With the angle of the joint `base` taken off, or plain."""
        for (position, change), sign in product(positions, (1, -1) if base else (0,)):
            if base and not position.periodic:
                continue
            own = change - sign * base.change if base else change
            misfits, steps = _regress(summing @ own, speeds[:, free], gains[:, free])
            loosest = min(LOOSE, ROUGH + _noise_share(own, summing))
            for velocity, misfit, step in zip(free, misfits, steps, strict=True):
                if misfit < loosest and velocity not in position.position_entries:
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
        entries = set(match.joint.entries)
        common = dt or abs(match.step)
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
    joints = sorted((match.joint for match in chosen), key=lambda joint: joint.entries[-1])
    # Until now, `measured_from` has named a joint by its velocity.
    numbers = {joint.velocity: number for number, joint in enumerate(joints)}
    origins = [
        joint.measured_from and (numbers[joint.measured_from[0]], joint.measured_from[1]) for joint in joints
    ]
    return [replace(joint, measured_from=origin) for joint, origin in zip(joints, origins, strict=True)]


def _lone_positions(
    states: np.ndarray, actions: np.ndarray, next_states: np.ndarray, free: list[int], joints: list[Joint]
) -> list[Joint]:
    """Joints beside `joints` that have no velocity: they have momentum, and follow from no other joint."""
    follows = consecutive(states, next_states)
    found: list[tuple[Joint, float]] = []
    for position, change in _positions(states, next_states, free):
        known = [*joints, *(joint for joint, _ in found)]
        if any(set(position.position_entries) & set(joint.entries) for joint in known):
            continue
        if isinstance(position.position, tuple):
            radius = np.hypot(*states[:, position.position].T)
            if np.abs(radius - 1).mean() > 0.3 * np.abs(change).mean():
                continue
        elif known:
            q = np.column_stack([_angle(joint, states) for joint in known])
            dq = np.column_stack([_change(joint, states, next_states) for joint in known])
            if follows_from(q, q + dq, change):
                continue
        if (momentum := _momentum(change, np.c_[states, actions], follows)) > SOME_MOMENTUM:
            found.append((replace(position, velocity=None), momentum))
    # Beside measured joints, each must prove itself. Without any, one that does speaks for the others.
    clear = [joint for joint, momentum in found if momentum > CLEAR_MOMENTUM]
    lone = clear if joints or not clear else [joint for joint, _ in found]
    return sorted(lone, key=lambda joint: min(joint.position_entries))


def _momentum(change: np.ndarray, inputs: np.ndarray, follows: np.ndarray) -> float:
    """In nats, how much better an entry's change is explained if it goes on as in the two rows before."""
    rows = np.flatnonzero(follows & np.roll(follows, 1))
    plain = np.c_[inputs[rows], np.ones(len(rows))]
    if (spare := len(rows) - plain.shape[1] - 2) < 2:
        return 0.0
    squares = []
    for design in (plain, np.c_[plain, change[rows - 1], change[rows - 2]]):
        weights = np.linalg.lstsq(design, change[rows], rcond=None)[0]
        squares.append(np.mean((change[rows] - design @ weights) ** 2) + EXACT * np.mean(change**2) + 1e-300)
    return spare / 2 * math.log(squares[0] / squares[1]) * (weights[-2:].sum() > 0)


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
        typical = np.quantile(errors, 0.7, axis=1) + 1e-100
        weights = 1 / (1 + (errors / (2 * typical[:, None])) ** 2)
    misfit = typical / (np.quantile(np.abs(change), 0.7) + 1e-300)
    return np.where(step != 0, misfit, np.inf), step


def _noise_share(change: np.ndarray, summing: np.ndarray) -> float:
    """At most this share of a position's change over a window is its sensor's noise."""
    third = np.quantile(np.abs(np.diff(change, 2)), 0.7)
    return float(third / 10**0.5 / (np.quantile(np.abs(summing @ change), 0.7) + 1e-300))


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
    if joint.velocity is not None:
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
