"""A given period takes the place of the file's clock. Where the two disagree, one of them is wrong."""

from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from robodyn.errors import InputError
from robodyn.logs.detection import complete_layout
from robodyn.logs.extract import extract
from robodyn.logs.formats.source import Source
from robodyn.logs.layout import Layout, Selector
from robodyn.logs.si_units import convert_to_si
from robodyn.logs.units import CLOCK_UNITS

TOLERANCE = 0.05
TICKS = np.array([1, *CLOCK_UNITS])  # s: a file need not state its clock's unit


def contradiction(source: Source, layout: Layout, clock: Selector | None, max_gb: float) -> str | None:
    """What is wrong with the complete layout's period. Without a selector, the clock is looked for."""
    if layout.period is None or layout.t or clock == "":
        return None
    with suppress(InputError):  # a clock that cannot be read is a good reason to give a period
        open_clock = replace(layout, t=clock or None, period=None, qd="", qdd="", tau="", target="")
        if (timed := complete_layout(source, open_clock, given=["q"])).t:
            columns = extract(source, timed, max_gb)
            convert_to_si(columns, timed)
            steps = np.diff(columns.values["t"][:, 0])[np.diff(columns.group) == 0]
            return _compare(steps[np.isfinite(steps) & (steps >= 0)], layout.period, columns.labels["t"][0])
    return None


def _compare(steps: np.ndarray, period: float, label: str) -> str | None:
    if not steps.any():
        return None
    # Pauses spoil the mean step, and bursts or a coarse clock the median.
    usual = np.array([np.median(steps), steps.mean()])
    if (np.abs(usual[:, None] * TICKS / period - 1) <= TOLERANCE).any():
        return None
    return (
        f"the period of {period:g} s contradicts the clock {label}, which advances by "
        f"{usual[0] or usual[1]:.3g} per row: leave out --period, or pass --t '' if the clock is wrong"
    )
