"""What the robot is like when all is well, as measured by the fit. The risk checks compare with this."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special
from torch import Tensor

from robodyn.logs.clock import sample_period
from robodyn.logs.log import Log
from robodyn.models.blocks import Blocks
from robodyn.models.calibration import HOPELESS, REST_SPEED, TERMS, Calibration

LAGS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024)  # rows
ASSUMED_PERIOD = 0.01  # s, for a log without a clock
FAMILIAR_SHARE = 0.98  # of the rows in held-out blocks of time
_SQUEEZED = np.linspace(0, 20, 201)


@dataclass(frozen=True)
class Baseline:
    """The defaults stand in for a model of format version 1, which has no baseline.

    Attributes:
        novelty_threshold: the strangeness of the robot's residual above which a row is novel.
        period: seconds between the rows of the fitted log.
        correlation: of each joint's standardised error with itself, at each of LAGS. None if unknown.
    """

    novelty_threshold: float = 5.0
    period: float = ASSUMED_PERIOD
    correlation: tuple[tuple[float, ...], ...] | None = None

    @classmethod
    def from_dict(cls, stored: dict) -> Self:
        correlation = stored["correlation"] and tuple(map(tuple, stored["correlation"]))
        return cls(stored["novelty_threshold"], stored["period"], correlation)

    def period_of(self, log: Log) -> float:
        """A log without a clock is taken to be sampled like the fitted one."""
        period = np.nan if log.t is None else sample_period(log.t, log.episode)
        return self.period if np.isnan(period) else period


class Errors(NamedTuple):
    """Arrays (..., joints)."""

    score: np.ndarray  # standard normal on a healthy robot, and zero within a resting joint's static friction
    lasting: np.ndarray  # the share of its variance that is the model's own error, which does not average out


class Standardiser:
    """Puts the errors of all joints and states on one scale. It works on rows, or on a single sample."""

    def __init__(self, blocks: Blocks, calibration: Calibration) -> None:
        rest = [term.name for term in TERMS].index("rest")
        tensors = blocks.scales.speed, blocks.physics.static_friction, calibration.coefficients[:, rest]
        self.typical_speed, self._friction, coefficient = (np.array(values.tolist()) for values in tensors)
        self._rest_variance, self._dof = coefficient * self._friction**2, np.array(calibration.dof)
        dof, self._offsets = self._dof[:, None], 2 * _SQUEEZED[-1] * np.arange(len(self._dof))
        tails = special.stdtr(dof, -np.sqrt(dof * np.expm1(_SQUEEZED**2 / dof)))
        self._places, self._normals = (
            (self._offsets[:, None] + _SQUEEZED).ravel(),
            -special.ndtri(tails).ravel(),
        )
        self._driven = np.array(blocks.structure.actuated)

    def __call__(
        self, error: np.ndarray, std: np.ndarray, epistemic_std: np.ndarray, qd: np.ndarray
    ) -> Errors:
        # Static friction is bounded, so it is taken off the error, and not counted as noise with a long tail.
        resting = self._resting(qd)
        variance = np.maximum(std**2 - resting * self._rest_variance, epistemic_std**2 + 1e-6 * std**2)
        excess = np.maximum(np.abs(error) - resting * self._friction, 0) * self._driven
        return Errors(np.sign(error) * self.normal(excess / np.sqrt(variance)), epistemic_std**2 / variance)

    def lasting_share(self, std: np.ndarray, epistemic_std: np.ndarray, qd: np.ndarray) -> np.ndarray:
        """Of the whole variance: the model's own error, and whatever static friction holds at the moment."""
        return (epistemic_std**2 + self._resting(qd) * self._rest_variance) / std**2

    def normal(self, deviations: np.ndarray) -> np.ndarray:
        """The standard normal value that is as rare as an error of so many standard deviations."""
        # SciPy's Student-t is too slow for a control loop. On this scale, a short table is exact to 1e-4.
        squeezed = np.minimum(np.sqrt(self._dof * np.log1p(deviations**2 / (self._dof - 2))), _SQUEEZED[-1])
        return np.copysign(np.interp(squeezed + self._offsets, self._places, self._normals), deviations)

    def _resting(self, qd: np.ndarray) -> np.ndarray:
        return 1 / (1 + (qd / (REST_SPEED * self.typical_speed)) ** 2)


def novelty_threshold(strangeness: Tensor) -> float:
    """From rows in held-out blocks of time, as the refits without them see them.

    Where a log never repeats itself, those rows are new too. Then the threshold stops at the strangeness
    beyond which the model no longer trusts what it learned near the log.
    """
    return min(strangeness.quantile(FAMILIAR_SHARE).item(), HOPELESS)


def autocorrelation(score: np.ndarray, episode: np.ndarray) -> tuple[tuple[float, ...], ...] | None:
    """Of each column of (rows, joints) at LAGS, within episodes. It is made to fall, and to stop at zero."""
    found = []
    for lag in LAGS:
        pairs = np.flatnonzero(episode[lag:] == episode[: max(len(episode) - lag, 0)])
        if len(pairs) < len(score) / 4:
            break
        early, late = score[pairs], score[pairs + lag]
        found.append((early * late).sum(0) / np.sqrt((early**2).sum(0) * (late**2).sum(0) + 1e-30))
    if len(found) < 2:
        return None
    found += found[-1:] * (
        len(LAGS) - len(found)
    )  # too long for the episodes: assume that it falls no further
    falling = np.minimum.accumulate(np.clip([np.ones_like(found[0]), *found[1:]], 0, 1))
    return tuple(map(tuple, falling.T.round(5).tolist()))
