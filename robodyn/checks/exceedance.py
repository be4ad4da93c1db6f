"""The probability that an effort exceeds its limit, in one row and anywhere along a trajectory.

An error, on the scale of a standard normal, is split into a lasting part, drawn once per window of time, and
noise with the fitted log's correlation from row to row. Given the lasting part, the noise either is beyond
the limit when a window starts, or crosses it later.

Crossings are counted per second, so the risk does not depend on how finely a plan is sampled. Joints count as
independent.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from robodyn.bayes.prediction import Prediction
from robodyn.logs.log import episode_slices
from robodyn.models.baseline import Baseline, Standardiser

WINDOW = 2.0  # s
MOST_LASTING = 0.95  # a larger share would need more draws
NEGLIGIBLE = 1e-5  # the least likely rows, up to this probability in all, are simply added up
BATCH_ROWS = 8192
_DRAWS = np.linspace(-6, 6, 49)
_DRAW_WEIGHTS = special.softmax(-(_DRAWS**2) / 2)
_LEVELS = np.linspace(-6, 9, 601)


class Margins(NamedTuple):
    levels: np.ndarray  # (2, rows, joints), from `distance_to_limits`
    lasting: np.ndarray  # (rows, joints): the share of the error's variance that lasts


def distance_to_limits(
    standardiser: Standardiser, mean: np.ndarray, std: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """(2, ..., joints): how far the upper and the lower limit (joints, 2) are, in standard normals."""
    return standardiser.normal(np.stack([limits[:, 1] - mean, mean - limits[:, 0]]) / std)


def row_risk(levels: np.ndarray) -> np.ndarray:
    return special.ndtr(-levels).sum(0)


def margins(
    standardiser: Standardiser, prediction: Prediction, qd: np.ndarray, limits: np.ndarray
) -> Margins:
    levels = distance_to_limits(standardiser, prediction.mean, prediction.std, limits)
    return Margins(levels, standardiser.lasting_share(prediction.std, prediction.epistemic_std, qd))


def trajectory_risk(margins: Margins, stretch: np.ndarray, period: float, baseline: Baseline) -> np.ndarray:
    """Per joint, for rows `period` seconds apart within each run of equal numbers in `stretch`."""
    opens = np.zeros(len(stretch), bool)
    for run in episode_slices(stretch):
        length = run.stop - run.start
        count = min(max(round(length * period / WINDOW), 1), length)
        opens[run.start + length * np.arange(count) // count] = True
    window = np.cumsum(opens) - 1
    steps = period / baseline.period
    survival = np.ones(margins.lasting.shape[1])
    for rows in episode_slices(np.flatnonzero(opens)[window] // BATCH_ROWS):  # whole windows
        lasting = np.minimum(margins.lasting[rows], MOST_LASTING)
        share = (rows.stop - rows.start) / len(window)
        for joint in np.flatnonzero(survival > NEGLIGIBLE):
            correlation = baseline.correlation[joint][1] if baseline.correlation else 0.0
            own = margins.levels[:, rows, joint], lasting[:, joint], window[rows] - window[rows.start]
            survival[joint] *= _survival(*own, steps, correlation, share * NEGLIGIBLE)
    return np.clip(1 - survival, row_risk(margins.levels).max(0), 1)


def any_of(risks: np.ndarray) -> float:
    """Joints are taken as independent, which for symmetric limits errs on the high side."""
    return float(1 - np.prod(1 - risks))


def _survival(
    levels: np.ndarray,
    lasting: np.ndarray,
    window: np.ndarray,
    steps: float,
    correlation: float,
    negligible: float,
) -> float:
    # Hazards are negative logs of the chance to stay within the limit, so they add up.
    beyond = -special.log_ndtr(_LEVELS)
    upward = 2 * special.owens_t(_LEVELS, np.sqrt((1 - correlation) / (1 + correlation)))
    crossing = -steps * np.log1p(-np.minimum(upward / special.ndtr(_LEVELS), 1 - 1e-12))
    hazard = np.zeros((len(_DRAWS), window[-1] + 1))
    slight = 0.0
    for sign, level in zip((1, -1), levels, strict=True):
        alone = special.ndtr(-level) * max(steps, 1)
        counted = alone > negligible / len(level)
        slight += alone[~counted].sum()
        if not len(rows := np.flatnonzero(counted)):
            continue
        goes_on = np.r_[False, (np.diff(rows) == 1) & (np.diff(window[rows]) == 0)]
        noise = np.sqrt(1 - lasting[rows])
        start, shift = level[rows] / noise, sign * np.sqrt(lasting[rows]) / noise
        for number, draw in enumerate(_DRAWS):
            room = start - draw * shift
            now, across = np.interp(room, _LEVELS, beyond), np.interp(room, _LEVELS, crossing)
            # Either the limit comes nearer, or the noise crosses the farther of the two rows' levels.
            later = np.maximum(now - np.roll(now, 1), 0) + np.minimum(across, np.roll(across, 1))
            hazard[number] += np.bincount(window[rows], np.where(goes_on, later, now), hazard.shape[1])
    return float(np.prod(_DRAW_WEIGHTS @ np.exp(-hazard)) * np.exp(-slight))
