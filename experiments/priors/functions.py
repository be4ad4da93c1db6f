"""A prior over weights against priors over functions, on simulated x³, a sine and a pendulum's swing."""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import click
import numpy as np
from gpytorch.kernels import ScaleKernel
from matplotlib.figure import Figure
from paper.networks import MFVI
from runs import Results, draw_band, experiment, mean_and_error, print_table, scores
from torch import Tensor

from priors.functional import FunctionalBNN
from priors.gp import ExactGP, GaussianProcess
from priors.primitives import periodic, squared_exponential, strongest_period
from priors.sampled import FAMILIES

PRIORS = ("Weights (MFVI)", "GP", "Samples")
NETWORKS = {"1 × 50": (50,), "2 × 50": (50, 50), "3 × 100": (100, 100, 100)}
CASES = [*(("x³", size) for size in NETWORKS), ("Periodic", "2 × 50"), ("Pendulum", "2 × 50")]
STEPS = 2000


class PeriodicGP(GaussianProcess):
    def _learned(self, x: Tensor, y: Tensor) -> ExactGP:
        wave, drift = periodic(strongest_period(x[:, 0], y)), squared_exponential(1.0)
        return self._descended(ExactGP(ScaleKernel(wave) + ScaleKernel(drift)), x, y)


def run(name: str, size: str, prior: str, seed: int, quick: bool) -> dict[str, Any]:
    family, settings = (
        FAMILIES[name],
        {"hidden": NETWORKS[size], "steps": 2 if quick else STEPS, "seed": seed},
    )
    if prior == "GP":
        gp = (PeriodicGP if name == "Periodic" else GaussianProcess)(steps=2 if quick else 100)
        regressor = FunctionalBNN(prior=gp, **settings)
    elif prior == "Samples":
        regressor = FunctionalBNN(prior=family.prior, noise=family.noise, **settings)
    else:
        regressor = MFVI(noise=family.noise, **settings)
    data = family.problem(seed)
    prediction = regressor.fit(data.x, data.y).predict(data.test_x)
    return scores(prediction, data.test_y) | {
        "mean": prediction.mean.tolist(),
        "std": prediction.std.tolist(),
    }


def plot(results: Results) -> Figure:
    figure = Figure((12, 5.5), layout="constrained")
    grid = figure.subplots(len(PRIORS), len(CASES), sharex="col", sharey="col")
    for axes, (prior, (name, size)) in zip(grid.flat, product(PRIORS, CASES), strict=True):
        data, truth = FAMILIES[name].problem(0), FAMILIES[name].truth
        draw_band(
            axes, data.test_x, *(results.of(moment, name, size, prior)[0] for moment in ("mean", "std"))
        )
        axes.plot(data.test_x, truth(data.test_x), "k:", linewidth=0.8)
        axes.plot(data.x, data.y, "k.", markersize=3)
        axes.set_ylim(np.array([-1.6, 1.6]) * np.abs(data.test_y).max())
        axes.set(title=f"{name}, {size}" * (prior == PRIORS[0]), ylabel=prior * ((name, size) == CASES[0]))
    return figure


@experiment
@click.option("--runs", default=1, show_default=True, help="Seeds, each with its own data.")
def main(runs: int, quick: bool, folder: Path) -> None:
    results = Results(folder, "functions", quick)
    jobs = [
        (*case, prior, seed) for seed in range(1 if quick else runs) for case in CASES for prior in PRIORS
    ]
    results.complete(jobs, partial(run, quick=quick))
    for metric, title in (("log_likelihood", "Log-likelihood"), ("rmse", "RMSE")):
        rows = [
            [prior, *(mean_and_error(results.of(metric, *case, prior)) for case in CASES)] for prior in PRIORS
        ]
        print_table([f"{title}, by prior", *map(", ".join, CASES)], rows)
    results.save_plot(plot(results))


if __name__ == "__main__":
    main()
