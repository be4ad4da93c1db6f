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
_PER_SECOND = ("", "/s", "/sec", "_s", " s^-1", "/s2", "/s^2", "/s²", "/s/s", "_s2")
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
_BRACKETED = re.compile(r"(.+?)[\s_]*[\[(]\s*([^\[\]]*[^\d\s\[\]][^\[\]]*?)\s*[\])]((?:\[\d+\])?)")
_SUFFIXED = re.compile(r"(.+?)[_ ]([a-z]{2,}(?:_s2?)?|s)((?:[_ ]?\d+|\[\d+\])?)", re.IGNORECASE)


def split_unit(name: str) -> tuple[str, str | None]:
    """A name without its unit, and the unit as written: "q1 [deg]" and "q1_deg" give "q1" and "deg".

    A single letter after an underscore, as in "q_a" or "tau_m", is taken as a label.
    """
    if match := _BRACKETED.fullmatch(name):
        return match[1] + match[3], None if match[2].lower() in ("-", "actual", "measured") else match[2]
    if (match := _SUFFIXED.fullmatch(name)) and match[2].lower() in UNITS:
        return match[1] + match[3], match[2]
    return name, None
