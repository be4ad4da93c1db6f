"""Zero-phase smoothing and differentiation of one stretch, and the choice of the cutoff."""

from collections.abc import Iterable

import numpy as np
from scipy.interpolate import BSpline, CubicSpline, make_interp_spline
from scipy.linalg import solveh_banded
from scipy.signal import periodogram

MIN_ROWS = 8
CUTOFF_RANGE = (0.002, 0.25)  # as shares of the sample rate
NOISE_MARGIN = 3.0  # the noise floor is an estimate, and too low a cutoff does less harm than too high a one
_THIRD_DIFFERENCE = np.array([-1.0, 3.0, -3.0, 1.0])


def low_pass(t: np.ndarray, x: np.ndarray, cutoff: float) -> BSpline:
    """The smooth part of x (rows, columns) as a function: call it with times and a derivative's order.

    This is a Whittaker smoother with a penalty on third differences. It has the response of a
    third-order Butterworth filter run forwards and backwards, but needs no padding, and lets a
    constant acceleration through up to the last row.
    """
    grid, even = _resampled(t, x)
    weight = _penalty(np.clip(cutoff * grid[1], CUTOFF_RANGE[0] / 2, 0.5))
    bands = np.zeros((4, len(grid)))
    for lag in range(4):
        products = _THIRD_DIFFERENCE[lag:] * _THIRD_DIFFERENCE[: 4 - lag]
        bands[lag, : len(grid) - lag] = weight * np.convolve(np.ones(len(grid) - 3), products)
    bands[0] += 1
    # Solving for the small part that is removed keeps rounding errors small at low cutoffs.
    rough = -weight * np.diff(np.pad(np.diff(even, 3, axis=0), ((3, 3), (0, 0))), 3, axis=0)
    return make_interp_spline(grid, even - solveh_banded(bands, rough, lower=True), k=5)


def choose_cutoff(signals: Iterable[tuple[np.ndarray, np.ndarray]], order: int, period: float) -> float:
    """The cutoff in Hz that gives the least error in the derivative of this order, for the median joint.

    `signals` holds times and values (rows, joints) of each stretch. The noise is taken to be white, at
    the level of the upper half of the spectrum; the error is then Stein's unbiased risk estimate.
    """
    cutoffs = np.geomspace(*CUTOFF_RANGE, 60)
    risk, total = np.zeros((len(cutoffs), 1)), np.zeros(1)
    for t, x in signals:
        raw = np.diff(_resampled(t, x)[1], order, axis=0)
        frequency, power = (values[1:] for values in periodogram(raw, window=("tukey", 0.5), axis=0))
        colour = (2 * np.sin(np.pi * frequency[:, None])) ** (2 * order)  # of white noise, once differenced
        noise = NOISE_MARGIN * colour * np.mean((power / colour)[frequency >= 0.25], axis=0)
        roughness = (2 * np.sin(np.pi * frequency)) ** 6
        gains = (1 / (1 + _penalty(cutoff) * roughness) for cutoff in cutoffs)
        risk = risk + np.array([(1 - gain) ** 2 @ power + 2 * gain @ noise for gain in gains])
        total = total + power.sum(axis=0)
    best = cutoffs[risk.argmin(axis=0)]
    moving = (total > 0) & (best > cutoffs[0])  # a joint at rest is all noise, and asks for the lowest
    share = np.exp(np.median(np.log(best[moving]))) if moving.any() else cutoffs[-1]
    return float(f"{share / period:.3g}")


def _penalty(cutoff: float) -> float:
    """The smoother's weight that halves a wave of `cutoff` cycles per sample."""
    return (2 * np.sin(np.pi * cutoff)) ** -6


def _resampled(t: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    grid = np.linspace(0, t[-1], len(t))
    return grid, x if np.allclose(grid, t, rtol=0, atol=1e-6 * grid[1]) else CubicSpline(t, x)(grid)
