"""How well an exported twin replays in MuJoCo, without contacts and with its base held."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from robodyn.errors import InputError
from robodyn.forward.twin.dynamics import Twin
from robodyn.forward.twin.recording import interpolated
from robodyn.forward.twin.replay import in_twins_order, measured_runs
from robodyn.logs.log import Log
from robodyn.rigid.mjcf_servos import ServoReplay

SECONDS = 20.0  # of random motion
WAVES = 4


def replay_error(twin: Twin, model: Any, names: Sequence[str], log: Log | None) -> str:
    """In a sentence. `names` are the compiled model's for the twin's joints."""
    mujoco = ServoReplay(model, names, twin.dt)
    if log is None:
        start = "On motion like the fitted log's, its mean replay error in MuJoCo is about"
        errors = _estimated(twin, mujoco)
    else:
        start = "On the given log, its mean replay error in MuJoCo is"
        errors = _measured(twin, mujoco, log)
    own, whole = 1e3 * np.array(errors)
    ratio = np.exp(np.log((own + 1e-9) / (whole + 1e-9)).mean())
    each = map("{} {:.3g} against {:.3g} m{}".format, names, own, whole, twin.joints.position_units)
    return f"{start} {ratio:.2f} times the twin's ({', '.join(each)})."


def _measured(twin: Twin, mujoco: ServoReplay, log: Log) -> list[np.ndarray]:
    """MuJoCo's mean absolute errors (joints,), and the twin's."""
    log = in_twins_order(twin, log)
    if log.target is None or log.t is None:
        raise InputError("testing an export needs a log with a clock, targets and measured positions")
    measured, runs = measured_runs(twin, log)
    found = []
    for step in (mujoco, partial(_twins_path, twin)):
        paths = []
        for run in runs:
            path = np.r_[measured[run.rows[:1]], step(run.start, run.targets)]
            paths.append(interpolated(log.t[run.rows], run.ticks, path))
        found.append(np.abs(np.concatenate(paths) - measured).mean(0))
    return found


def _estimated(twin: Twin, mujoco: ServoReplay) -> list[np.ndarray]:
    """A twin keeps no rows. MuJoCo's distance from it adds to its held-out error in quadrature."""
    targets = _targets_like_the_logs(twin)
    start = np.r_[targets[0], 0 * targets[0]]
    distance = np.abs(mujoco(start, targets) - _twins_path(twin, start, targets)).mean(0)
    held_out = np.array(twin.spec.held_out_error)
    return [np.hypot(distance, held_out), held_out]


def _twins_path(twin: Twin, start: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return twin.simulate(start, targets)[0][:, : twin.action_size]


def _targets_like_the_logs(twin: Twin) -> np.ndarray:
    """Waves within its ranges, at the speed that gives about its mean following error."""
    spec, shown, rng = twin.spec, twin.spec.shown, np.random.default_rng(0)
    plain = {name: np.array(values) for name, values in spec.plain.items()}
    lag = plain["delay"] + plain["viscous_friction"] / plain["position_gain"] + twin.dt / 2
    speed = np.minimum(np.array(spec.target_error) / lag, np.array(shown.speed) / 3)
    middle, reach = np.add(shown.highest, shown.lowest) / 2, np.subtract(shown.highest, shown.lowest) / 2
    rates = 3 * speed / (reach + 1e-9) * rng.uniform(0.5, 1.5, (WAVES, len(reach)))
    t = twin.dt * np.arange(round(SECONDS / twin.dt))
    return middle + reach * np.sin(rates * t[:, None, None]).mean(1)
