"""Does a fit straight from a raw log match one on arrays that were prepared for it, or are exact?

Usage: python experiments/preparation.py [ur10e] [cartpole] [encoders]
The first two need the real logs in ROBODYN_DATA, and the third needs the `test` extra. All take seven fits.
"""

import os
import sys
from importlib.metadata import files
from pathlib import Path

import numpy as np
from scipy.signal import savgol_filter

import robodyn
from robodyn.logs.log import Log, build_log, episode_slices, signals_of, unwrapped
from robodyn.logs.prepare import prepare
from robodyn.logs.read import read_log


def report(case: str, fitted_on: str, train: Log, tests: dict[str, Log]) -> None:
    """A table row per test log. RMSE is the geometric mean over the actuated joints."""
    model = robodyn.fit(train, seed=0)
    for name, test in tests.items():
        p, driven = model.predict(test.q, test.qd, test.qdd), list(test.actuated)
        low, high = p.interval(0.95)
        rmse = np.exp(np.log(np.mean((p.mean - test.tau) ** 2, axis=0)[driven]).mean() / 2)
        likelihood = p.log_prob(test.tau)[:, driven].mean()
        coverage = ((low <= test.tau) & (test.tau <= high))[:, driven].mean()
        print(
            f"| {case} | {fitted_on} | {name} | {likelihood:.2f} | {rmse:.3g} | {coverage:.0%} |", flush=True
        )


def ur10e() -> None:
    """Trained on an excitation, tested on point-to-point moves. Reference: a 15-row Savitzky-Golay filter."""
    folder = Path(os.environ["ROBODYN_DATA"], "ur10e")
    names = ("ur-20_02_10-30sec_12harm.csv", "ur-20_01_17-ptp_10_points.csv")
    raw = [read_log(folder / name, layout="ur10e-calibration") for name in names]
    reference = [
        Log(q=log.q, qd=log.qd, qdd=savgol_filter(log.qd, 15, 3, deriv=1, delta=0.01, axis=0), tau=log.tau)
        for log in raw
    ]
    tests = {"reference": reference[1], "robodyn's": prepare(raw[1], prepare(raw[0]).settings).log}
    report("UR10e", "reference", reference[0], tests)
    report("UR10e", "raw", raw[0], tests)


def cartpole() -> None:
    """Tested within 45° of hanging, trained on the rest. Reference: a 5-row Savitzky-Golay filter."""
    raw = read_log(*(Path(os.environ["ROBODYN_DATA"], f"cartpole/Experiment-{k}.csv") for k in range(40)))
    runs, path = episode_slices(raw.episode), unwrapped(raw)
    signals = {"q": raw.q, "tau": np.r_[raw.tau[:1], (raw.tau[1:] + raw.tau[:-1]) / 2]}
    for order, name in enumerate(("qd", "qdd"), 1):
        parts = [savgol_filter(path[run], 5, 3, deriv=order, delta=0.02, axis=0) for run in runs]
        signals[name] = np.concatenate(parts)
    inner = np.concatenate([np.arange(run.start + 3, run.stop - 3) for run in runs])
    reference = build_log(signals, raw.episode, raw.joints).select(inner)

    def hanging(log: Log) -> np.ndarray:
        return np.abs(log.q[:, 1]) > np.radians(135)

    own = prepare(raw, prepare(raw.select(~hanging(raw))).settings).log
    tests = {"reference": reference.select(hanging(reference)), "robodyn's": own.select(hanging(own))}
    for name, log in {"reference": reference, "raw, split first": raw, "raw, prepared first": own}.items():
        report("cartpole", name, log.select(~hanging(log)), tests)


def simulated_ur5(seed: int) -> Log:
    """30 s of sine waves at 100 Hz, with exact derivatives and Pinocchio's torques plus friction."""
    import pinocchio

    urdf = next(file for file in files("example-robot-data") or () if file.name == "ur5_robot.urdf")
    arm = pinocchio.buildModelFromUrdf(str(urdf.locate()))
    random, t = np.random.default_rng(seed), np.arange(3000) / 100
    omega, size, start = (
        random.uniform(*span, (5, 6)) for span in ((0.6, 3.0), (0.15, 0.35), (0, 2 * np.pi))
    )
    phase = omega * t[:, None, None] + start
    q, qd, qdd = ((size * omega**k * np.sin(phase + k * np.pi / 2)).sum(axis=1) for k in range(3))
    data = arm.createData()
    tau = np.array([pinocchio.rnea(arm, data, *row).copy() for row in zip(q, qd, qdd, strict=True)])
    return Log(t=t, q=q, qd=qd, qdd=qdd, tau=tau + 2 * qd + 2 * np.tanh(qd / 0.02))


def encoders() -> None:
    """A simulated arm that logs 12-bit encoders and a noisy torque, scored against the true torque."""
    train, tests = simulated_ur5(0), {"truth": simulated_ur5(1)}
    noisy = train.tau + np.random.default_rng(2).normal(0, 0.1, train.q.shape)
    tick = 2 * np.pi / 4096
    report("simulated UR5", "exact derivatives", Log(**signals_of(train) | {"tau": noisy}), tests)
    report(
        "simulated UR5", "encoders only", Log(t=train.t, q=np.round(train.q / tick) * tick, tau=noisy), tests
    )


if __name__ == "__main__":
    cases = {case.__name__: case for case in (ur10e, cartpole, encoders)}
    if not set(sys.argv[1:]) <= set(cases):
        sys.exit(__doc__)
    print("| Robot | Fitted on | Scored on | Log-likelihood | RMSE | 95% coverage |\n" + "|---" * 6 + "|")
    for name in sys.argv[1:] or cases:
        cases[name]()
