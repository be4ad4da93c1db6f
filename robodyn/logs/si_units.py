"""From a file's columns to joint signals in SI units."""

from typing import Any

import numpy as np

from robodyn.errors import InputError
from robodyn.logs.extract import Columns
from robodyn.logs.joints import Joints, chosen_joints
from robodyn.logs.layout import Layout, LayoutNeeded
from robodyn.logs.log import JOINT_SIGNALS, PER_JOINT
from robodyn.logs.motor_side import add_zero_offsets, gear_matrix, to_joint_side
from robodyn.logs.names import effort_kind
from robodyn.logs.units import EFFORT_MEASURES, POSITION_UNITS, TIME_UNITS, Unit, parse_unit, split_unit


def convert_to_si(columns: Columns, layout: Layout) -> Joints:
    """Bring the columns to SI units and one column per chosen joint, in place, and describe the joints."""
    count = columns.values["q"].shape[1]
    if layout.position_unit is None:
        units = [_unit(label, "revolute", "prismatic") for label in columns.labels["q"]]
    else:
        units = [POSITION_UNITS[name] for name in _per_column("position_unit", layout.position_unit, count)]
    gears = gear_matrix(layout, count)
    at_motors = set() if gears is None else set(layout.motor_side or JOINT_SIGNALS)
    at_motors |= {"target"} if "q" in at_motors else set()
    # A motor that turns may drive a joint that slides.
    joint_units = [
        None if "q" in at_motors and unit and unit.measures == "revolute" else unit for unit in units
    ]
    transmission: Any = gears if layout.transmission is None else layout.transmission
    kinds = {kind for label in columns.labels.get("tau", []) if (kind := _effort_kind(label))}
    if len(kinds) > 1 and layout.gain is None:
        raise InputError(f"the effort is a mix of {' and '.join(sorted(kinds))}: give a gain for each joint")
    joints = Joints.with_defaults(
        count,
        layout.joint_names,
        layout.joint_types or _types_by_unit(joint_units),
        layout.actuated,
        "torque" if layout.gain is not None else layout.effort or next(iter(kinds), "torque"),
        None if layout.gain is not None else layout.effort_units,
        None if layout.transmission == [] else transmission,
    )
    for name, kind, unit in zip(joints.names, joints.types, joint_units, strict=True):
        if unit and unit.measures != kind:
            raise InputError(f"{name} is {kind}, but its position has the unit of a {unit.measures} joint")
    _check_widths(columns, joints)
    for signal, values in columns.values.items():
        if signal != "episode" and np.any((factors := _factors(signal, columns, layout, units)) != 1):
            with np.errstate(over="ignore", invalid="ignore"):  # damaged rows are dealt with later
                columns.values[signal] = values * factors
    if "tau" in columns.values:
        _zero_passive_efforts(columns, joints)
    if gears is not None:
        to_joint_side(columns, joints, gears, at_motors)
    if layout.zero_offsets:
        add_zero_offsets(columns, joints, _per_column("zero_offsets", layout.zero_offsets, count))
    return _choose_joints(columns, joints, layout.joints) if layout.joints else joints


def _types_by_unit(units: list[Unit | None]) -> list[str] | None:
    """None if the positions' units leave open whether any joint is prismatic."""
    types = [unit.measures if unit else "revolute" for unit in units]
    return types if all(units) or "prismatic" in types else None


def _unit(label: str, *measures: str) -> Unit | None:
    """The unit in a column's name, if it is one of those that measure the given things."""
    unit = parse_unit(split_unit(label)[1] or "")
    return unit if unit and unit.measures in measures else None


def _effort_kind(label: str) -> str | None:
    unit = _unit(label, *EFFORT_MEASURES)
    return unit.measures if unit else effort_kind(label)


def _per_column(key: str, value: float | str | list, count: int) -> list:
    if isinstance(value, list) and len(value) != count:
        raise InputError(f"{key} needs one value or {count}, not {len(value)}")
    return value if isinstance(value, list) else [value] * count


def _check_widths(columns: Columns, joints: Joints) -> None:
    for signal, labels in columns.labels.items():
        allowed = {len(joints)} if signal in PER_JOINT else {1}
        if len(labels) in allowed or (signal == "tau" and len(labels) == sum(joints.actuated)):
            continue
        hint = "; set `actuated` in a layout if some joints have no effort" * (signal == "tau")
        raise InputError(
            f"{signal} needs {max(allowed)} columns, and has {len(labels)}: {', '.join(labels)}{hint}"
        )


def _factors(signal: str, columns: Columns, layout: Layout, positions: list[Unit | None]) -> np.ndarray:
    """What each column of a signal is multiplied by. Without a unit, it follows its position's."""
    labels = columns.labels[signal]
    scales = layout.scale or {}
    scale = scales.get(signal, scales.get("q") if signal == "target" else None)
    units: list[Unit | None]
    if signal == "t":
        units = [Unit("time", TIME_UNITS[layout.time_unit]) if layout.time_unit else _unit(labels[0], "time")]
    elif signal == "tau":
        units = [_unit(label, *EFFORT_MEASURES) for label in labels]
    elif signal == "q":
        units = positions
    else:
        units = [
            _unit(label, "revolute", "prismatic") or unit
            for label, unit in zip(labels, positions, strict=True)
        ]
    for label, unit in zip(labels, units, strict=True):
        if (written := split_unit(label)[1]) and not unit and scale is None:
            raise LayoutNeeded(
                f"{label} is in {written}, which is no known unit for {signal}: "
                f"give its factor to SI units in a layout, as scale.{signal}"
            )
    factors = np.array([unit.factor if unit else 1.0 for unit in units])
    factors *= _per_column(f"scale.{signal}", 1.0 if scale is None else scale, len(labels))
    if signal == "tau" and layout.gain is not None:
        factors *= _per_column("gain", layout.gain, len(labels))
    return factors


def _zero_passive_efforts(columns: Columns, joints: Joints) -> None:
    """Give the effort a column for every joint, with zeros for the passive ones."""
    driven = np.flatnonzero(joints.actuated)
    if len(driven) == len(joints):
        return
    logged, labels = columns.values["tau"], columns.labels["tau"]
    columns.values["tau"] = np.zeros((len(logged), len(joints)))
    columns.values["tau"][:, driven] = logged if len(labels) == len(driven) else logged[:, driven]
    if len(labels) == len(driven):
        remaining = iter(labels)
        columns.labels["tau"] = [next(remaining) if flag else "(passive)" for flag in joints.actuated]


def _choose_joints(columns: Columns, joints: Joints, patterns: list[str]) -> Joints:
    chosen = [joints.names.index(name) for name in chosen_joints(patterns, joints.names)]
    for signal in columns.values.keys() & PER_JOINT:
        columns.values[signal] = columns.values[signal][:, chosen]
        columns.labels[signal] = [columns.labels[signal][column] for column in chosen]
    return joints.take(chosen)
