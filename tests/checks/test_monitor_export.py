import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from robodyn import InputError, Monitor
from robodyn.checks.monitor_program import REASONS
from robodyn.cli.export import export

EXAMPLES = Path(__file__).parents[2] / "examples"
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


@pytest.fixture(scope="module")
def built_example(model, tmp_path_factory):
    """The folder in which the model was exported with a monitor at 1 kHz, and `control_loop` was built."""
    if not shutil.which("cmake"):
        pytest.skip("needs CMake")
    folder = tmp_path_factory.mktemp("example")
    shutil.copytree(EXAMPLES / "control_loop", folder, dirs_exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        model.save("arm.h5")
        assert "add --monitor" in CliRunner().invoke(export, "arm.h5 -o arm.c --limits 9").output
        assert (
            CliRunner().invoke(export, "arm.h5 -o arm.c --monitor 0.001 --warn-only novelty").exit_code == 0
        )
    subprocess.run("cmake -B build && cmake --build build", shell=True, cwd=folder, check=True)
    return folder


def test_the_example_stops_within_25_ms_of_the_push(built_example):
    printed = subprocess.check_output([built_example / "build" / "control_loop"], text=True)
    assert 0.5 < float(printed.split("stop at ")[1].split()[0]) <= 0.525
    assert printed.endswith("for the reasons 16\ncontact at shoulder\n")


def test_so_does_the_ros2_controller_under_a_stand_in_for_its_manager(built_example, model):
    for header in ("controller_interface/controller_interface.hpp", "pluginlib/class_list_macros.hpp"):
        (built_example / header).parent.mkdir()
        (built_example / header).write_text(f'#include "{Path(__file__).with_name("ros2_stand_in.hpp")}"\n')
    source = EXAMPLES / "ros2_control" / "guarded_controller.cpp"
    command = ["c++", "-std=c++17", "-Wall", "-Wextra", "-Werror", "-I.", source, "build/librobodyn_arm.a"]
    subprocess.run(command, cwd=built_example, check=True)
    t = np.arange(1000)[:, None] * [1e-3, 1e-3]
    q, qd = 0.2 * np.sin(2 * t), 0.4 * np.cos(2 * t)
    tau = model.predict_mean(q, qd, -4 * q) + (t >= 0.6) * [0, 3]
    samples = " ".join(map(str, np.c_[q, qd, tau].ravel().tolist()))
    *names, cycle = subprocess.check_output([built_example / "a.out"], input=samples, text=True).split()
    assert names[:3] == ["shoulder/position", "elbow/position", "shoulder/velocity"]
    assert 600 <= int(cycle) <= 625
