"""Does a fit straight from a raw log match one on arrays that were prepared for it, or are exact?

Usage: python -m preparation [ur10e] [cartpole] [encoders]
The first two need the real logs in ROBODYN_DATA, and the third needs the `experiments` extra.
"""

import sys
from importlib.metadata import files

import numpy as np
import tasks

import robodyn
from robodyn.logs.log import Log, signals_of
from robodyn.logs.prepare import prepare


def report(case: str, fitted_on: str, train: Log, tests: dict[str, Log]) -> None:
    """A table row per test log."""
    model = robodyn.fit(train, seed=0)
    for name, test in tests.items():
        metrics = model.evaluate(test)
        figures = f"{metrics.log_likelihood:.2f} | {metrics.rmse:.3g} | {metrics.coverage:.0%}"
        print(f"| {case} | {fitted_on} | {name} | {figures} |", flush=True)


def ur10e() -> None:
    """Trained on an excitation, tested on point-to-point moves."""
    reference, raw = tasks.MAIN["ur10e-ptp"](), tasks.raw_ur10e("excitation")
    own = prepare(tasks.raw_ur10e("point to point"), prepare(raw).settings).log
    for name, train in {"reference": reference.train, "raw": raw}.items():
        report("UR10e", name, train, {"reference": reference.test, "robodyn's": own})


def cartpole() -> None:
    """Tested within 45° of hanging, trained on the rest."""
    reference, raw = tasks.MAIN["cartpole-gap"](), tasks.around_hanging(tasks.raw_cartpole())
    own = tasks.around_hanging(prepare(tasks.raw_cartpole(), prepare(raw.train).settings).log)
    for name, split in {"reference": reference, "raw, split first": raw, "raw, prepared first": own}.items():
        report("cartpole", name, split.train, {"reference": reference.test, "robodyn's": own.test})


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
