"""Anomalies and novelty: the check beside simpler detectors, the monitor, and learning a payload."""

import warnings
from collections.abc import Callable
from copy import deepcopy

import numpy as np
import tasks
from runs import fitted
from scipy import signal, stats

import robodyn
from risk.simulated import ROBOT, training_log
from robodyn.logs.log import build_log, signals_of
from robodyn.sim.motion import random_waves

RATE = 0.001
PUSHES = [(204, 246), (456, 535), (814, 874), (1129, 1223)]  # rows with a current over 2 A off its target
RUNS, ONSET = 60, 500  # simulated runs per case, and the row at which a fault starts

Detector = Callable[[robodyn.Log], np.ndarray]  # from a prepared log to an alarm per row


def mahalanobis(seen: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    centre, precision = seen.mean(0), np.linalg.pinv(np.cov(seen.T))
    return lambda x: np.einsum("ri,ij,rj->r", x - centre, precision, x - centre)


def detectors(model: robodyn.InverseDynamics, train: robodyn.Log) -> dict[str, Detector]:
    """The peers get the same model and the same 20 ms of smoothing, and RATE of alarms on the fitted log."""

    def residual(log: robodyn.Log) -> np.ndarray:
        return signal.lfilter(
            [0.39], [1, -0.61], log.tau - model.predict_mean(log.q, log.qd, log.qdd), axis=0
        )

    seen = residual(model.prepare(train))
    bounds, distance = np.quantile(np.abs(seen), 1 - RATE / seen.shape[1], axis=0), mahalanobis(seen)
    farthest = np.quantile(distance(seen), 1 - RATE)
    return {
        "`check`": lambda log: robodyn.check(model, log, false_alarm_rate=RATE).anomalous,
        "Fixed threshold": lambda log: (np.abs(residual(log)) > bounds).any(1),
        "Mahalanobis": lambda log: distance(residual(log)) > farthest,
    }


def row(label: str, found: dict[str, Detector], measure: Callable[[Detector], str]) -> None:
    print(f"| {label} | {' | '.join(map(measure, found.values()))} |", flush=True)


def real_faults() -> None:
    train = tasks.raw_ur10e(*tasks.UR10E_FITTED)
    model = fitted("ur10e", train)
    found = detectors(model, train)
    print(f"| Real UR10e | {' | '.join(found)} |\n|---|---|---|---|")
    for label, name in {
        "another excitation": "second excitation",
        "point to point": "point to point",
    }.items():
        log = model.prepare(tasks.raw_ur10e(name))
        row(f"Healthy, {label}: rows in alarm", found, lambda alarms, log=log: f"{alarms(log).mean():.2%}")
    loaded = model.prepare(tasks.raw_ur10e("payload"))
    moving = np.linalg.norm(loaded.qd, axis=1) > 0.05
    row("2.8 kg payload: moving rows in alarm", found, lambda alarms: f"{alarms(loaded)[moving].mean():.0%}")
    raw = tasks.raw_ur10e("pushes")
    pushed, numbers = model.prepare(raw), robodyn.check(model, raw).rows
    during = [(first <= numbers) & (numbers < last) for first, last in PUSHES]
    calm = ~np.any([(first - 40 <= numbers) & (numbers < last + 60) for first, last in PUSHES], axis=0)
    row("Pushes found, of 4", found, lambda alarms: str(sum(alarms(pushed)[rows].any() for rows in during)))
    row("Between the pushes: rows in alarm", found, lambda alarms: f"{alarms(pushed)[calm].mean():.0%}")


def simulated_faults() -> None:
    model, rng = fitted("wam", training_log(0)), np.random.default_rng(1)
    found = detectors(model, training_log(0))

    def runs(reach: float, hertz: float) -> list[robodyn.Log]:
        motions = (random_waves(ROBOT.mechanism.position_limits, reach, hertz, rng) for _ in range(RUNS))
        return [model.prepare(ROBOT.record(motion, 20, rng)) for motion in motions]

    familiar, fast = runs(0.5, 0.25), runs(0.8, 0.6)
    print(f"\n| Simulated WAM | {' | '.join(found)} |\n|---|---|---|---|")
    for label, logs in {"familiar": familiar, "faster and wider": fast}.items():
        row(
            f"Healthy, {label}: rows in alarm",
            found,
            lambda a, logs=logs: f"{np.concatenate([*map(a, logs)]).mean():.2%}",
        )
    faults = {  # the rows that each lasts, and its torque at the shoulder
        "Contact of 2 N m for 0.2 s": (20, lambda qd: 2.0),
        "Contact of 0.5 N m for 0.2 s": (20, lambda qd: 0.5),
        "Offset of 0.3 N m": (1000, lambda qd: 0.3),
        "Coulomb friction up by 25%": (1000, lambda qd: 0.3 * np.sign(qd)),
        "Coulomb friction up by 15%": (1000, lambda qd: 0.18 * np.sign(qd)),
    }
    for label, (length, torque) in faults.items():
        rows, faulty = slice(ONSET, ONSET + length), []
        for log in familiar:
            tau = log.tau.copy()
            tau[rows, 1] += torque(log.qd[rows, 1])
            faulty.append(build_log(signals_of(log) | {"tau": tau}, log.episode, log.joints))

        def delays(alarms: Detector, faulty: list = faulty, rows: slice = rows) -> str:
            late = [raised.argmax() / 100 for log in faulty if (raised := alarms(log)[rows]).any()]
            return f"{len(late) / RUNS:.0%}" + (f", {np.median(late):.2f} s" if late else "")

        row(f"{label}: found, median delay", found, delays)


def monitor() -> None:
    """With its own causal accelerations, from positions and velocities."""
    wam, rng = fitted("wam", training_log(0)), np.random.default_rng(2)
    ur10e, limits = fitted("ur10e", tasks.raw_ur10e(*tasks.UR10E_FITTED)), ROBOT.mechanism.position_limits
    cases = {
        "Real UR10e, healthy": (ur10e, tasks.raw_ur10e("second excitation")),
        "Real UR10e, point to point": (ur10e, tasks.raw_ur10e("point to point")),
        "Real UR10e, payload": (ur10e, tasks.raw_ur10e("payload")),
        "Real UR10e, pushes": (ur10e, tasks.raw_ur10e("pushes")),
        "Simulated WAM, familiar": (wam, ROBOT.record(random_waves(limits, 0.5, 0.25, rng), 100, rng)),
        "Simulated WAM, faster": (wam, ROBOT.record(random_waves(limits, 0.8, 0.6, rng), 100, rng)),
    }
    print("\n| Log | Delay | Rows in alarm | The same for `check` |\n|---|---|---|---|")
    for name, (model, log) in cases.items():
        watcher = robodyn.Monitor(model, 0.01)
        verdicts = [watcher.step(q, qd, tau=tau) for q, qd, tau in zip(log.q, log.qd, log.tau, strict=True)]
        live, offline = (
            np.mean([v.anomalous.any() for v in verdicts]),
            robodyn.check(model, log).anomalous.mean(),
        )
        print(f"| {name} | {watcher.delay:.2f} s | {live:.2%} | {offline:.2%} |")


def payload() -> None:
    model = fitted("ur10e", tasks.raw_ur10e(*tasks.UR10E_FITTED))
    loaded = model.prepare(tasks.raw_ur10e("payload"))
    first, rest = (loaded.select((loaded.t < loaded.t[0] + 10) == early) for early in (True, False))
    print("\n| Update | RMSE of all joints | Of each | Coverage |\n|---|---|---|---|")
    for options in (None, {}, {"half_life": 100}, {"payload": True}):
        updated = model if options is None else deepcopy(model).update(first, **options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that the model does not explain this log
            metrics = updated.evaluate(rest)
        each = np.array([joint.rmse for joint in metrics.joints])
        print(f"| {options} | {np.sqrt(np.mean(each**2)):.1f} | {each.round(1)} | {metrics.coverage:.0%} |")


def novelty() -> None:
    gap = tasks.sarcos(range(23, 52))
    spare = gap.train.episode % 5 == 2
    cases = {
        "sarcos": (gap.train.select(~spare), gap.train.select(spare), gap.test),
        "kuka": (tasks.kuka(1), tasks.kuka(2), tasks.kuka(3)),
    }
    print("\n| Robot | AUROC | Novel marked | Familiar marked | AUROC, Mahalanobis |\n|---|---|---|---|---|")
    for name, (train, *logs) in cases.items():
        model = fitted(name, train)
        old, new = (robodyn.check(model, log) for log in logs)
        distance = mahalanobis(np.c_[train.q, train.qd, train.qdd])
        own, peer = (
            stats.mannwhitneyu(high, low).statistic / (len(high) * len(low))
            for low, high in [(old.novelty, new.novelty), [distance(np.c_[x.q, x.qd, x.qdd]) for x in logs]]
        )
        print(f"| {name} | {own:.3f} | {new.novel.mean():.0%} | {old.novel.mean():.0%} | {peer:.3f} |")


def rest() -> None:
    """The arm stands still in every pose of its fitted log, and in random ones within the logged ranges."""
    print("\n| Robot | Logged poses that are novel | Random poses that are novel |\n|---|---|---|")
    for name, train in (("kuka", tasks.kuka(1)), ("ur10e", tasks.raw_ur10e(*tasks.UR10E_FITTED))):
        model, shares = fitted(name, train), []
        random = np.random.default_rng(0).uniform(train.q.min(0), train.q.max(0), (1000, train.q.shape[1]))
        for q in (train.q, random):
            parked = robodyn.Log(q=q, qd=0 * q, qdd=0 * q, episode=np.arange(len(q)))
            shares.append(robodyn.check(model, parked).novel.mean())
        print(f"| {name} | {shares[0]:.1%} | {shares[1]:.1%} |")


if __name__ == "__main__":
    real_faults()
    simulated_faults()
    novelty()
    rest()
    monitor()
    payload()
