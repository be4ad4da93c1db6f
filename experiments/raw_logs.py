"""Fits of raw real logs with no option set, beside least squares on states that were filtered for it.

Both are scored on those reference states of a later motion, against its unfiltered torques.
"""

import os
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import files
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import tasks
from physics_baselines import least_squares
from runs import kept, print_table
from scipy.signal import butter, sosfiltfilt
from tasks import Split

import robodyn
from robodyn import Log
from robodyn.evaluation.metrics import score
from robodyn.logs.log import build_log, signals_of

COMPARED_JOINTS, PUSH = 3, 0.5  # the first ones, which carry the arm; rad/s²
REFERENCE_ROWS = 5000


class RawTask(NamedTuple):
    split: Split
    urdf: Path
    cutoff: float  # Hz, of the reference states: several times the motion's highest frequency


def ur10e(train: str, test: str) -> RawTask:
    return RawTask(Split(tasks.raw_ur10e(train), tasks.raw_ur10e(test)), tasks.urdf_of("ur10e"), 5)


def tx40() -> RawTask:
    """Five seconds, and the next two and a half. The arm rests after that."""
    log = tasks.recorded("tx40/pos_read_data.csv", "tx40/curr_data.csv", layout="tx40")
    urdf = Path(os.environ["ROBODYN_DATA"], "tx40/tx40_mdh_modified.urdf")
    return RawTask(Split(log.select(slice(25_000)), log.select(slice(25_000, 37_500))), urdf, 25)


def bag(robot: str, urdf_name: str, names: list[str] | None = None) -> RawTask:
    log = tasks.recorded(f"rosbag/{robot}_exciting_trajectory.db3")
    log = Log(**signals_of(log), joint_names=names or log.joint_names)
    urdf = next(file for file in files("example-robot-data") or () if file.name == urdf_name)
    return RawTask(tasks.beyond(log, tasks.time, 0.6, 0.4), Path(urdf.locate()), 2)


TASKS: dict[str, Callable[[], RawTask]] = {
    "tx40": tx40,
    "ur10e-ptp": lambda: ur10e("excitation", "point to point"),
    "ur10e-later": lambda: ur10e("excitation", "second excitation"),
    "panda-time": lambda: bag("panda", "panda.urdf", [f"panda_joint{number}" for number in range(1, 8)]),
    "ur10-time": lambda: bag("ur10", "ur10_robot.urdf"),
}


def reference(log: Log, cutoff: float) -> Log:
    """By a Butterworth filter both ways and central differences, as in identification papers."""
    period = np.diff(log.t).mean()
    low_pass = butter(3, cutoff, fs=1 / period, output="sos")
    q = sosfiltfilt(low_pass, log.q, axis=0)
    qd = np.gradient(q, period, axis=0) if log.qd is None else sosfiltfilt(low_pass, log.qd, axis=0)
    signals = {"q": q, "qd": qd, "qdd": np.gradient(qd, period, axis=0), "tau": log.tau}
    edge = round(2 / cutoff / period)
    rows = slice(edge, -edge, 1 + len(log) // REFERENCE_ROWS)
    return build_log({name: x[rows].copy() for name, x in signals.items()}, log.episode[rows], log.joints)


def pushed(log: Log) -> Log:
    """The rows again and again: as they are, and with each compared joint accelerating less and more."""
    units = np.eye(len(log.joints))[:COMPARED_JOINTS]
    pushes = np.r_[0 * units[:1], -PUSH * units, PUSH * units]
    signals = {name: np.tile(values, (len(pushes), 1)) for name, values in signals_of(log).items()}
    signals["qdd"] += pushes.repeat(len(log), axis=0)
    return build_log(signals, np.zeros(len(signals["q"]), int), log.joints)


def figures(prediction: robodyn.Prediction, test: Log) -> dict:
    """From a prediction for `pushed(test)`."""
    spreads = prediction.mean, prediction.epistemic_std, prediction.aleatoric_std
    metrics = score(
        robodyn.Prediction(*(x[: len(test)] for x in spreads), prediction.dof), test.tau, test.joints
    )
    less, more = np.split(prediction.mean.reshape(-1, *test.q.shape).mean(1)[1:], 2)
    inertia = np.diagonal(more - less) / (2 * PUSH)
    return {"rmse": metrics.rmse, "coverage": metrics.coverage, "inertia": inertia.tolist()}


def measure(name: str, described: bool | None) -> dict:
    """Of robodyn with or without the URDF or, for None, of least squares."""
    (train, test), urdf, cutoff = TASKS[name]()
    test = reference(test, cutoff)
    rows = pushed(test)
    if described is None:
        found = least_squares(Split(reference(train, cutoff), rows), urdf)[1]
        return figures(found, test) | {"cutoff": cutoff}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", robodyn.RobodynWarning)
        model = robodyn.fit(train, urdf=urdf if described else None)
    return figures(model.predict(rows.q, rows.qd, rows.qdd), test) | {"cutoff": model.preparation.cutoff}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(TASKS)))
def main(names: tuple[str, ...]) -> None:
    table, models = [], {"least squares": None, "robodyn, URDF": True, "robodyn, no URDF": False}
    for name in names or TASKS:
        for label, described in models.items():
            found = kept(f"raw-{name}-{described}", partial(measure, name, described))
            inertias = ", ".join(f"{inertia:.3g}" for inertia in found["inertia"])
            cells = [f"{found['cutoff']:g}", f"{found['rmse']:.3g}", f"{found['coverage']:.0%}", inertias]
            table.append([f"`{name}`" * (described is None), label, *cells])
    print_table(["Task", "Model", "Cutoff, Hz", "RMSE, N m", "Coverage", "Inertias, kg m²"], table)


if __name__ == "__main__":
    main()
