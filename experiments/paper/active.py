"""Active learning on the real cartpole logs: choose rows from 30 swing-ups, and test on the other 10."""

import os
from functools import partial
from pathlib import Path

import click
import numpy as np
import tasks
import torch
from priors.gp import GaussianProcess
from runs import Results, experiment, mean_and_error, print_table, scores

from paper.problems import Problem, state, toy
from robodyn import LDTBLL, TBLL
from robodyn.bayes.linalg import cholesky
from robodyn.bayes.selection import select

FIRST_ROWS, BATCH, ROUNDS, POOL_ROWS = 20, 20, 9, 1000
LAST_LAYER = {
    "steps": 100,
    "learning_rate": 0.01,
    "weight_decay": 0.3,
    "validation_share": 0,
    "warm_start": True,
}
LATENT = partial(LDTBLL, **LAST_LAYER, index_points=8, noise_scaled=False)


class SelectingGP(GaussianProcess):
    @torch.no_grad()
    def select(self, pool: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """On a finite pool a GP is a linear model, whose features are the rows of its covariance's root."""
        ratio = self.latent(self.standardised(pool)).covariance_matrix / self.gp.likelihood.noise
        indices, gains = select(cholesky(ratio + 1e-6 * torch.eye(len(pool))), count)
        return indices.numpy(), gains.numpy()


MODELS = {
    "LDTBLL": LATENT,
    "TBLL": partial(TBLL, **LAST_LAYER),
    "GP RBF": partial(SelectingGP, steps=40),
    "LDTBLL, random rows": LATENT,
}


def cartpole() -> Problem:
    log = tasks.cartpole()
    data = Problem.without(np.isin(log.episode, np.unique(log.episode)[30:]), state(log), log.tau[:, 0])
    stride = len(data.x) // POOL_ROWS
    return data._replace(x=data.x[::stride], y=data.y[::stride])


def run(model: str, seed: int, quick: bool) -> dict[str, list[float]]:
    data = toy(seed) if quick and "ROBODYN_DATA" not in os.environ else cartpole()
    regressor, rng = MODELS[model](seed=seed, **({"steps": 2} if quick else {})), np.random.default_rng(seed)
    # The first rows are one stretch of a recording, as they would be on a robot.
    chosen, curve = rng.integers(len(data.x) - FIRST_ROWS) + np.arange(FIRST_ROWS), []
    for _ in range(1 + (1 if quick else ROUNDS)):
        regressor.fit(data.x[chosen], data.y[chosen])
        curve.append(scores(regressor.predict(data.test_x), data.test_y))
        pool = np.setdiff1d(np.arange(len(data.x)), chosen)
        picks = (
            rng.permutation(len(pool))[:BATCH]
            if "random" in model
            else regressor.select(data.x[pool], BATCH)[0]
        )
        chosen = np.r_[chosen, pool[picks]]
    return {name: [point[name] for point in curve] for name in curve[0]}


@experiment
@click.option("--runs", default=5, show_default=True, help="Seeds.")
def main(runs: int, quick: bool, folder: Path) -> None:
    results = Results(folder, "active", quick)
    jobs = [(model, seed) for seed in range(1 if quick else runs) for model in MODELS]
    results.complete(jobs, partial(run, quick=quick))
    rounds = [1] if quick else [2, 4, ROUNDS]
    columns = [("rmse", "RMSE", 3, n) for n in rounds] + [("log_likelihood", "Log-likelihood", 2, rounds[-1])]
    rows = [
        [model, *(mean_and_error(results.of(name, model)[:, n], digits) for name, _, digits, n in columns)]
        for model in MODELS
    ]
    print_table(["Model", *(f"{title}, {FIRST_ROWS + n * BATCH} rows" for _, title, _, n in columns)], rows)


if __name__ == "__main__":
    main()
