import copy
import json
import subprocess
from dataclasses import replace
from pathlib import Path

import casadi
import numpy as np
import onnxruntime
import pytest
import torch

import robodyn
from robodyn import InputError
from robodyn.models.compiled_prediction import MOMENTS
from robodyn.storage.kinds import kind_of

PROGRAM = """
#include <stdio.h>
#include "my-arm.h"
int main(void) {
    float state[3][MY_ARM_JOINTS];
    my_arm_prediction prediction;
    fputs(my_arm_joint_names[1], stderr);
    while (fread(state, sizeof state, 1, stdin)) {
        if (my_arm_predict(state[0], state[1], state[2], &prediction)) return 3;
        fwrite(&prediction, sizeof prediction, 1, stdout);
    }
    return 0;
}
"""
NASTY = '*/ "); exit(9); //\n\\ ??/ épaule {0} %s'


@pytest.mark.parametrize(
    "mode", ["-O1 -fsanitize=address,undefined -fno-sanitize-recover", "-O2 -ffast-math"]
)
def test_the_c_file_compiles_strictly_allocates_nothing_and_matches_torch(
    model, state, expected, tmp_path, mode
):
    named = copy.copy(model)
    named.joints = replace(model.joints, names=("shoulder", NASTY))
    robodyn.export(named, tmp_path / "my-arm.c")
    (tmp_path / "main.c").write_text(PROGRAM)
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", *mode.split()]
    subprocess.run(["cc", *flags, "my-arm.c", "main.c", "-lm"], cwd=tmp_path, check=True)

    def run(samples):
        return subprocess.run(
            [tmp_path / "a.out"], input=samples.swapaxes(0, 1).tobytes(), capture_output=True
        )

    result = run(state)
    assert (result.returncode, result.stderr.decode()) == (0, NASTY)
    found = np.frombuffer(result.stdout, [("moments", "f4", (4, 2)), ("novelty", "f4")])
    np.testing.assert_allclose(found["moments"].swapaxes(0, 1), expected, rtol=1e-3, atol=1e-3)
    log = robodyn.Log(q=state[0], qd=state[1], qdd=state[2])
    np.testing.assert_allclose(found["novelty"], robodyn.check(model, log).novelty, rtol=1e-3)
    assert run(state * np.float32([1, np.nan])).returncode == 3
    assert "alloc" not in (tmp_path / "my-arm.c").read_text()


def test_a_c_export_replaces_only_an_earlier_export(model, tmp_path):
    for _ in range(2):
        robodyn.export(model, tmp_path / "arm.c")
    (tmp_path / "controller.h").write_text("mine")
    with pytest.raises(InputError, match=r"controller\.h exists and is not a robodyn export"):
        robodyn.export(model, tmp_path / "controller.c")
    assert {path.name for path in tmp_path.iterdir()} == {"arm.c", "arm.h", "arm.cmake", "controller.h"}
    assert (tmp_path / "controller.h").read_text() == "mine"
    (tmp_path / "arm.cmake").write_text("mine")
    with pytest.warns(robodyn.RobodynWarning, match="left as it is"):
        source, header = robodyn.export(model, tmp_path / "arm.c")
    assert (source.name, header.name, (tmp_path / "arm.cmake").read_text()) == ("arm.c", "arm.h", "mine")


