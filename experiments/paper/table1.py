"""Table 1 of the paper: regression on four UCI sets, and across gaps in CO2 and three robots' logs.

Every cell gets its first run before any gets its second, so even a short run fills the tables.
"""

import os
import re
from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path

import click
import numpy as np
import pandas as pd
from runs import Results, experiment, mean_and_error, print_table, scores

import robodyn
from paper.models import ACTIVATIONS, MODELS
from paper.problems import GAPS, PROBLEMS, ROBOTS, UCI, Problem
from robodyn.storage.atomic import atomic_path

DEFAULT_MODEL = "robodyn"
PUBLISHED = pd.read_csv(Path(__file__).with_name("published.csv"), comment="#", index_col=["metric", "model"])
TOLERANCE = 0.15  # nat
QUICK_ROWS = 100


def run(model: str, problem: str, number: int, quick: bool) -> dict[str, float]:
    if model == DEFAULT_MODEL:
        (train, test), joint = ROBOTS[problem].logs(), ROBOTS[problem].joint
        p = robodyn.fit(train, seed=number).predict(test.q, test.qd, test.qdd)
        arrays = (array[:, joint] for array in (p.mean, p.epistemic_std, p.aleatoric_std))
        return scores(robodyn.Prediction(*arrays, (p.dof[joint],)), test.tau[:, joint])
    data = PROBLEMS[problem](number)
    if quick:
        data = Problem(*(array[:: 1 + len(array) // QUICK_ROWS] for array in data))
    regressor = MODELS[model](seed=number, **({"steps": 2} if quick else {}))
    return scores(regressor.fit(data.x, data.y).predict(data.test_x), data.test_y)


def published(metric: str, model: str, problem: str) -> str:
    return PUBLISHED.to_dict().get(problem, {}).get((metric, model.removesuffix(", plain")), "")


def figures(results: Results, metric: str, problems: Sequence[str]) -> list[list[str]]:
    """A row for each model: ours, with the paper's in brackets."""
    rows = []
    for model in [*MODELS, DEFAULT_MODEL]:
        ours = [results.of(metric, model, problem) for problem in problems]
        if counts := sorted({len(values) for values in ours} - {0}):
            theirs = (published(metric, model, problem) for problem in problems)
            cells = (mean_and_error(a) + f" ({b})" * bool(b) for a, b in zip(ours, theirs, strict=True))
            rows.append([model, "–".join(map(str, sorted({counts[0], counts[-1]}))), *cells])
    return rows


def print_claims(results: Results) -> None:
    """The LDGBLL's lead in log-likelihood: over the GBLL in the gaps, and over its published self on UCI."""
    rows = []
    for suffix, activation in product(("", ", plain"), ACTIVATIONS):
        model, cells = f"LDGBLL {activation}{suffix}", []
        for problem in [*GAPS, *UCI]:
            ours = results.of("log_likelihood", model, problem)
            if problem in GAPS:
                rival, least = results.of("log_likelihood", model.removeprefix("LD"), problem), 0.0
            else:
                figure = float(published("log_likelihood", model, problem).split()[0])
                rival, least = np.full_like(ours, figure), -TOLERANCE
            lead = ours[: len(rival)] - rival[: len(ours)]
            missed = len(lead) and lead.mean() <= least
            cells.append(f"**{mean_and_error(lead)}**" if missed else mean_and_error(lead))
        rows.append([model, *cells])
    print_table(["Lead, missed in bold", *GAPS, *UCI], rows)


@experiment
@click.option("--runs", default=3, type=click.IntRange(0, 20), show_default=True, help="Splits, or seeds.")
@click.option("--models", default="", help="A regular expression that finds the rows to run; all if unset.")
@click.option("--problems", default="", help="Likewise for the columns.")
def main(runs: int, models: str, problems: str, quick: bool, folder: Path) -> None:
    cells = [*product(MODELS, [*GAPS, *UCI]), *product([DEFAULT_MODEL], ROBOTS)]
    if quick:  # every model on simulated data, and one model on each real problem
        real = product(["LDGBLL TA"], [*GAPS, *UCI] if "ROBODYN_DATA" in os.environ else [])
        runs, cells = 1, [*product(MODELS, ["Simulated toy"]), *real]
    cells = [cell for cell in cells if re.search(models, cell[0]) and re.search(problems, cell[1])]
    results = Results(folder, "table1", quick)
    results.complete([(*cell, number) for number in range(runs) for cell in cells], partial(run, quick=quick))
    for group in (UCI, GAPS, ["Simulated toy"]):
        print_table(["Log-likelihood", "Runs", *group], figures(results, "log_likelihood", list(group)))
    errors = pd.DataFrame(figures(results, "rmse", [*UCI, *GAPS]), columns=["RMSE", "Runs", *UCI, *GAPS])
    with atomic_path(path := results.path.with_name(f"{results.path.stem}-rmse.csv")) as scratch:
        errors.to_csv(scratch, index=False)
    print(f"Wrote {path}\n")
    print_claims(results)


if __name__ == "__main__":
    main()
