"""Does a derivative prior from physics beat the plain one, or none? On real logs, from 100 rows to all.

Each task and size has one kinematic search and one fit of the linear terms, whose slopes make the prior.
Each seed has one warm start of the residuals, which the prior does not enter. The variants differ after it.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from runs import Results, experiment, mean_and_error, print_table
from tasks import TASKS
from torch import Tensor

import robodyn
from robodyn.bayes.arrays import seeded
from robodyn.bayes.derivative import DerivativePrior
from robodyn.bayes.last_layer import BayesianLastLayer
from robodyn.bayes.training import Training, train
from robodyn.evaluation.metrics import score
from robodyn.forward import regression
from robodyn.models.calibration import Calibration
from robodyn.models.fit import recipe, residuals
from robodyn.models.rows import Rows
from robodyn.models.term_sum import TermSum
from robodyn.models.terms.residual import ResidualTerm

CASES = [
    *product(["cartpole-gap"], ["100", "500", "all"], ["forward", "residual"]),
    *product(["ur10e-ptp"], ["100", "all"], ["forward"]),
    ("sarcos-gap", "100", "residual"),
]
PERIODS, SEEDS = {"cartpole-gap": 0.02, "ur10e-ptp": 0.01}, 5
PRIORS = ("none", "plain", "physics", "physics, 10 × the weight")
CONTROL = "plain, fixed, 10 × the weight"  # as strong as the last in a forward model, but without physics
SLOPE_ROWS, STEP = 2000, 0.01  # the slopes at an index point are those of the nearest of so many rows


class Start(NamedTuple):
    """A fit up to its residuals."""

    fits: list[TermSum]
    arguments: tuple  # the other ones of `train_residuals`
    unseen: list[Rows]  # by each refit
    physics: robodyn.InverseDynamics  # a model without residuals


def thinned(log: robodyn.Log, size: str) -> np.ndarray:
    return np.arange(len(log)) if size == "all" else np.arange(int(size)) * len(log) // int(size)


@lru_cache(1)
def start(task: str, size: str) -> Start:
    log, kept = TASKS[task]().train, []

    def keep(fits: list[TermSum], *arguments: object) -> None:
        kept.extend([deepcopy(fits), arguments])

    with (
        patch.object(recipe, "train_residuals", keep),
        patch.object(recipe, "calibrate", wraps=recipe.calibrate) as calibrate,
    ):
        model = recipe.fit_recipe(recipe.Recipe(), log.select(thinned(log, size)))
    for term in model.core.term_sum.residuals:
        model.core.calibration.trust[term.name].fill_(-30)
    return Start(*kept, [rows.at_most(2000) for _, rows in calibrate.call_args.args[0].values()], model)


def varied(prior: DerivativePrior, name: str, physics: Callable[[], dict]) -> DerivativePrior | None:
    if name in ("none", "plain"):
        return None if name == "none" else prior
    changes = {"noise_scaled": False} if name == CONTROL else physics()
    return replace(prior, weight=prior.weight * (1 if name == "physics" else 10), **changes)


def nearest(inputs: Tensor, values: Tensor) -> Callable[[Tensor], Tensor]:
    """For inputs (..., rows, k): the values (..., rows, outputs, k) of the row nearest to each point."""

    def at(points: Tensor) -> Tensor:
        index = torch.cdist(points, inputs.expand(*points.shape[:-2], -1, -1)).argmin(-1)
        return values.expand(*points.shape[:-2], -1, -1, -1).take_along_dim(index[..., None, None], -3)

    return at


def shaped_like(slopes: Tensor) -> Callable[[Tensor], Tensor]:
    """For slopes g: g gᵀ, plus their mean squares and a floor. Its mean trace is the identity's."""
    typical = slopes.square().mean(-3, keepdim=True)
    typical = typical + 0.05 * typical.mean(-1, keepdim=True) + 1e-12
    size = (slopes.square().mean(-3, keepdim=True) + typical).mean(-1)[..., None, None]
    return lambda g: (g[..., None] * g[..., None, :] + torch.diag_embed(typical)) / size


