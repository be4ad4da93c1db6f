"""Measured efforts over their predicted bands."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from robodyn.bayes.prediction import Prediction
from robodyn.errors import InputError
from robodyn.files import PathArg, atomic_path
from robodyn.logs.log import Log

FORMATS = (".png", ".pdf", ".svg")
BAND, LINE, MEASURED = "#9ecae1", "#08519c", "#222222"


@rc_context({"text.parse_math": False})  # joint names are text, whatever they hold
def plot_torques(path: PathArg, log: Log, prediction: Prediction, title: str) -> None:
    """A row per actuated joint: the effort, and beside it the error, where the band is easier to see."""
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"a plot's name must end in {', '.join(FORMATS)}, and {path} does not")
    assert log.tau is not None
    clocked = log.t is not None and bool(np.all(np.diff(log.t) > 0))
    x = log.t - log.t[0] if log.t is not None and clocked else np.arange(len(log))
    low, high = prediction.interval(0.95)
    driven = np.flatnonzero(log.actuated)
    figure = Figure(figsize=(12, 1.2 + 1.6 * len(driven)), layout="constrained")
    grid = figure.subplots(len(driven), 2, sharex=True, squeeze=False)
    for joint, axes in zip(driven, grid, strict=True):
        mean, measured = prediction.mean[:, joint], log.tau[:, joint]
        for panel, base in zip(axes, (0, mean), strict=True):
            panel.fill_between(
                x, low[:, joint] - base, high[:, joint] - base, color=BAND, lw=0, label="95% interval"
            )
            panel.plot(x, mean - base, color=LINE, lw=1, label="predicted")
            panel.plot(x, measured - base, ".", color=MEASURED, ms=1.2, label="measured")
            panel.margins(x=0)
            panel.spines[["top", "right"]].set_visible(False)
        axes[0].set_ylabel(f"{log.joint_names[joint]}\n{log.joints.effort_units[joint]}")
    grid[0, 0].set_title(log.joints.effort.capitalize(), fontsize="medium")
    grid[0, 1].set_title("Difference from the prediction", fontsize="medium")
    for panel in grid[-1]:
        panel.set_xlabel("time, s" if clocked else "row")
    figure.suptitle(title)
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3,
        frameon=False,
        markerscale=5,
    )
    with atomic_path(path) as scratch:
        figure.savefig(scratch, dpi=110)
