"""Kernels that find structure: extrapolate the CO2 series, and describe a real joint's torque residual."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tasks
from matplotlib.figure import Figure
from paper.problems import Problem, data_file, mauna_loa
from runs import Results, draw_band, experiment, mean_and_error, print_table, scores

from priors.description import describe
from priors.gp import GaussianProcess
from priors.kernel_network import NeuralKernelNetwork
from priors.kernel_search import KernelSearch

MODELS = {
    "GP RBF": GaussianProcess,
    "Neural kernel network": partial(NeuralKernelNetwork, steps=400),
    "Kernel search": KernelSearch,
}
SEEDS = 3  # the search draws nothing, so it runs once
RESIDUAL_ROWS, JOINT = 450, 1


def last_third(x: np.ndarray, y: np.ndarray) -> Problem:
    return Problem.without(np.arange(len(x)) >= 2 * len(x) / 3, x.reshape(len(x), -1), y)


def torque_residual() -> Problem:
    """The UR10e shoulder's torque from its current, less that of the controller's rigid-body model."""
    log = tasks.raw_ur10e("excitation")
    path = data_file("ur10e", f"ur-{tasks.UR10E_RUNS['excitation']}.csv")
    planned = np.loadtxt(path, delimiter=",", usecols=25 + JOINT)
    kept = np.linspace(0, len(log) - 1, RESIDUAL_ROWS).astype(int)
    return last_third(np.c_[log.q[:, JOINT], log.qd[:, JOINT]][kept], (log.tau[:, JOINT] - planned)[kept])


def simulated_series() -> Problem:
    year = np.arange(60) / 10
    return last_third(year, np.random.default_rng(0).normal(year + np.sin(2 * np.pi * year), 0.1))


# Each problem, its inputs' names and units, and its target's unit.
PROBLEMS = {
    "CO2": (lambda: last_third(*mauna_loa()), [("time", "years")], "ppm"),
    "Torque residual": (torque_residual, [("position", "rad"), ("speed", "rad/s")], "N m"),
    "Simulated series": (simulated_series, [("time", "years")], "ppm"),
}


def run(problem: str, model: str, seed: int, quick: bool) -> dict[str, Any]:
    load, inputs, unit = PROBLEMS[problem]
    data, regressor = load(), MODELS[model](seed=seed)
    if quick:
        data = Problem(*(array[:: 1 + len(array) // 50] for array in data))
        regressor.steps, regressor.rounds = 2, 1
    prediction = regressor.fit(data.x, data.y).predict(data.test_x)
    figures = scores(prediction, data.test_y) | {
        "mean": prediction.mean.tolist(),
        "std": prediction.std.tolist(),
    }
    if isinstance(regressor, KernelSearch):
        figures |= {"words": describe(regressor, inputs, unit), "candidates": regressor.candidates}
    return figures


def plot(results: Results, problem: str) -> Figure:
    data, figure = PROBLEMS[problem][0](), Figure((11, 3), layout="constrained")
    for axes, model in zip(figure.subplots(1, len(MODELS), sharey=True), MODELS, strict=True):
        mean, std = (results.of(name, problem, model)[0] for name in ("mean", "std"))
        axes.plot(np.r_[data.x, data.test_x], np.r_[data.y, data.test_y], "k", linewidth=0.6)
        draw_band(axes, data.test_x, mean, std)
        axes.set(title=model, xlabel="Year")
    figure.axes[0].set(ylabel="CO2, ppm", ylim=(data.y.min() - np.ptp(data.y) / 5, None))
    return figure


@experiment
def main(quick: bool, folder: Path) -> None:
    problems = ["Simulated series"] * quick + ["CO2", "Torque residual"] * (
        not quick or "ROBODYN_DATA" in os.environ
    )
    jobs = [
        (problem, model, seed)
        for seed in range(1 if quick else SEEDS)
        for problem in problems
        for model in MODELS
        if seed == 0 or MODELS[model] is not KernelSearch
    ]
    results = Results(folder, "structure", quick)
    results.complete(jobs, partial(run, quick=quick))
    for problem in problems:
        figures = ("log_likelihood", 2), ("rmse", 2), ("seconds", 0)
        rows = [
            [model, *(mean_and_error(results.of(name, problem, model), digits) for name, digits in figures)]
            for model in MODELS
        ]
        print_table([problem, "Log-likelihood", "RMSE", "Seconds"], rows)
        print(f"The best of {results.of('candidates', problem, 'Kernel search')[0]} kernels:\n")
        print(
            *(f"- {words}" for words in results.of("words", problem, "Kernel search")[0]),
            sep="\n",
            end="\n\n",
        )
    results.save_plot(plot(results, problems[0]))


if __name__ == "__main__":
    main()
