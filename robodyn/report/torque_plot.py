"""Efforts, or a twin's positions, over their predicted bands, with limits and events."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robodyn.bayes.prediction import Prediction
from robodyn.forward.twin.replay import Replay
from robodyn.logs.log import Log
from robodyn.report.figures import LINE, STYLE, save_figure
from robodyn.storage.atomic import PathArg

BAND, MEASURED, TARGET, LIMIT = "#9ecae1", "#222222", "#e08214", "#b2182b"
PLOTTED_POINTS = 600  # a longer log is drawn as the extremes of this many runs of rows


class Mark(NamedTuple):
    label: str
    colour: str
    where: np.ndarray  # (rows, joints), true for the rows to shade


class Signal(NamedTuple):
    """What is predicted. Arrays are (rows, joints)."""

    title: str
    units: tuple[str, ...]
    measured: np.ndarray | None
    target: np.ndarray | None = None

    @classmethod
    def of_replay(cls, replay: Replay) -> "Signal":
        measured = replay.measured if replay.is_recording else None
        return cls("Position", replay.log.joints.position_units, measured, replay.target)


def plot_torques(
    path: PathArg,
    log: Log,
    prediction: Prediction,
    title: str,
    overwrite: bool = False,
    signal: Signal | None = None,
) -> None:
    figure = torque_figure(log, prediction, signal=signal)
    figure.suptitle(title, parse_math=False)
    save_figure(path, figure, overwrite)


@rc_context(STYLE)
def torque_figure(
    log: Log,
    prediction: Prediction,
    limits: np.ndarray | None = None,
    marks: Sequence[Mark] = (),
    numbers: np.ndarray | None = None,
    rows: slice = slice(None),
    signal: Signal | None = None,
) -> Figure:
    """Per actuated joint: the signal and, if it was measured, the error, where the band is easier to see.

    The signal is by default the effort. Only `rows` are drawn. Without a steady clock, the axis shows their
    `numbers`.
    """
    signal = signal or Signal(log.joints.effort.capitalize(), log.joints.effort_units, log.tau)
    clocked = log.t is not None and bool(np.all(np.diff(log.t) >= 0)) and log.t[-1] > log.t[0]
    x = np.arange(len(log)) if numbers is None else numbers
    x = (log.t if log.t is not None and clocked else x)[rows]
    low, high = prediction.interval(0.95)
    driven = np.flatnonzero(log.actuated)
    figure = Figure(figsize=(12, 1.2 + 1.5 * len(driven)))
    grid = figure.subplots(len(driven), 1 if signal.measured is None else 2, sharex=True, squeeze=False)
    for joint, axes in zip(driven, grid, strict=True):
        mean = prediction.mean[rows, joint]
        if signal.target is not None:
            _trace(axes[0], x, signal.target[rows, joint], color=TARGET, lw=0.5, label="target")
        for panel, base in zip(axes, (0, mean), strict=False):
            band = _extremes(x, low[rows, joint] - base, high[rows, joint] - base)
            panel.fill_between(*band, color=BAND, lw=0, label="95% interval")
            if signal.measured is not None:
                measured = signal.measured[rows, joint] - base
                _trace(panel, x, measured, color=MEASURED, lw=0.5, alpha=0.7, label="measured")
            _trace(panel, x, mean - base, color=LINE, lw=1, label="predicted")
            for mark in marks:
                _shade(panel, x, mark.where[rows, joint], mark)
            panel.margins(x=0)
        if limits is not None:
            _draw_limit(axes[0], limits[joint])
        axes[0].set_ylabel(f"{log.joint_names[joint]}\n{signal.units[joint]}")
    for panel, title in zip(grid[0], (signal.title, "Difference from the prediction"), strict=False):
        panel.set_title(title, fontsize="medium")
    for panel in grid[-1]:
        panel.set_xlabel("time, s" if clocked else "row")
    shown = {
        label: handle
        for panel in grid[:, 0]
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    figure.legend(shown.values(), shown, loc="outside lower center", ncols=len(shown))
    return figure


def _extremes(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At most PLOTTED_POINTS points, with the lowest and highest value of the rows that each stands for."""
    starts = np.unique(np.arange(PLOTTED_POINTS) * len(x) // PLOTTED_POINTS)
    return x[starts], np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)


def _trace(panel: Axes, x: np.ndarray, values: np.ndarray, **style: Any) -> None:
    panel.fill_between(*_extremes(x, values, values), **style)


def _shade(panel: Axes, x: np.ndarray, where: np.ndarray, mark: Mark) -> None:
    places, _, marked = _extremes(x, where, where)
    edges = np.r_[places, x[-1]][np.flatnonzero(np.diff(np.r_[0, marked, 0]))].reshape(-1, 2)
    if len(edges):
        spans = [(start, end - start) for start, end in edges]
        across = panel.get_xaxis_transform()
        panel.broken_barh(
            spans, (0, 1), transform=across, color=mark.colour, lw=1, alpha=0.3, zorder=0, label=mark.label
        )


def _draw_limit(panel: Axes, limit: float) -> None:
    """Only on a side where it is near enough not to flatten the curves."""
    bottom, top = panel.get_ylim()
    for level in (limit, -limit):
        if abs(level - np.clip(level, bottom, top)) < top - bottom:
            panel.axhline(level, color=LIMIT, lw=1, ls="--", label="limit")
