"""Replay the real UR10e's pushes through the monitor, in Python and in C: verdicts and times."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from runs import fitted
from tasks import UR10E_FITTED, raw_ur10e

import robodyn
from robodyn.checks.monitor_program import REASONS

REPLAYS, LIMITS = 10, 10.0  # A
C_CALLS = (
    "monitor_step",
    "predict",
    "predict, on denormal input",
    "tracker_observe",
    "gravity",
    "mass_matrix",
)
PROGRAM = r"""
#include <stdio.h>
#include <time.h>
#include "arm.h"

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return 1e6 * t.tv_sec + 1e-3 * t.tv_nsec;
}
#define TIMED(call) do { const double start = now(); call; printf("%.2f ", now() - start); } while (0)

int main(void) {
    static arm_monitor monitor;
    double x[4][ARM_JOINTS];
    float f[4][ARM_JOINTS], tiny[ARM_JOINTS], out[ARM_JOINTS * ARM_JOINTS];
    arm_tracker tracker;
    arm_verdict verdict;
    arm_prediction p;
    arm_monitor_init(&monitor);
    arm_tracker_init(&tracker);
    while (fread(x, sizeof x, 1, stdin)) {
        for (int j = 0; j < ARM_JOINTS; j++) {
            for (int signal = 0; signal < 4; signal++) f[signal][j] = x[signal][j];
            tiny[j] = 1e-40f;
        }
        TIMED(arm_monitor_step(&monitor, x[0], x[1], NULL, x[3], &verdict));
        TIMED(arm_predict(f[0], f[1], f[2], &p));
        TIMED(arm_predict(f[0], tiny, tiny, &p));
        TIMED(arm_tracker_observe(&tracker, f[0], f[1], f[2], f[3], ARM_PERIOD, &p));
        TIMED(arm_gravity(f[0], out));
        TIMED(arm_mass_matrix(f[0], out));
        int anomalous = 0;
        for (int j = 0; j < ARM_JOINTS; j++) anomalous |= verdict.anomalous[j] << j;
        printf("%d %d\n", verdict.reasons, anomalous);
    }
    fprintf(stderr, "The monitor has %zu bytes, and the tracker %zu.\n", sizeof monitor, sizeof tracker);
}
"""


def in_python(model: robodyn.InverseDynamics, period: float, samples: np.ndarray) -> np.ndarray:
    """Per sample: the microseconds of `realtime` and of the monitor, the reasons and the anomalous joints."""
    step, monitor, rows = robodyn.realtime(model), robodyn.Monitor(model, period, LIMITS), []
    for q, qd, qdd, tau in samples:
        start = time.perf_counter()
        step(q, qd, qdd)
        middle = time.perf_counter()
        verdict = monitor.step(q, qd, tau=tau)
        end = time.perf_counter()
        reasons = sum(1 << REASONS.index(name) for name in verdict.reasons)
        anomalous = verdict.anomalous @ 2 ** np.arange(len(q))
        rows.append([1e6 * (middle - start), 1e6 * (end - middle), reasons, anomalous])
    return np.array(rows)


def compare(model: robodyn.InverseDynamics, period: float, samples: np.ndarray, replays: int) -> None:
    python = np.array([in_python(model, period, samples) for _ in range(replays)])
    with tempfile.TemporaryDirectory() as folder:
        robodyn.Monitor(model, period, LIMITS).export(Path(folder, "arm.c"))
        Path(folder, "main.c").write_text(PROGRAM)
        subprocess.run(["cc", "-O2", "arm.c", "main.c", "-lm"], cwd=folder, check=True)
        runs = [
            subprocess.run([Path(folder, "a.out")], input=samples.tobytes(), capture_output=True, check=True)
            for _ in range(replays)
        ]
    c = np.array([np.loadtxt(run.stdout.decode().splitlines()) for run in runs])
    same = (c[0, :, -2:] == python[0, :, -2:]).all(axis=1)
    print(f"\nAt {1 / period:g} Hz, {same.sum():,} of {len(same):,} verdicts agree; ", end="")
    print(f"{np.count_nonzero(c[0, :, -1]):,} are anomalies. {runs[0].stderr.decode()}")
    print("| One call, in µs | Median | Ratio | 99.9th percentile | Without interruptions |")
    print("|---" * 5 + "|")
    names = "`realtime`", "`Monitor.step`", *(f"C: {name}" for name in C_CALLS)
    for name, micros in zip(names, np.dstack([python[..., :2], c[..., :-2]]).transpose(2, 0, 1), strict=True):
        median, own = np.median(micros), np.percentile(np.median(micros, axis=0), 99.9)
        ratio = median / np.median(python[..., 0])
        print(f"| {name} | {median:.1f} | {ratio:.2f} | {np.percentile(micros, 99.9):.0f} | {own:.0f} |")


if __name__ == "__main__":
    torch.set_num_threads(1)
    ur10e = fitted("ur10e", raw_ur10e(*UR10E_FITTED))
    log = ur10e.prepare(raw_ur10e("pushes"))
    pushes = np.stack([log.q, log.qd, log.qdd, log.tau], 1)
    compare(ur10e, 0.01, pushes, REPLAYS)
    rows = np.arange(len(pushes))
    finer = np.apply_along_axis(
        lambda column: np.interp(np.arange(0, rows[-1], 0.1), rows, column), 0, pushes
    )
    compare(ur10e, 0.001, np.ascontiguousarray(finer), REPLAYS // 3)
