"""The unit of a LeRobot data set's positions, which it does not record."""

import math
import re
from collections.abc import Iterator

import numpy as np

from robodyn.errors import InputError
from robodyn.logs.formats.source import Source, check_size
from robodyn.logs.layout import Layout, LayoutNeeded
from robodyn.logs.selectors import resolve

_LARGEST_ANGLE = 2.02 * np.pi  # a UR's joints turn once each way
_ARMS_WITH_4096_COUNTS = re.compile("so[-_]?10[01]|koch|lekiwi", re.IGNORECASE)  # a turn, on every joint
_COUNT = 2 * np.pi / 4096


def settle_position_unit(source: Source, robot_type: str, layout: Layout, max_gb: float) -> Iterator[str]:
    """Set the source's scale, or yield a warning. Values that are too large for radians are refused."""
    if "q" in (layout.scale or {}) or not (positions := _positions(source, layout, max_gb)):
        return
    counts = _encoder_steps(positions) if _ARMS_WITH_4096_COUNTS.search(robot_type) else None
    if layout.position_unit:
        if counts is not None and layout.position_unit == "deg":
            size = np.radians(counts) / _COUNT
            if not np.allclose(size, 1, atol=0.01):
                yield (
                    f"by the encoders' steps, these are no degrees, and angles come out {size.min():.2f} to "
                    f"{size.max():.2f} times too large: leave out --position-unit to go by the steps"
                )
        return
    largest = max(np.abs(each).max(initial=0) for each in positions)
    if counts is not None and largest > _LARGEST_ANGLE and not layout.scale and "qd" not in source.settings:
        source.settings["scale"] = {"q": (_COUNT / counts).tolist()}
        source.format += ", in units that the encoders' steps tell"
    elif largest > _LARGEST_ANGLE and not layout.gears:  # a motor makes many turns
        raise InputError(
            f"LeRobot records no units, and positions of up to {largest:.4g} are hardly radians. "
            "If they are degrees, pass --position-unit deg (position_unit='deg'). If the robot ran "
            "without use_degrees, -100 to 100 spans each joint's calibrated range: give the radians "
            "per unit in a layout, as scale.q"
        )
    else:
        yield (
            "LeRobot records no units, so the positions are taken to be radians: pass --position-unit rad "
            "if they are, or give the radians per unit of normalised ones in a layout, as scale.q"
        )


def _positions(source: Source, layout: Layout, max_gb: float) -> list[np.ndarray]:
    """Each joint's finite positions, as written."""
    try:
        picks = resolve(layout.q or source.settings["q"] or [], source.shapes, table=False)
    except LayoutNeeded:  # which is reported when the positions are read
        return []
    features = {pick.array for pick in picks}
    check_size(8 * sum(math.prod(source.shapes[feature]) for feature in features), max_gb)
    arrays = source.load(features)
    tables = [np.column_stack([arrays[pick.array]])[:, pick.columns] for pick in picks]
    return [column[np.isfinite(column)] for table in tables for column in table.T]


def _encoder_steps(positions: list[np.ndarray]) -> np.ndarray | None:
    """(joints,): one count in the file's units, if each joint's values show it by lying on a grid."""
    steps = []
    for column in positions:
        values = np.unique(column).astype(float)
        gaps = np.diff(values[np.abs(values) != 100])  # normalised values are clipped there
        if len(gaps) < 10:
            return None
        counts = np.rint(gaps / gaps.min())
        step = gaps.sum() / counts.sum()
        if np.abs(gaps / step - counts).max() > 0.05 or (counts == 1).sum() < 3:
            return None
        steps.append(step)
    return np.array(steps)
