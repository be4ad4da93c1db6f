"""Score the default model, its ablations and the baselines on real logs, and print the tables of the docs.

Each finished fit is appended to the results file, and is not repeated until the code changes.
"""

import json
import multiprocessing
import warnings
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import ablations
import baselines
import click
import numpy as np
import physics_baselines
import torch
from runs import BUILD, code_digest, print_table
from tasks import GROUPS, TASKS, urdf_of
from tqdm import tqdm

import robodyn
from robodyn.evaluation.metrics import score

Job = tuple[str, str, int, str]  # model, task, seed, device
Scores = dict[tuple[str, str], np.ndarray]  # (model, task) -> (seeds, 4): LL, RMSE, coverage, worst joint's
PARTS = {
    "robodyn": ["robodyn"],
    "baselines": list(baselines.BASELINES),
    "physics": list(physics_baselines.NAMES),
    "ablations": ["ablations"],
}


def run(job: Job) -> dict:
    model, task, seed, device = job
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", robodyn.RobodynWarning)
    split = train, test = TASKS[task]()
    if model == "robodyn":
        predictions = [(model, robodyn.fit(train, seed, device=device).predict(test.q, test.qd, test.qdd))]
    elif model == "ablations":
        predictions = list(ablations.predictions(split, seed, device))
    elif model in physics_baselines.NAMES:
        found = physics_baselines.predict(model, split, urdf_of(task), seed, device)
        predictions = [] if found is None else [(model, found)]
    else:
        predictions = [(model, baselines.predict(model, split, seed, device))]
    figures = {}
    for name, prediction in predictions:
        metrics = score(prediction, test.tau, test.joints)
        worst = min(joint.coverage["95%"] for joint in metrics.joints)
        figures[name] = [metrics.log_likelihood, metrics.rmse, metrics.coverage, worst]
    return {"job": job, "code": code_digest(), "figures": figures}


def span(shares: np.ndarray) -> str:
    low, high = f"{100 * shares.min():.0f}", f"{100 * shares.max():.0f}"
    return f"{low}%" if low == high else f"{low}–{high}%"


def against_peers(scores: Scores, model: str, tasks: Sequence[str]) -> list[str]:
    """The gain in log-likelihood and the ratio of RMSEs, against each task's best peer in that figure."""
    own = np.array([scores[model, task].mean(0) for task in tasks])
    peers = np.array([[scores[peer, task].mean(0) for peer in baselines.PEERS] for task in tasks])
    gain, ratio = own[:, 0] - peers[..., 0].max(1), own[:, 1] / peers[..., 1].min(1)
    return [f"{gain.mean():+.2f}", f"×{np.exp(np.log(ratio).mean()):.2f}"]


def coverages(scores: Scores, model: str, tasks: Sequence[str]) -> list[str]:
    """The range over tasks and seeds, and the worst joint in any of them."""
    runs = np.concatenate([scores[model, task] for task in tasks])
    return [span(runs[:, 2]), f"{runs[:, 3].min():.0%}"]


def print_tables(scores: Scores, group: Sequence[str]) -> None:
    tasks = [task for task in group if ("robodyn", task) in scores]
    rows = []
    for task in tasks:
        likelihood, rmse = scores["robodyn", task].T[:2]
        spread = f" ± {likelihood.std(ddof=1):.2f}" if len(likelihood) > 1 else ""
        figures = [f"{likelihood.mean():.2f}{spread}", f"{rmse.mean():.3g}"]
        rows.append([f"`{task}`", *figures, *coverages(scores, "robodyn", [task])])
    own_header = ["Task", "LL", "RMSE", "Coverage", "Worst joint"]
    if not tasks or any((peer, task) not in scores for peer in baselines.PEERS for task in tasks):
        print_table(own_header, rows)
        return
    for task, row in zip(tasks, rows, strict=True):
        peer = max(baselines.PEERS, key=lambda name: scores[name, task][:, 0].mean())
        row += [*against_peers(scores, "robodyn", [task]), f"{peer} ({scores[peer, task][:, 2].mean():.0%})"]
    print_table([*own_header, "LL gain", "RMSE ratio", "Best peer in LL (coverage)"], rows)
    header = ["LL gain", "RMSE ratio", "Coverage", "Worst joint"]
    for title, models in (("Model", ["robodyn", *baselines.BASELINES]), ("Without", ablations.NAMES)):
        complete = [model for model in models if all((model, task) in scores for task in tasks)]
        rows = [
            [model, *against_peers(scores, model, tasks), *coverages(scores, model, tasks)]
            for model in complete
        ]
        print_table([title, *header], rows)


def print_physics_table(scores: Scores) -> None:
    def cell(model: str, task: str) -> str:
        return (
            "{:.2f}, {:.3g}, {:.0%}".format(*scores[model, task].mean(0)) if (model, task) in scores else ""
        )

    rows = [[f"`{task}`", *(cell(model, task) for model in physics_baselines.NAMES)] for task in TASKS]
    print_table(["LL, RMSE, coverage", *physics_baselines.NAMES], [row for row in rows if any(row[1:])])


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--tasks", "chosen", multiple=True, default=["main"], type=click.Choice([*GROUPS, *TASKS]))
@click.option("--seeds", default=1, show_default=True)
@click.option("--device", default="cpu", show_default=True)
@click.option("--processes", default=2, show_default=True)
@click.option("--results", type=Path, default=BUILD / "accuracy.jsonl", show_default=True)
def main(
    parts: Sequence[str], chosen: Sequence[str], seeds: int, device: str, processes: int, results: Path
) -> None:
    results.parent.mkdir(parents=True, exist_ok=True)
    results.touch()
    records = [json.loads(line) for line in results.read_text().splitlines()]
    if stale := sum(record.get("code") != code_digest() for record in records):
        click.echo(f"The code has changed since {stale} of the stored fits, so they are left out.", err=True)
    records = [record for record in records if record.get("code") == code_digest()]
    models = [model for part in parts for model in PARTS[part]]
    tasks = [task for name in chosen for task in GROUPS.get(name, [name])]
    done = {tuple(record["job"]) for record in records}
    if jobs := [job for job in product(models, tasks, range(seeds), [device]) if job not in done]:
        TASKS[tasks[0]]()  # says so now if the data are missing
        with multiprocessing.get_context("spawn").Pool(processes) as pool, results.open("a") as file:
            for record in tqdm(pool.imap_unordered(run, jobs), total=len(jobs), disable=None):
                records.append(record)
                print(json.dumps(record), file=file, flush=True)

    runs = defaultdict(list)
    for record in records:
        for model, figures in record["figures"].items():
            if record["job"][3] == device:
                runs[model, record["job"][1]].append(figures)
    scores = {key: np.array(figures) for key, figures in runs.items()}
    for group in GROUPS.values():
        print_tables(scores, list(group))
    print_physics_table(scores)


if __name__ == "__main__":
    main()