def residual_prior(fit: TermSum, term: ResidualTerm, rows: Rows) -> dict:
    """A residual is the error of the physics, so its slopes should be shaped like those of the physics."""
    rows, scales = rows.at_most(SLOPE_ROWS), fit.scales
    state, units = torch.cat(rows[:3], 1), torch.cat([scales.spread, scales.speed, scales.acceleration])

    def examples(shift: Tensor) -> tuple[Tensor, Tensor]:
        moved = Rows(*(state + STEP * shift).chunk(3, 1))
        return term.examples(moved, scales, fit.linear_effort(moved))

    pairs = [(examples(shift), examples(-shift)) for shift in units.diag()]
    inputs, efforts = (torch.stack([up[i] - down[i] for up, down in pairs], -2) for i in range(2))
    slopes = (torch.linalg.pinv(inputs, rtol=1e-3) @ efforts).mT  # by the term's own inputs
    at, covariance = nearest(examples(0 * units)[0], slopes), shaped_like(slopes)
    return {"covariance": lambda points: covariance(at(points))}


def residual_scores(task: str, size: str, seed: int) -> dict:
    begun, test, warm, figures = start(task, size), TASKS[task]().test, {}, {}
    (leftovers, schedules, _, *others), whole = begun.arguments, begun.fits[0]
    physics = lru_cache(lambda term: residual_prior(whole, term, leftovers[0][0]))
    for name in PRIORS:

        def from_warm(layer: BayesianLastLayer, x: Tensor, y: Tensor, own: Training, *_: object) -> None:
            term = next(term for term in whole.residuals if term.size == layer.network.size)
            if term not in warm:
                train(layer, x, y, replace(own, steps=0), seeded(seed))
                warm[term] = deepcopy(layer.state_dict())
            layer.load_state_dict(warm[term])
            prior = varied(own.derivative_prior, name, lambda: physics(term))  # noqa: B023
            train(layer, x, y, replace(own, warm_start_steps=0, derivative_prior=prior), seeded(seed))

        fit, *refits = fits = deepcopy(begun.fits)
        with patch.object(residuals, "train", from_warm), torch.no_grad():
            residuals.train_residuals(fits, leftovers, schedules, seeded(seed), *others)
            for each, (rows, _) in zip(fits, leftovers, strict=True):
                each.absorb(rows)
            held_out = [(refit(rows), rows.effort) for refit, rows in zip(refits, begun.unseen, strict=True)]
            calibration = Calibration(fit.spec).fit(held_out, range(len(test.joints)))
            metrics = score(calibration(fit(Rows.of(test, fit.scales.effort))), test.tau, test.joints)
        figures[name] = [metrics.log_likelihood, metrics.rmse, metrics.coverage]
    return figures


def transitions(log: robodyn.Log, rows: np.ndarray) -> tuple[Tensor, Tensor]:
    """Of those rows that have a next one: the state and the action, and the change of velocity."""
    rows = np.intersect1d(rows, np.flatnonzero(np.diff(log.episode) == 0))
    x = np.c_[log.q[rows], log.qd[rows], log.tau[rows][:, list(log.actuated)]]
    return torch.tensor(x).float(), torch.tensor(log.qd[rows + 1] - log.qd[rows]).float()


def observed(x: Tensor, continuous: tuple[bool, ...]) -> Tensor:
    """With a sine and a cosine for each angle that wraps around."""
    turns = torch.tensor([*continuous, *[False] * (x.shape[1] - len(continuous))])
    return torch.cat([x[:, ~turns], x[:, turns].sin(), x[:, turns].cos()], 1)


