"""Time the exported C of a model, one sample per call: python export_speed.py MODEL."""

import subprocess
import sys
import tempfile
from pathlib import Path

import robodyn

PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "arm.h"

enum { CALLS = 100000 };
static double micros[CALLS];
static int order(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

int main(void) {
    for (int call = 0; call < CALLS; call++) {
        float state[3 * ARM_JOINTS];
        arm_prediction prediction;
        struct timespec start, end;
        for (int i = 0; i < 3 * ARM_JOINTS; i++) state[i] = 4.0f * rand() / RAND_MAX - 2;
        clock_gettime(CLOCK_MONOTONIC, &start);
        if (arm_predict(state, state + ARM_JOINTS, state + 2 * ARM_JOINTS, &prediction)) return 1;
        clock_gettime(CLOCK_MONOTONIC, &end);
        micros[call] = 1e6 * (end.tv_sec - start.tv_sec) + 1e-3 * (end.tv_nsec - start.tv_nsec);
    }
    qsort(micros, CALLS, sizeof *micros, order);
    printf("median %.1f us, 99th percentile %.1f us\n", micros[CALLS / 2], micros[CALLS * 99 / 100]);
}
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        robodyn.export(robodyn.load(sys.argv[1]), Path(folder, "arm.c"))
        Path(folder, "main.c").write_text(PROGRAM)
        for flags in ("-O2", "-O2 -march=native"):
            print(flags, end=": ", flush=True)
            subprocess.run(["cc", *flags.split(), "arm.c", "main.c", "-lm"], cwd=folder, check=True)
            subprocess.run([Path(folder, "a.out")], check=True)
