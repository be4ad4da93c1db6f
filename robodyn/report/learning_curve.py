"""Each episode's return over the steps taken so far."""

from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from robodyn.control.episodes import Episode
from robodyn.report.figures import LINE, STYLE, save_figure
from robodyn.storage.atomic import PathArg


@rc_context(STYLE)
def plot_learning_curve(
    path: PathArg, episodes: Sequence[Episode], title: str, overwrite: bool = False
) -> None:
    steps = np.cumsum([len(episode.actions) for episode in episodes])
    returns = np.array([episode.rewards.sum() for episode in episodes])
    planned = np.array([episode.planned for episode in episodes])
    figure = Figure(figsize=(6, 3.6))
    panel = figure.subplots()
    panel.plot(steps, returns, color=LINE, lw=1)
    for chosen, fill, label in ((~planned, "white", "random episode"), (planned, LINE, "planned episode")):
        panel.plot(steps[chosen], returns[chosen], "o", color=LINE, markerfacecolor=fill, label=label)
    panel.set(title=title, xlabel="steps in the environment", ylabel="return", xlim=(0, None))
    panel.legend(loc="lower right")
    save_figure(path, figure, overwrite)