@pytest.mark.parametrize(
    ("name", "message"), [('a"b.c', "start it with a letter"), ("arm.pt", r"end in \.c")]
)
def test_unusable_names_are_refused(model, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        robodyn.export(model, tmp_path / name)


def test_the_onnx_file_matches_torch_for_any_number_of_rows(model, state, expected, tmp_path):
    (path,) = robodyn.export(model, tmp_path / "arm.onnx")
    assert kind_of(path) == "export"  # so that the next one may replace it
    session = onnxruntime.InferenceSession(path)
    for rows in (1, state.shape[1]):
        found = session.run(None, dict(zip(("q", "qd", "qdd"), state[:, :rows], strict=True)))
        np.testing.assert_allclose(found, expected[:, :rows], rtol=1e-3, atol=1e-3)
    assert json.loads(session.get_modelmeta().custom_metadata_map["joint_names"]) == ["shoulder", "elbow"]
    assert b".py" not in path.read_bytes()


def test_the_casadi_function_and_its_jacobians_match_torch(model, state, expected, tmp_path):
    function = casadi.Function.load(str(robodyn.export(model, tmp_path / "arm.casadi")[0]))
    found = function(*(signal.T.astype(float) for signal in state))
    np.testing.assert_allclose(np.swapaxes(found, -1, -2), expected, rtol=1e-5, atol=1e-6)

    names, precise = function.name_in(), copy.deepcopy(model).double()
    slopes = function.factory("slopes", names, [f"jac:{of}:{by}" for of in ("mean", "std") for by in names])
    for sample in state[:, [5, 30]].astype(float).swapaxes(0, 1):
        by_torch = torch.autograd.functional.jacobian(
            lambda x: torch.stack([precise(*x).mean, precise(*x).std]), torch.tensor(sample)
        )
        np.testing.assert_allclose(
            np.array(slopes(*sample)), by_torch.transpose(1, 2).flatten(0, 1), rtol=1e-4, atol=1e-5
        )


FORWARD_PROGRAM = """
#include <stdio.h>
#include "sim.h"
int main(void) {
    sim_prediction next;
    float action[SIM_ACTIONS];
    if (!fread(next.mean, sizeof next.mean, 1, stdin)) return 2;
    while (fread(action, sizeof action, 1, stdin)) {
        if (sim_step(next.mean, action, &next)) return 3;
        fwrite(&next, sizeof next, 1, stdout);
    }
    return 0;
}
"""


@pytest.fixture(scope="module", params=["solved", "learned"])
def forward(request, model):
    """A forward model, and a state followed by four actions."""
    released = Path(__file__).parents[1] / "released" / "a65d598" / "dynamics-v1-cartpole.h5"
    dynamics = (
        robodyn.forward_model(model, 0.02) if request.param == "solved" else robodyn.load_forward(released)
    )
    rng = np.random.default_rng(0)
    return dynamics, rng.uniform(-1, 1, dynamics.state_size), rng.uniform(-1, 1, (4, dynamics.action_size))


def test_a_forward_model_in_c_steps_like_torch(forward, tmp_path):
    dynamics, state, actions = forward
    robodyn.export(dynamics, tmp_path / "sim.c")
    (tmp_path / "main.c").write_text(FORWARD_PROGRAM)
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, "sim.c", "main.c", "-lm"], cwd=tmp_path, check=True)
    given = np.float32([*state, *actions.ravel(), *actions[0] * np.nan]).tobytes()
    result = subprocess.run([tmp_path / "a.out"], input=given, capture_output=True)
    assert result.returncode == 3
    for found, action in zip(np.frombuffer(result.stdout, "f4").reshape(4, 4, -1), actions, strict=True):
        step = dynamics.predict(state, action)
        np.testing.assert_allclose(found, [getattr(step, name) for name in MOMENTS], rtol=2e-3, atol=1e-5)
        state = step.mean
    with pytest.raises(InputError, match=r"not as \.onnx"):
        robodyn.export(dynamics, tmp_path / "sim.onnx")


def test_a_forward_model_in_casadi_has_the_values_and_jacobians_of_torch(forward, tmp_path):
    (dynamics, state, (action, *_)), precise = forward, copy.deepcopy(forward[0]).double()
    function = casadi.Function.load(str(robodyn.export(dynamics, tmp_path / "sim.casadi")[0]))
    expected = [getattr(precise.predict(state, action), name) for name in MOMENTS]
    np.testing.assert_allclose(np.array(function(state, action))[..., 0], expected, rtol=1e-6, atol=1e-9)
    slopes = function.factory("slopes", function.name_in(), ["jac:mean:state", "jac:mean:action"])
    for found, wanted in zip(slopes(state, action), precise.linearise(state, action)[1:], strict=True):
        np.testing.assert_allclose(found.full(), wanted, rtol=1e-5, atol=1e-7)
