"""Watch a robot sample by sample. A log stands in for it, with a push on the shoulder after 5 s."""

import numpy as np

import robodyn

log = robodyn.read_log("simulated-fast.h5")
pushed = log.tau + np.outer(log.t > 5, [0, 3.0, 0, 0])  # N m
monitor = robodyn.Monitor(robodyn.load("wam-model.h5"), period=0.01, limits="wam-limits.toml")

for t, q, qd, tau in zip(log.t, log.q, log.qd, pushed, strict=True):
    verdict = monitor.step(q, qd, tau=tau)
    if "anomalies" in verdict.reasons:
        print(f"Contact found at {t:.2f} s")
        break
