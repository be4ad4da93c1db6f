"""What a robot's joints are called, how they move, and what their effort means."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from robodyn.errors import InputError, RobodynWarning
from robodyn.joint_names import matching_joints, only_numbered, spelled_like
from robodyn.logs.transmission import Transmission, checked_transmission, transmission_of

JOINT_TYPES = ("revolute", "prismatic")
EFFORT_UNITS = {  # of a revolute and of a prismatic joint
    "torque": ("N m", "N"),
    "current": ("A", "A"),
    "voltage": ("V", "V"),
    "command": ("1", "1"),
}


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"joint{number}" for number in range(1, count + 1))


def _default_unit(effort: str, kind: str) -> str:
    return EFFORT_UNITS.get(effort, ("", ""))[kind == "prismatic"]


@dataclass(frozen=True)
class Joints:
    """One entry per joint, from base to tip, and one kind of effort for all of them.

    Attributes:
        transmission: (motors, joints), with motor angles = transmission @ joint angles, or None if none was
            stated. It is invertible, and a passive joint has the row and the column of the identity.
        types_stated: False if nothing said how the joints move, so that `types` is only the default. A
            description or a model may then say otherwise, through `with_types`. Equality ignores it.
    """

    names: tuple[str, ...]
    types: tuple[str, ...]
    actuated: tuple[bool, ...]
    effort: str
    effort_units: tuple[str, ...]
    transmission: Transmission | None = None
    types_stated: bool = field(default=True, compare=False)

    def __post_init__(self) -> None:
        if any(flag not in (True, False) for flag in self.actuated):
            raise InputError(f"actuated must be true or false for each joint, not {list(self.actuated)}")
        for name, kind in (("names", str), ("types", str), ("actuated", bool), ("effort_units", str)):
            values = tuple(map(kind, getattr(self, name)))
            object.__setattr__(self, name, values)
            if len(values) != len(self):
                raise InputError(f"{len(self)} joints need {len(self)} entries in {name}, not {len(values)}")
        object.__setattr__(self, "effort", str(self.effort))
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"the joint name {repeated[0]!r} is used more than once")
        if unknown := [kind for kind in self.types if kind not in JOINT_TYPES]:
            raise InputError(f"unknown joint type {unknown[0]!r}: choose from {', '.join(JOINT_TYPES)}")
        if self.effort not in EFFORT_UNITS:
            raise InputError(f"unknown effort {self.effort!r}: choose from {', '.join(EFFORT_UNITS)}")
        if self.transmission is not None:
            matrix = checked_transmission(self.transmission, self.names, self.actuated)
            object.__setattr__(self, "transmission", matrix)

    @property
    def position_units(self) -> tuple[str, ...]:
        return tuple("m" if kind == "prismatic" else "rad" for kind in self.types)

    @classmethod
    def with_defaults(
        cls,
        count: int,
        names: Sequence[str] | None = None,
        types: str | Sequence[str] | None = None,
        actuated: Sequence[bool] | None = None,
        effort: str = "torque",
        effort_units: str | Sequence[str] | None = None,
        transmission: ArrayLike | None = None,
    ) -> Self:
        """Actuated revolute joints in SI units, unless told otherwise. One type or unit serves all joints."""
        if names is not None and (isinstance(names, str) or len(names) != count):
            raise InputError(f"{count} joints need a list of {count} joint names, not {names}")
        if actuated is not None and np.ndim(actuated) != 1:
            raise InputError(f"actuated must be a list with an entry per joint, not {actuated}")
        types_stated = types is not None
        types = "revolute" if types is None else types
        types = [types] * count if isinstance(types, str) else types
        if effort_units is None:
            effort_units = [_default_unit(effort, kind) for kind in types]
        return cls(
            default_names(count) if names is None else tuple(names),
            tuple(types),
            (True,) * count if actuated is None else tuple(actuated),
            effort,
            (effort_units,) * count if isinstance(effort_units, str) else tuple(effort_units),
            cast(Transmission | None, transmission),  # made one on construction
            types_stated,
        )

    def __len__(self) -> int:
        return len(self.names)

    @property
    def named(self) -> bool:
        return not only_numbered(self.names)

    def listed(self, mask: ArrayLike) -> str:
        """The names where a mask (joints,) is true, for a message."""
        return ", ".join(self.names[joint] for joint in np.flatnonzero(mask))

    def with_types(self, types: Sequence[str]) -> Self:
        """With these types stated. An effort in the default unit of its old type gets that of the new one."""
        units = [
            _default_unit(self.effort, new) if unit == _default_unit(self.effort, old) else unit
            for unit, old, new in zip(self.effort_units, self.types, types, strict=True)
        ]
        return replace(self, types=tuple(types), effort_units=tuple(units), types_stated=True)

    def completed_by(self, other: "Joints") -> Self:
        """With what only `other` states about the same joints, in the same order: types and transmission."""
        typed = self.with_types(other.types) if other.types_stated and not self.types_stated else self
        return replace(typed, transmission=self.transmission or other.transmission)

    def take(self, columns: Sequence[int]) -> Self:
        def pick(values: tuple) -> tuple:
            return tuple(values[column] for column in columns)

        return replace(
            self,
            names=pick(self.names),
            types=pick(self.types),
            actuated=pick(self.actuated),
            effort_units=pick(self.effort_units),
            transmission=self.transmission and transmission_of(columns, self.transmission, self.names),
        )


def chosen_joints(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    """Those of a file's joints that the names or patterns stand for, in the patterns' order."""
    chosen: list[str] = []
    for pattern in patterns:
        if not (found := matching_joints(pattern, names)):
            raise InputError(f"it has no joint {pattern}: choose from {', '.join(names)}")
        chosen += [name for name in found if name not in chosen]
    return chosen


def matching_columns(found: Joints, wanted: Joints, *, compare_effort: bool, other: str) -> list[int]:
    """The column of `found` for each wanted joint: by name, or by position if either side has no names.

    Raises an InputError that names the difference if they describe two robots. `other` says whose
    joints the wanted ones are, such as "the model". Types that `found` does not state are no difference,
    nor is a transmission that only one side states.
    """
    columns = _paired_columns(found, wanted, other)
    found = found.take(columns)
    found = found if found.types_stated else found.with_types(wanted.types)
    differences: list[tuple] = [("type", found.types, wanted.types)]
    if found.transmission and wanted.transmission:
        differences.append(("transmission", _motor_ratios(found), _motor_ratios(wanted)))
    if compare_effort:
        if found.effort != wanted.effort:
            raise InputError(f"the log's effort is a {found.effort}, and that of {other} a {wanted.effort}")
        differences += [
            ("drive", *(np.where(joints.actuated, "actuated", "passive") for joints in (found, wanted))),
            ("effort unit", found.effort_units, wanted.effort_units),
        ]
    for what, here, there in differences:
        for name, own, expected in zip(wanted.names, here, there, strict=True):
            if own != expected:
                raise InputError(f"the {what} of {name} is '{own}' in the log, and '{expected}' in {other}")
    return columns


def _paired_columns(found: Joints, wanted: Joints, other: str) -> list[int]:
    has = ", ".join(found.names)
    if len(found) != len(wanted):
        hint = ": choose with --joints" if len(found) > len(wanted) else ""
        expected = f"{other} has {len(wanted)} ({', '.join(wanted.names)})"
        raise InputError(f"the log has {len(found)} joints ({has}), and {expected}{hint}")
    names = spelled_like(found.names, wanted.names)
    if set(names) == set(wanted.names):
        return [names.index(name) for name in wanted.names]
    if found.named and wanted.named:
        lacking = ", ".join(name for name in wanted.names if name not in names)
        raise InputError(f"the log has no joint {lacking}, which {other} has; its joints are {has}")
    moved = [name for name, own in zip(wanted.names, names, strict=True) if name in names and name != own]
    if moved and (found.named or wanted.named):
        raise InputError(f"the log has {has}, so its {moved[0]} is not where {other} has it")
    if found.named:
        message = f"{other} has no joint names, so the log's joints are taken in this order: {has}"
        warnings.warn(message, RobodynWarning, stacklevel=5)
    return list(range(len(found)))


def _motor_ratios(joints: Joints) -> list[str]:
    """How far each motor turns with each joint, to the digits that a data sheet gives."""
    return [
        ", ".join(f"{ratio + 0:.5g}" for ratio in column)
        for column in np.transpose(joints.transmission or ())
    ]
