"""Entries that follow from the positions, such as a fingertip's coordinates.

A point on a tree of joints is a short sum of waves: the cosine or sine of a signed sum of angles, perhaps
times a sliding joint's position. Only an entry's change is modelled, so it may be measured from an unseen
goal.
"""

import math
from itertools import combinations, product

import numpy as np
import torch
from torch import Tensor, nn

MOST_WAVES, MOST_CANDIDATES = 24, 3000  # for one entry, and to choose from
UNEXPLAINED = 0.3  # the share of its change's spread that an entry may keep, and count as a function
CLOSE = 0.1  # likewise, for an entry that might be a joint of its own
EXACT = 1e-4


class Waves(nn.Module):
    """Σ amplitude × cos(frequency · q + phase) × (factor · [q, 1]), for each of some entries."""

    frequency: Tensor  # (joints, waves)
    phase: Tensor  # (waves,)
    factor: Tensor  # (joints + 1, waves)
    amplitude: Tensor  # (waves, entries)

    def __init__(self, joints: int, waves: int, entries: int) -> None:
        super().__init__()
        shapes = {"frequency": (joints, waves), "phase": (waves,), "factor": (joints + 1, waves)}
        for name, shape in (shapes | {"amplitude": (waves, entries)}).items():
            self.register_buffer(name, torch.zeros(shape))

    def forward(self, q: Tensor) -> Tensor:
        """(rows, entries), each up to a constant, at positions (rows, joints)."""
        return self.each(q) @ self.amplitude

    def each(self, q: Tensor) -> Tensor:
        return (q @ self.frequency + self.phase).cos() * (q @ self.factor[:-1] + self.factor[-1])


def find_functions(
    q: Tensor, next_q: Tensor, changes: Tensor, prismatic: tuple[bool, ...], stated: bool
) -> tuple[list[int], Waves]:
    """Which columns of `changes` (rows, entries) follow from the positions (all, if `stated`), and how."""
    candidates = _candidates(prismatic).double()
    design = (candidates.each(next_q) - candidates.each(q)).numpy()
    amplitudes, found = np.zeros((design.shape[1], changes.shape[1])), []
    for entry, change in enumerate(changes.T.numpy()):
        amplitudes[:, entry], left = _fitted(design, change)
        if stated or left < UNEXPLAINED:
            found.append(entry)
    used = np.argsort(~amplitudes[:, found].any(1), kind="stable")
    # Spare waves keep the sizes, and so the compiled code, the same from one fit to the next.
    used = used[: 8 * math.ceil(amplitudes[:, found].any(1).sum() / 8)]
    waves = Waves(q.shape[1], len(used), len(found))
    for name in ("frequency", "phase", "factor"):
        getattr(waves, name).copy_(getattr(candidates, name)[..., used])
    waves.amplitude.copy_(torch.from_numpy(amplitudes[used][:, found]))
    return found, waves


def follows_from(q: np.ndarray, next_q: np.ndarray, change: np.ndarray) -> bool:
    """Whether an entry's change (rows,) follows closely from positions (rows, joints) of unknown types."""
    candidates = _candidates((False,) * q.shape[1]).double()
    design = (candidates.each(torch.from_numpy(next_q)) - candidates.each(torch.from_numpy(q))).numpy()
    return _fitted(design, change)[1] < CLOSE


def _fitted(design: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, float]:
    """The amplitudes of the few waves that explain a change, and the share of it that they leave."""
    chosen = _select(design, change)
    amplitudes = np.zeros(design.shape[1])
    amplitudes[chosen] = np.linalg.lstsq(design[:, chosen], change, rcond=None)[0]
    left = np.linalg.norm(change - design @ amplitudes) / math.sqrt(1 - len(chosen) / len(change))
    return amplitudes, float(left / np.linalg.norm(change)) if change.any() else math.inf


def _candidates(prismatic: tuple[bool, ...]) -> Waves:
    """The plain positions, and the waves of as many angles at once as MOST_CANDIDATES allows."""
    joints = len(prismatic)
    turning = [joint for joint in range(joints) if not prismatic[joint]]
    factors = [joints, *(joint for joint in range(joints) if prismatic[joint])]
    waves = [([0] * joints, 0.0, joint) for joint in range(joints)]
    for count in range(1, len(turning) + 1):
        if len(waves) + math.comb(len(turning), count) * 2**count * len(factors) > MOST_CANDIDATES:
            break
        for angles, signs in product(combinations(turning, count), product((1, -1), repeat=count - 1)):
            terms = dict(zip(angles, (1, *signs), strict=True))
            frequency = [terms.get(joint, 0) for joint in range(joints)]
            waves += [(frequency, phase, factor) for phase in (0.0, -math.pi / 2) for factor in factors]
    frequencies, phases, columns = map(torch.tensor, zip(*waves, strict=True))
    candidates = Waves(joints, len(waves), 0)
    candidates.frequency, candidates.phase = frequencies.T.float(), phases
    candidates.factor = torch.eye(joints + 1)[:, columns]
    return candidates


def _select(design: np.ndarray, change: np.ndarray) -> list[int]:
    """Columns that explain `change`, by an information criterion.

    Over a short motion the waves are much alike, so early choices are often wrong. Hence it adds more columns
    than are needed, and then takes the least useful ones away again.
    """
    rows, floor = len(change), EXACT**2 * (change @ change) + 1e-300
    chosen: list[int] = []
    rest, left, sizes = design.copy(), change.copy(), (design**2).sum(0)
    while len(chosen) < min(MOST_WAVES, rows // 2) and left @ left > floor:
        norms = (rest**2).sum(0)
        gains = np.where(norms > 1e-12 * sizes, (left @ rest) ** 2 / (norms + 1e-300), 0)
        if not gains.any():
            break
        chosen.append(int(gains.argmax()))
        direction = rest[:, chosen[-1]] / math.sqrt(norms[chosen[-1]])
        rest, left = rest - np.outer(direction, direction @ rest), left - direction * (direction @ left)
    price = math.log(rows) + 2 * math.log(len(sizes))
    best = rows * math.log(change @ change + floor), list[int]()
    while chosen:
        inverse = np.linalg.pinv(design[:, chosen])
        amplitudes = inverse @ change
        left = change - design[:, chosen] @ amplitudes
        best = min(best, (rows * math.log(left @ left + floor) + price * len(chosen), list(chosen)))
        del chosen[int((amplitudes**2 / (inverse**2).sum(1)).argmin())]
    return best[1]
