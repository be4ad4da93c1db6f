"""A tracker against the frozen model on real logs, the cost of a tracked row, and a million rows."""

import time
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from runs import Results, experiment, fitted, print_table
from tasks import TASKS

import robodyn
from robodyn.evaluation.metrics import Metrics
from robodyn.logs.log import build_log, signals_of
from robodyn.models.adapt.tracked_model import filter_row
from robodyn.models.rows import Rows

# The rows per second of each task. The second group had no part in choosing the tracker's constants.
TUNED = {
    "sarcos-late": 10,
    "wam-time": 50,
    "kuka-fast": 200,
    "ur10e-ptp": 100,
    "cartpole-gap": 50,
    "ur10e-later": 100,
    "ur10-fast": 125,
}
UNTUNED = {"sarcos-early": 10, "panda-time": 30}
RATES, TIMED = TUNED | UNTUNED, "wam-time"


def model_of(task: str) -> robodyn.InverseDynamics:
    return fitted(task, TASKS[task]().train)


def later(task: str) -> robodyn.Log:
    """The test rows, played without their gaps."""
    log = TASKS[task]().test
    return build_log(signals_of(log) | {"t": np.arange(len(log)) / RATES[task]}, log.episode, log.joints)


def summary(metrics: Metrics) -> list[float]:
    worst = min(joint.coverage["95%"] for joint in metrics.joints)
    return [metrics.log_likelihood, metrics.rmse, metrics.coverage, worst]


def accuracy(task: str) -> dict:
    model, log = model_of(task), later(task)
    ahead = {"second": 1.0, "row": 1 / RATES[task]}
    tracked = {name: robodyn.Tracker(model).evaluate(log, seconds) for name, seconds in ahead.items()}
    return {name: summary(metrics) for name, metrics in (tracked | {"frozen": model.evaluate(log)}).items()}


def cost() -> dict:
    """Microseconds per row, as medians over interleaved rounds."""
    model, log = model_of(TIMED), later(TIMED)
    tracker, row, one = robodyn.Tracker(model), (log.q[0], log.qd[0], log.qdd[0]), log.select(slice(1))
    frozen, step = robodyn.realtime(model), robodyn.realtime(tracker)
    samples = cycle(list(zip(log.q, log.qd, log.qdd, log.tau, strict=True)))  # one row again would be frozen
    calls = {
        "`realtime(model)`": lambda: frozen(*row),
        "`realtime(tracker).observe`": lambda: step.observe(*next(samples)),
        "`tracker.observe` of a one-row log": lambda: tracker.observe(one),
    }
    rounds = np.zeros((15, len(calls)))
    for index in np.ndindex(rounds.shape):
        call, start = list(calls.values())[index[1]], time.process_time()
        for _ in range(200):
            call()
        rounds[index] = (time.process_time() - start) / 200 * 1e6
    return {"microseconds": dict(zip(calls, np.median(rounds, 0).tolist(), strict=True))}


def endurance(rows: int = 10**6) -> dict:
    """The log again and again, stamped at 1 kHz. A stable filter ends each round where it ended the last."""
    log, tracker, states = later(TIMED), robodyn.Tracker(model_of(TIMED)), []
    core, (q, qd, qdd, tau) = tracker.core, Rows.of(log, tracker.core.anchor).signals
    # Straight into the filter, because `observe` would see that the clock is not the motion's.
    row = filter_row(Rows(q, qd, qdd), tracker.model(q, qd, qdd), torch.full((len(log), 1), 1e-3))
    for _ in range(0, rows, len(log)):
        core.state.copy_(core.advanced(core.state, row, tau))
        states.append(core.filter.unpack(core.state.double()))
    variances = torch.linalg.eigvalsh(
        torch.stack([each.covariance[:, core.filter.square] for each in states])
    )
    change = (states[-1].weights - states[-2].weights).abs().max()
    return {"variances": [variances.min().item(), variances.max().item()], "change": change.item()}


@experiment
def main(quick: bool, folder: Path) -> None:
    results, tasks = Results(folder, "tracking", quick), [TIMED] if quick else list(RATES)
    others = {"cost": cost, "endurance": lambda: endurance(6000 if quick else 10**6)}
    jobs = [(name, 0) for name in (*tasks, *others)]
    results.complete(jobs, lambda name, _: others[name]() if name in others else accuracy(name))
    rows = []
    for task in tasks:
        frozen, second, row = (results.done[task, 0][name] for name in ("frozen", "second", "row"))
        rows.append([f"`{task}`", f"{frozen[0]:.2f}", f"{frozen[2]:.0%} ({frozen[3]:.0%})"])
        for likelihood, rmse, coverage, worst in (second, row):
            rows[-1] += [
                f"{likelihood - frozen[0]:+.2f}, ×{rmse / frozen[1]:.2f}",
                f"{coverage:.0%} ({worst:.0%})",
            ]
    print_table(
        ["Task", "Frozen: LL", "Coverage", "A second ahead", "Coverage", "A row ahead", "Coverage"], rows
    )
    times = results.done["cost", 0]["microseconds"]
    print_table(["Call", "µs"], [[name, f"{value:.1f}"] for name, value in times.items()])
    figures = results.done["endurance", 0]
    print("The covariance's eigenvalues stay from {:.1e} to {:.3f}.".format(*figures["variances"]))
    print(f"The last round changes a weight by {figures['change']:.1e} at most.")


if __name__ == "__main__":
    main()
