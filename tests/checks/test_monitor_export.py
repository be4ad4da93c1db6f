import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from robodyn import InputError, Monitor
from robodyn.checks.monitor_program import REASONS
from robodyn.cli.export import export

PROGRAM = """
#include <stdio.h>
#include "arm.h"
int main(void) {
    double x[5][ARM_JOINTS]; /* q, qd, qdd, tau, and how many derivatives are given */
    arm_monitor monitor;
    arm_verdict v;
    arm_monitor_init(&monitor);
    for (int row = 0; fread(x, sizeof x, 1, stdin); row++) {
        if (row == 150) arm_monitor_reset(&monitor);
        const double *qd = x[4][0] > 0 ? x[1] : NULL, *qdd = x[4][0] > 1 ? x[2] : NULL;
        printf("%d", arm_monitor_step(&monitor, x[0], qd, qdd, x[3], &v));
        printf(" %d %g %g %g %g\\n", v.warnings, v.novelty, v.error[0], v.risk[1], v.delay);
    }
    return 0;
}
"""


def test_the_exported_monitor_gives_pythons_verdicts_even_with_fast_math(model, arm, tmp_path):
    signals = arm(rows=500)
    x = np.stack([signals[name] for name in ("q", "qd", "qdd", "tau", "tau")], 1)
    x[:, 4] = np.arange(500)[:, None] // 60 % 3
    x[90:105, 3, 0] += 2
    x[200, 3], x[250:280, :4], x[300:340, 1] = np.nan, x[250, :4], 9
    x[420:, 0], x[420:, 1:3] = x[420, 0], 0
    monitor, expected = Monitor(model, 0.04, {"elbow": 4}, warn_only="novelty"), []
    monitor.export(tmp_path / "arm.c")
    for row, sample in enumerate(x):
        if row == 150:
            monitor.reset()
        v = monitor.step(*sample[: 1 + int(sample[4, 0])], tau=sample[3])
        bits = [sum(1 << REASONS.index(name) for name in names) for names in (v.reasons, v.warnings)]
        expected.append([*bits, v.novelty, v.error[0], v.risk[1], v.delay])

    (tmp_path / "main.c").write_text(PROGRAM)
    flags = "-std=c99 -pedantic -Wall -Wextra -Werror -ffast-math -fsanitize=bounds -fno-sanitize-recover"
    subprocess.run(["cc", *flags.split(), "arm.c", "main.c", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "a.out"], input=x.tobytes(), capture_output=True, check=True).stdout
    found = np.loadtxt(printed.decode().splitlines())
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-3)
    assert np.bitwise_or.reduce(found[:, :2].astype(int), axis=None) == 0b111111
    with pytest.raises(InputError, match="only as C"):
        monitor.export(tmp_path / "arm.onnx")


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_the_example_builds_and_stops_at_the_push(model, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "examples" / "control_loop", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    model.save("arm.h5")
    assert "add --monitor" in CliRunner().invoke(export, "arm.h5 -o arm.c --limits 9").output
    assert CliRunner().invoke(export, "arm.h5 -o arm.c --monitor 0.001 --warn-only novelty").exit_code == 0
    subprocess.run("cmake -B build && cmake --build build", shell=True, check=True)
    printed = subprocess.run(["build/control_loop"], capture_output=True, text=True, check=True).stdout
    assert 0.5 < float(printed.split("stop at ")[1].split()[0]) <= 0.525
    assert printed.endswith("for the reasons 16\ncontact at shoulder\n")
