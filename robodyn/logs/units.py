"""The units that logs are written in, and their factors to SI."""

import math
import re
from typing import NamedTuple


class Unit(NamedTuple):
    measures: str  # "time", a joint type for positions and their derivatives, or a kind of effort
    factor: float


TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
POSITION_UNITS = {
    "rad": Unit("revolute", 1.0),
    "deg": Unit("revolute", math.pi / 180),
    "rev": Unit("revolute", math.tau),
    "m": Unit("prismatic", 1.0),
    "cm": Unit("prismatic", 1e-2),
    "mm": Unit("prismatic", 1e-3),
}
_PER_SECOND = ("", "/s", "/sec", "_s", "/s2", "/s^2", "/s²", "/s/s", "_s2")
_ANGLES = {"°": "deg", "degree": "deg", "degrees": "deg", "radian": "rad", "radians": "rad"}
UNITS = (  # every spelling that a column's name may carry, in lower case
    {name: Unit("time", factor) for name, factor in TIME_UNITS.items()}
    | {"sec": Unit("time", 1.0), "seconds": Unit("time", 1.0), "µs": Unit("time", 1e-6)}
    | {name + rate: unit for name, unit in POSITION_UNITS.items() for rate in _PER_SECOND}
    | {name + rate: POSITION_UNITS[unit] for name, unit in _ANGLES.items() for rate in _PER_SECOND}
    | dict.fromkeys(("nm", "n m", "n.m", "n*m", "n·m", "n-m", "n"), Unit("torque", 1.0))
    | {"rpm": Unit("revolute", math.tau / 60), "mnm": Unit("torque", 1e-3)}
    | {"a": Unit("current", 1.0), "ma": Unit("current", 1e-3)}
    | {"v": Unit("voltage", 1.0), "mv": Unit("voltage", 1e-3)}
)
_BRACKETED = re.compile(r"(.+?)[\s_]*[\[(]\s*(.*[^\d\s].*?)\s*[\])]")
_SUFFIXED = re.compile(r"(.+?)[_ ]([a-z]+(?:_s2?)?)")


def split_unit(name: str) -> tuple[str, str | None]:
    """A name without its unit, and the unit as written: "q1 [deg]" and "q1_deg" give "q1" and "deg"."""
    if match := _BRACKETED.fullmatch(name):
        return match[1], match[2]
    match = _SUFFIXED.fullmatch(name.lower())
    # A bare letter is more often a label ("q_a", "tau_m") than a unit.
    if match and match[2] in UNITS and (len(match[2]) > 1 or match[2] == "s"):
        return name[: match.end(1)], match[2]
    return name, None
