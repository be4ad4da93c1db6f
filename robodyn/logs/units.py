"""The units that logs are written in, and their factors to SI."""

import math
import re
import unicodedata
from typing import NamedTuple


class Unit(NamedTuple):
    measures: str  # "time", a joint type for positions and their derivatives, or a kind of effort
    factor: float
    derivative: int = 0  # 1 for a velocity and 2 for an acceleration


TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
CLOCK_UNITS = {1e-3: "ms", 1e-6: "µs", 1e-9: "ns"}  # what a clock that is taken for seconds may count
POSITION_UNITS = {
    "rad": Unit("revolute", 1.0),
    "deg": Unit("revolute", math.pi / 180),
    "rev": Unit("revolute", math.tau),
    "m": Unit("prismatic", 1.0),
    "cm": Unit("prismatic", 1e-2),
    "mm": Unit("prismatic", 1e-3),
}
EFFORT_MEASURES = ("torque", "current", "voltage")  # in order of preference
UNSCALED = ("count", "counts", "cnt", "tick", "ticks", "steps", "pulses", "lsb", "pwm", "%")
_PREFIXES = {"": 1.0, "k": 1e3, "kilo": 1e3, "c": 1e-2, "centi": 1e-2, "m": 1e-3, "milli": 1e-3}
_PREFIXES |= {"u": 1e-6, "micro": 1e-6}
_INCH = 0.0254
_FOOT = 0.3048
_KILOGRAM_FORCE = 9.80665
_POUND_FORCE = 4.4482216152605


def _spelled(names: str, factor: float = 1.0, *, prefixed: bool = False) -> dict[str, float]:
    prefixes = _PREFIXES if prefixed else {"": 1.0}
    return {prefix + name: size * factor for name in names.split() for prefix, size in prefixes.items()}


def _all_units() -> dict[str, Unit]:
    """Every spelling, in lower case and without spaces or dots. So "nm" is N m, and there is no mega."""
    times = _spelled("s sec secs second seconds", prefixed=True)
    times |= _spelled("ns nsec nanosec nanoseconds", 1e-9) | _spelled("min minutes", 60)
    angles = _spelled("rad rads radian radians", prefixed=True) | _spelled("rev revs turn turns", math.tau)
    angles |= _spelled("deg degs ° degree degrees", math.pi / 180, prefixed=True)
    angles |= _spelled("arcmin", math.pi / 10_800) | _spelled("arcsec", math.pi / 648_000)
    lengths = _spelled("m meter meters metre metres", prefixed=True) | _spelled("in inch inches", _INCH)
    forces = _spelled("n newton newtons", prefixed=True) | _spelled("kgf", _KILOGRAM_FORCE)
    forces |= _spelled("lb lbf lbs", _POUND_FORCE) | _spelled("oz ozf", _POUND_FORCE / 16)
    levers = _spelled("m meter meters metre metres") | {"cm": 1e-2, "mm": 1e-3, "in": _INCH, "ft": _FOOT}
    torques = {force + lever: forces[force] * levers[lever] for force in forces for lever in levers}
    torques |= _spelled("ftlb ftlbf ftlbs", _FOOT * _POUND_FORCE)
    torques |= _spelled("inlb inlbf", _INCH * _POUND_FORCE)
    rates = {"": (0, 1.0), "/min": (1, 1 / 60)}  # the order of the derivative, and a factor
    rates |= dict.fromkeys(("/s", "/sec", "/second", "_s", "s-1"), (1, 1.0))
    rates |= dict.fromkeys(("/s2", "/sec2", "/s/s", "_s2", "s-2"), (2, 1.0))
    units = {
        name + rate: Unit(kind, factor * per_second, derivative)
        for kind, names in (("revolute", angles), ("prismatic", lengths))
        for name, factor in names.items()
        for rate, (derivative, per_second) in rates.items()
    }
    for kind, names in {
        "time": times,
        "torque": forces | torques,
        "current": _spelled("a amp amps ampere amperes", prefixed=True),
        "voltage": _spelled("v volt volts", prefixed=True),
    }.items():
        units |= {name: Unit(kind, factor) for name, factor in names.items()}
    return units | {"rpm": Unit("revolute", math.tau / 60, 1), "rps": Unit("revolute", math.tau, 1)}


_UNITS = _all_units()
_CLOCK_FORMAT = re.compile(r".*(hh?:mm|mm:ss).*|utc|iso ?8601")
_BRACKETED = re.compile(r"(.+?)[\s_]*[\[(]\s*([^\[\]]*[^\d\s\[\]][^\[\]]*?)\s*[\])]((?:\[\d+\])?)")
_SUFFIXED = re.compile(
    r"(.+?)(?: in | / |[_ ])((?:[a-z]{2,}|m(?=_s))(?:[_/]s2?)?|s)((?:[_ ]?\d+|\[\d+\])?)", re.IGNORECASE
)
_DIVIDED = re.compile(r"(\w+)/(?!sec)([a-z]+(?:/s2?)?)()", re.IGNORECASE)  # tau1/mNm, but not stamp/sec
# After an underscore, most short spellings are words or labels: tau_min, head_turn, q_cam.
_SUFFIX_UNITS = re.compile(
    r"([mu]?rad(ians?)?|m?deg(rees?)?|rev|[cmu]?m)([_/]s2?)?|rpm|[mun]?s(ec)?|(milli)?seconds|[kcm]?nm|n[cm]m|m[av]"
)
_CLOCK_NAME = re.compile(r"(.*[\W_])?t|.*(time|stamp|clock|elapsed|duration).*", re.IGNORECASE)


def parse_unit(text: str) -> Unit | None:
    """The unit that a text such as "mN·m" or "deg/s²" stands for, if it is a known one."""
    plain = unicodedata.normalize("NFKC", text.replace("º", "°")).lower().replace("μ", "u").replace("−", "-")
    if _CLOCK_FORMAT.fullmatch(plain):
        return _UNITS["s"]
    if re.fullmatch(r"m[ .*·⋅-]n", plain):  # metre-newtons, not millinewtons
        return _UNITS["nm"]
    return _UNITS.get(re.sub(r"[\s.*·⋅×^]|-(?!\d)", "", plain.replace(" per ", "/")))


def split_unit(name: str) -> tuple[str, str | None]:
    """A name without its unit, and the unit as written: "q1 [deg]" and "q1_deg" give "q1" and "deg".

    A single letter after an underscore, as in "q_a" or "tau_m", is taken as a label, except in "time_s".
    """
    if match := _BRACKETED.fullmatch(name):
        return match[1] + match[3], None if match[2].lower() in ("-", "actual", "measured") else match[2]
    match = _SUFFIXED.fullmatch(name) or _DIVIDED.fullmatch(name)
    if not match or not _SUFFIX_UNITS.fullmatch(unit := match[2].lower()):
        return name, None
    return (match[1] + match[3], match[2]) if unit != "s" or _CLOCK_NAME.fullmatch(match[1]) else (name, None)
