"""The paper's 1-D figure: what each model believes between and beyond two clusters of simulated data."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from runs import Results, draw_band, experiment

from paper.models import MODELS
from paper.problems import toy, toy_function

PANELS = [
    ["GBLL TA, plain", "GBLL LR, plain", "GP RBF", "MFVI TA"],
    ["LDGBLL TA, plain", "LDGBLL LR, plain", "Ensemble TA", "Dropout TA"],
]


def run(model: str, seed: int, quick: bool) -> dict[str, list[float]]:
    data, regressor = toy(seed), MODELS[model](seed=seed, **({"steps": 2} if quick else {}))
    prediction = regressor.fit(data.x, data.y).predict(data.test_x)
    return {"mean": prediction.mean.tolist(), "std": prediction.std.tolist()}


@experiment
def main(quick: bool, folder: Path) -> None:
    results, models = Results(folder, "toy", quick), np.ravel(PANELS).tolist()
    results.complete([(model, 0) for model in models], partial(run, quick=quick))
    data, figure = toy(0), Figure((11, 4.5), layout="constrained")
    for axes, model in zip(figure.subplots(2, 4, sharex=True, sharey=True).flat, models, strict=True):
        draw_band(axes, data.test_x, results.of("mean", model)[0], results.of("std", model)[0])
        axes.plot(data.test_x, toy_function(data.test_x), "k:", linewidth=0.8)
        axes.plot(data.x, data.y, "k.", markersize=2)
        axes.set(title=model, ylim=(-5, 5))
    results.save_plot(figure)


if __name__ == "__main__":
    main()
