"""The answers of a check, and the probabilities that it accepts by default."""

from collections.abc import Iterable
from dataclasses import dataclass

from robodyn.errors import InputError

MAX_RISK = 0.05
FALSE_ALARM_RATE = 0.001
FINDINGS = ("novelty", "limits", "anomalies", "coverage")


def finding_names(given: str | Iterable[str]) -> tuple[str, ...]:
    """`warn_only`, checked."""
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if unknown := [name for name in names if name not in FINDINGS]:
        raise InputError(f"there is no finding {unknown[0]!r}: choose from {', '.join(FINDINGS)}")
    return names


@dataclass(frozen=True)
class Finding:
    """The answer to one question. `passed` is None if it could not be asked, such as for want of limits."""

    passed: bool | None
    text: str


@dataclass(frozen=True)
class Event:
    """One finding in one stretch of time.

    Attributes:
        kind: "novel"; "limit" (of effort), "position", "speed" or a servo's "saturation"; or for an
            anomaly "sudden", "slow" or "friction".
        start, end: its first and last row in the log that was checked.
        start_time, end_time: the log's clock at those rows, in seconds; None without a clock.
        joint: its name. For a novel motion, that of the first cause.
        size: the largest novelty; for a limit, the largest probability that one row exceeds it; for an
            anomaly, the mean of measured less predicted effort (along the motion, for friction),
            or with a twin position; for a position or a speed, the value farthest beyond the limit.
        causes: of a novel motion: up to three (joint, "position" | "velocity" | "acceleration").
    """

    kind: str
    start: int
    end: int
    start_time: float | None
    end_time: float | None
    joint: str
    size: float
    causes: tuple[tuple[str, str], ...] = ()
