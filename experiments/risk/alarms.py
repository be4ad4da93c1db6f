"""How soon the monitor reports a step in one effort, on real logs that the model was not fitted on."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

import numpy as np
import tasks
from runs import fitted, print_table

import robodyn
from robodyn.logs.log import build_log, signals_of

SIZES = (0.25, 0.5)  # of the joint's largest effort in the fitted log
JOINTS, ONSETS = 3, 20  # the first joints are pushed, each at so many times
LEAD, PATIENCE = 0.6, 0.3  # s, before and after an onset

Case = tuple[str, robodyn.InverseDynamics, robodyn.Log, robodyn.Log]  # with the fitted and the watched log


def as_logged(log: robodyn.Log, every: int = 1) -> robodyn.Log:
    """Without accelerations, which no sensor gives."""
    signals = {name: values[::every] for name, values in signals_of(log).items() if name != "qdd"}
    return build_log(signals, log.episode[::every], log.joints)


def cases() -> Iterator[Case]:
    tx40 = tasks.recorded("tx40/pos_read_data.csv", "tx40/curr_data.csv", layout="tx40")
    early, late = tx40.select(tx40.t < 5), tx40.select(tx40.t >= 5)
    model = fitted("tx40-early", early)
    yield "TX40, positions only, 5 kHz", model, early, late
    yield "TX40, every fifth row", model, early, as_logged(late, 5)
    first, again, faster = (as_logged(tasks.kuka(run)) for run in (1, 2, 3))
    model = fitted("kuka-raw", first)
    yield "KUKA, 200 Hz, the same motion", model, first, again
    yield "KUKA, twice as fast", model, first, faster
    train = tasks.raw_ur10e(*tasks.UR10E_FITTED)
    yield "UR10e, 100 Hz, point to point", fitted("ur10e", train), train, tasks.raw_ur10e("point to point")


def alarms(monitor: robodyn.Monitor, log: robodyn.Log, tau: np.ndarray, rows: range) -> np.ndarray:
    monitor.reset()
    qd = [None] * len(log) if log.qd is None else log.qd
    return np.array(["anomalies" in monitor.step(log.q[row], qd[row], tau=tau[row]).reasons for row in rows])


def waits(monitor: robodyn.Monitor, log: robodyn.Log, period: float, pushes: np.ndarray) -> str:
    """The median and the 90th percentile, in ms. `pushes` has a size per joint."""
    lead, patience, found = round(LEAD / period), round(PATIENCE / period), []
    for joint in range(JOINTS):
        for onset in np.linspace(lead, len(log) - patience, ONSETS).astype(int):
            tau = log.tau.copy()
            tau[onset:, joint] += pushes[joint]
            raised = alarms(monitor, log, tau, range(onset - lead, onset + patience))[lead:]
            found.append(1e3 * period * raised.argmax() if raised.any() else np.inf)
    quantiles = np.quantile(found, [0.5, 0.9], method="higher")
    return ", ".join(f"{wait:.0f}" if np.isfinite(wait) else "never" for wait in quantiles)


if __name__ == "__main__":
    rows = []
    for name, model, train, log in cases():
        period, largest = float(np.median(np.diff(log.t)).round(4)), np.abs(train.tau).max(axis=0)
        without = deepcopy(model)
        without.core.baseline = replace(model.core.baseline, observer=None)
        monitor, delayed = robodyn.Monitor(model, period), robodyn.Monitor(without, period)
        false = alarms(monitor, log, log.tau, range(len(log))).sum()
        pushed = [waits(monitor, log, period, size * largest) for size in SIZES]
        rows.append(
            [name, f"{false} of {len(log):,}", *pushed, waits(delayed, log, period, SIZES[-1] * largest)]
        )
    sizes = [f"A step of {size:.0%}" for size in SIZES]
    print_table(["Watched log", "False alarms", *sizes, "The same, without the observer"], rows)
