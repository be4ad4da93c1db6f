"""The small charts of a report: calibration, and what the effort is made of."""

from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from robodyn.report.figures import STYLE

PART_COLOURS = ("#08519c", "#6baed6", "#8c6bb1", "#fd8d3c", "#fdd0a2", "#41ab5d", "#bdbdbd")


@rc_context(STYLE)
def calibration_figure(
    levels: Sequence[float], coverage: dict[str, np.ndarray], what: str = "efforts"
) -> Figure:
    """A line per name: the share of efforts inside the central interval of each level."""
    figure = Figure(figsize=(12, 3.8))
    panel = figure.subplots()
    panel.set_anchor("W")
    ideal = panel.plot([0, 1], [0, 1], color="#999999", lw=1, ls="--")
    lines = [panel.plot(levels, shares, marker=".", lw=1.2)[0] for shares in coverage.values()]
    panel.set(
        xlabel="level of the interval", ylabel=f"{what} inside it", xlim=(0, 1), ylim=(0, 1.01), aspect=1
    )
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    panel.legend([*lines, *ideal], [*coverage, "ideal"], loc="center left", bbox_to_anchor=(1.05, 0.5))
    return figure


@rc_context(STYLE)
def composition_figure(names: Sequence[str], shares: dict[str, np.ndarray]) -> Figure:
    """A bar per joint. Negative shares go to the left."""
    figure = Figure(figsize=(12, 1.1 + 0.32 * len(names)))
    panel = figure.subplots()
    places = np.arange(len(names))
    left, right = np.zeros((2, len(names)))
    for (part, share), colour in zip(shares.items(), PART_COLOURS, strict=False):
        panel.barh(places, share, left=np.where(share < 0, left, right), color=colour, label=part)
        left, right = left + np.minimum(share, 0), right + np.maximum(share, 0)
    panel.set_yticks(places, names)
    panel.invert_yaxis()
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=len(shares))
    return figure
