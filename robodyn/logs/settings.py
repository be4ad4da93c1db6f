"""The settings that turn a raw log into positions, velocities, accelerations and aligned efforts."""

import math
from dataclasses import asdict, dataclass, field, replace
from numbers import Real
from typing import Any

from typing_extensions import Self

from robodyn.errors import InputError


@dataclass(frozen=True)
class Preparation:
    """How a log is prepared. None leaves the choice to the data. One with accelerations takes only `delay`.

    Attributes:
        cutoff: Hz at which the zero-phase low-pass filter halves a signal.
        hold: whether each effort stays applied until the next row. By default, commands and voltages do.
        delay: seconds from an effort's timestamp until it acts on the joint. By default none.
        gap: a pause of more seconds than this starts a new episode. By default five sample periods.
        automatic: whether the cutoff was chosen from data, and so gives way to a log that needs a higher one.
        velocity_delay: seconds by which the velocities were late, if they were. It is measured in every
            recording, so it is a result and no setting.
        noisy_accelerations: whether a fit found the logged ones too noisy, so that a recording's are computed
            anew. It is a result too.
    """

    cutoff: float | None = None
    hold: bool | None = None
    delay: float | None = None
    gap: float | None = None
    automatic: bool | None = field(default=None, kw_only=True)
    velocity_delay: float | None = field(default=None, kw_only=True)
    noisy_accelerations: bool | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.hold not in (None, True, False):
            raise InputError(f"hold must be true or false, not {self.hold!r}")
        for name, lowest in (("cutoff", 0), ("gap", 0), ("delay", -math.inf)):
            value = getattr(self, name)
            if value is None:
                continue
            if not isinstance(value, Real) or not lowest < float(value) < math.inf:
                kind = "positive" if lowest == 0 else "finite"
                raise InputError(f"{name} must be a {kind} number, not {value!r}")
            object.__setattr__(self, name, float(value))

    def holds(self, effort: str) -> bool:
        return effort in ("command", "voltage") if self.hold is None else self.hold

    @property
    def corrects_complete_logs(self) -> bool:
        """Whether a model with these settings cannot take a recording's own accelerations as they come."""
        return bool(self.noisy_accelerations or self.velocity_delay or (self.delay and self.cutoff is None))

    def given(self) -> dict[str, Any]:
        """The settings that are not left open."""
        settings = asdict(replace(self, velocity_delay=None, noisy_accelerations=None))
        return {name: value for name, value in settings.items() if value is not None}

    def updated(self, other: Self) -> Self:
        return replace(self, **({"automatic": None} if other.cutoff else {}) | other.given())