@lru_cache(1)
def forward_slopes(task: str, size: str) -> tuple[Tensor, Tensor]:
    """Inputs (rows, k), and the slopes (rows, joints, k) of the physics' change of velocity."""
    log, model = TASKS[task]().train, start(task, size).physics
    x, joints = transitions(log, thinned(log, size))[0], len(log.joints)
    x, dynamics = x[:: 1 + len(x) // SLOPE_ROWS], robodyn.forward_model(model, PERIODS[task])

    def both(moved: Tensor) -> tuple[Tensor, Tensor]:
        state, action = moved[:, : 2 * joints], moved[:, 2 * joints :]
        return observed(moved, model.core.topology.continuous), (dynamics(state, action) - state)[:, joints:]

    pairs = [(both(x + shift), both(x - shift)) for shift in (STEP * x.std(0)).diag()]
    inputs, changes = (torch.stack([up[i] - down[i] for up, down in pairs], -2) for i in range(2))
    return both(x)[0], (torch.linalg.pinv(inputs) @ changes).mT


def forward_scores(task: str, size: str, seed: int) -> dict:
    """Of the regression inside the black-box `fit_forward`. Here physics gives the prior its mean too."""
    split, continuous, figures = TASKS[task](), start(task, size).physics.core.topology.continuous, {}
    x, y = transitions(split.train, thinned(split.train, size))
    query, truth = transitions(split.test, thinned(split.test, "all"))
    x, query, (inputs, slopes) = (
        observed(x, continuous),
        observed(query, continuous),
        forward_slopes(task, size),
    )
    for name in (*PRIORS, CONTROL):
        model = regression.Regression(x.shape[1], y.shape[1])

        def physics(model: regression.Regression = model) -> dict:
            left = (slopes * model.x_scale - model.trend[-x.shape[1] - 1 : -1].T) / model.y_scale[:, None]
            at, covariance = nearest((inputs - model.x_mean) / model.x_scale, left), shaped_like(left)
            return {"mean": at, "covariance": lambda points: covariance(at(points)), "noise_scaled": False}

        def with_prior(
            layer: BayesianLastLayer, x: Tensor, y: Tensor, own: Training, *others: object
        ) -> None:
            prior = varied(own.derivative_prior, name, physics)  # noqa: B023
            train(layer, x, y, replace(own, derivative_prior=prior), *others)

        with patch.object(regression, "train", with_prior):
            model.fit(x, y, seeded(seed))
        prediction = model.predict(query)
        (low, high), errors = prediction.interval(0.95), (prediction.mean - truth).square().mean(0).sqrt()
        scores = prediction.log_prob(truth), errors.log().mean().exp(), (low <= truth) & (truth <= high)
        figures[name] = [values.float().mean().item() for values in scores]
    return figures


@experiment
def main(quick: bool, folder: Path) -> None:
    results = Results(folder, "derivative-prior", quick)
    kinds = {"forward": forward_scores, "residual": residual_scores}
    cases = CASES[:2] if quick else CASES
    jobs = [(*case, seed) for case in cases for seed in range(1 if quick else SEEDS)]
    results.complete(jobs, lambda task, size, kind, seed: kinds[kind](task, size, seed))
    for kind, names in (("residual", PRIORS), ("forward", (*PRIORS, CONTROL))):
        rows = []
        for case in (case for case in cases if case[2] == kind):
            none, *others = (results.of(name, *case) for name in names)
            rows.append([f"`{case[0]}`", case[1], f"{mean_and_error(none[:, 0])}, {none[:, 2].mean():.0%}"])
            for own in others:
                ratio, gain = np.exp(np.log(own[:, 1] / none[:, 1]).mean()), own[:, 0] - none[:, 0]
                rows[-1].append(f"{mean_and_error(gain)}, ×{ratio:.2f}, {own[:, 2].mean():.0%}")
        print_table(
            [f"Task, {kind}", "Rows", "No prior: LL, coverage", *map(str.capitalize, names[1:])], rows
        )


if __name__ == "__main__":
    main()
