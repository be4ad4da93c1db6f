"""Every limit that a URDF states for a joint. Where it states several, the narrowest holds.

They are `limit`, `safety_controller`, ros2_control's command ranges, and the ranges of its mimic joints.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

import numpy as np

# Two elements of a joint, for what an MJCF can say and a URDF cannot. Other programs pass over them.
EFFORT_RANGE = "robodyn_effort"  # lower, upper
UNKNOWN_LIMIT = "robodyn_unknown"  # limit, reason

POSITION_RANGES = {"limit": ("lower", "upper"), "safety_controller": ("soft_lower_limit", "soft_upper_limit")}
Range = tuple[float, float]
FREE: Range = (-math.inf, math.inf)


@dataclass(frozen=True)
class StatedLimits:
    """Of one joint, in SI units. `unknown` says why its "effort" or "position" has a limit beyond these."""

    position: Range = FREE
    velocity: Range = FREE
    effort: Range = FREE
    unknown: dict[str, str] = field(default_factory=dict)

    def narrowed(self, kind: str, ends: Range) -> "StatedLimits":
        """A second range that leaves the joint no room is a slip in the file, and changes nothing."""
        low, high = overlap(getattr(self, kind), ends)
        return replace(self, **{kind: (low, high)}) if low < high else self  # type: ignore[arg-type]

    def with_follower(self, follower: "StatedLimits", multiplier: float, offset: float) -> "StatedLimits":
        """This joint stops where one that mimics it does."""
        if not multiplier:
            return self
        position = scaled(np.subtract(follower.position, offset), 1 / multiplier)
        velocity = scaled(follower.velocity, 1 / multiplier)
        inherited = {kind: reason for kind, reason in follower.unknown.items() if kind == "position"}
        unknown = inherited | self.unknown
        return replace(self, unknown=unknown).narrowed("position", position).narrowed("velocity", velocity)


def overlap(first: Range, second: Range) -> Range:
    return max(first[0], second[0]), min(first[1], second[1])


def scaled(ends: Range | np.ndarray, factor: float) -> Range:
    low, high = sorted(float(factor * end) if factor else 0.0 for end in ends)
    return low, high


def stated_range(attributes: Mapping[str, str], names: tuple[str, str]) -> Range:
    """As the format defines it, a missing end is zero. It is open where zero would leave no range."""
    low, high = (float(attributes.get(name, 0)) for name in names)
    if names[0] not in attributes and high <= 0:
        low = -math.inf
    if names[1] not in attributes and (low >= 0 or names[0] not in attributes):
        high = math.inf
    return low, high


def stated_limits(robot: Element, joint: Element) -> StatedLimits:
    own = _attributes(joint, "limit")
    speed, effort = (float(own.get(name, math.inf)) for name in ("velocity", "effort"))
    limits = StatedLimits(
        position=stated_range(own, POSITION_RANGES["limit"]),
        velocity=(-speed, speed),
        effort=(-effort, effort),
        unknown={each.attrib["limit"]: each.attrib["reason"] for each in joint.findall(UNKNOWN_LIMIT)},
    )
    if uneven := _attributes(joint, EFFORT_RANGE):
        limits = replace(limits, effort=stated_range(uneven, POSITION_RANGES["limit"]))
    soft = stated_range(_attributes(joint, "safety_controller"), POSITION_RANGES["safety_controller"])
    for kind, ends in [("position", soft), *_command_ranges(robot, joint.get("name"))]:
        if getattr(limits, kind) == (0, 0) and ends[0] < ends[1] and ends != FREE:  # zeros mean not entered
            limits = replace(limits, **{kind: FREE})  # type: ignore[arg-type]
        limits = limits.narrowed(kind, ends)
    return replace(limits, position=FREE) if joint.get("type") == "continuous" else limits


def _command_ranges(robot: Element, name: str | None) -> Iterator[tuple[str, Range]]:
    """Those of the joint's command interfaces in ros2_control."""
    for joint in robot.iterfind("ros2_control/joint"):
        if joint.get("name") != name or not _limits_enabled(joint):
            continue
        for interface in filter(_limits_enabled, joint.findall("command_interface")):
            if (kind := interface.get("name")) in ("position", "velocity", "effort"):
                given = {each.get("name"): each.text for each in interface.findall("param")}
                yield kind, (number_or(given.get("min"), -math.inf), number_or(given.get("max"), math.inf))


def number_or(text: str | None, default: float) -> float:
    """Published files have parameters such as {-2*pi}, which nothing enforces."""
    try:
        return float(text or "")
    except ValueError:
        return default


def _limits_enabled(element: Element) -> bool:
    return _attributes(element, "limits").get("enable", "true").lower() != "false"


def _attributes(parent: Element, tag: str) -> dict[str, str]:
    return {} if (element := parent.find(tag)) is None else element.attrib
