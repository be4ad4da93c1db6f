"""Bayesian optimisation of sinc and Hartmann6, by expected improvement in BoTorch."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.model import Model
from botorch.optim import optimize_acqf
from botorch.test_functions import Hartmann
from gpytorch.mlls import ExactMarginalLogLikelihood
from runs import Results, experiment, mean_and_error, print_table
from torch import Tensor

from robodyn import LDTBLL, TBLL
from robodyn.adapters.botorch import LastLayerModel


class Objective(NamedTuple):
    """A function to maximise over the unit cube."""

    function: Callable[[Tensor], Tensor]  # (points, inputs) -> (points,)
    inputs: int
    best: float
    first: int  # random evaluations
    rounds: int


def sinc(unit: Tensor) -> Tensor:
    """sin u / u of u = 6(x − 1), for x from −2 to 2."""
    return torch.sinc(6 * (4 * unit[:, 0] - 2 - 1) / torch.pi)


HARTMANN = Hartmann(dim=6, negate=True)
OBJECTIVES = {
    "sinc": Objective(sinc, inputs=1, best=1.0, first=3, rounds=12),
    "Hartmann6": Objective(HARTMANN, inputs=6, best=HARTMANN.optimal_value, first=10, rounds=30),
}
LAST_LAYER = {"steps": 50, "learning_rate": 0.01, "validation_share": 0, "warm_start": True}
REGRESSORS = {
    "LDTBLL": partial(LDTBLL, **LAST_LAYER, index_points=8, noise_scaled=False),
    "TBLL": partial(TBLL, **LAST_LAYER),
}
MODELS = [*REGRESSORS, "GP", "Random"]


def gaussian_process(x: Tensor, y: Tensor) -> Model:
    """BoTorch's default."""
    model = SingleTaskGP(x, y[:, None])
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def most_promising(model: Model, x: Tensor, y: Tensor) -> Tensor:
    bounds = torch.tensor([[0.0], [1.0]]).to(x).expand(2, x.shape[1])
    search = {"num_restarts": 4, "raw_samples": 256, "options": {"maxiter": 30}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a line search that ends early, at the optimum
        return optimize_acqf(LogExpectedImprovement(model, y.max()), bounds, q=1, **search)[0]


def run(name: str, model: str, seed: int, quick: bool) -> dict[str, list[float]]:
    """The regret of the best point so far: at the start, which all models share, and after each round."""
    torch.manual_seed(seed)
    objective, settings = OBJECTIVES[name], {"steps": 2} if quick else {}
    regressor = REGRESSORS[model](seed=seed, **settings) if model in REGRESSORS else None
    x = torch.rand(objective.first, objective.inputs, dtype=torch.float64)
    for _ in range(1 if quick else objective.rounds):
        y = objective.function(x)
        if model == "Random":
            point = torch.rand_like(x[:1])
        else:
            surrogate = LastLayerModel(regressor.fit(x, y)) if regressor else gaussian_process(x, y)
            point = most_promising(surrogate, x, y)
        x = torch.cat([x, point])
    return {"regret": (objective.best - objective.function(x).cummax(0)[0])[objective.first - 1 :].tolist()}


@experiment
@click.option("--runs", default=5, show_default=True, help="Seeds.")
@click.option("--objective", "names", multiple=True, default=list(OBJECTIVES), type=click.Choice(OBJECTIVES))
def main(runs: int, names: tuple[str, ...], quick: bool, folder: Path) -> None:
    results = Results(folder, "optimisation", quick)
    jobs = [(name, model, seed) for seed in range(1 if quick else runs) for name in names for model in MODELS]
    results.complete(jobs, partial(run, quick=quick))
    columns = [
        (name, n)
        for name in names
        for n in ([1] if quick else [OBJECTIVES[name].rounds // 2, OBJECTIVES[name].rounds])
    ]
    rows = [
        [model, *(mean_and_error(results.of("regret", name, model)[:, n]) for name, n in columns)]
        for model in MODELS
    ]
    print_table(["Regret", *(f"{name}, {n} rounds" for name, n in columns)], rows)


if __name__ == "__main__":
    main()
