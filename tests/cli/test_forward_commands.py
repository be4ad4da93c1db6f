import json
import shutil
from pathlib import Path

import casadi
import numpy as np
import pytest
from click.testing import CliRunner

import robodyn
from robodyn.cli.main import main


@pytest.fixture
def folder(tmp_path, monkeypatch, model, arm):
    monkeypatch.chdir(tmp_path)
    model.save("arm.h5")
    robodyn.Log(**arm(rows=150, hertz=0.5, seed=3), joint_names=model.joints.names).save("log.h5")
    shutil.copy(Path(__file__).parents[1] / "released" / "a65d598" / "dynamics-v1-cartpole.h5", "dynamics.h5")


def run(command):
    return CliRunner().invoke(main, command.split())


def test_evaluate_forecasts_a_log_with_dt(folder):
    found = json.loads(run("evaluate arm.h5 log.h5 --dt 0.04 --json").stdout)
    assert found["names"] == ["q shoulder", "q elbow", "qd shoulder", "qd elbow"]
    fifth = found["horizons"][1]
    assert fifth["steps"] == 5 and min(fifth["coverage"]) > 0.8
    assert np.all(np.array(fifth["rmse"]) < 0.3 * np.array(fifth["unchanged_rmse"]))


def test_a_dynamics_file_is_evaluated_on_transitions_and_exported(folder):
    dynamics = robodyn.load_forward("dynamics.h5")
    start, actions = (
        dynamics.change.x_mean[: dynamics.state_size].numpy(),
        np.zeros((8, dynamics.action_size)),
    )
    path = np.r_[start[None], dynamics.rollout(start, actions, 1)[0]]
    np.savez("run.npz", states=path[:-1], actions=actions, next_states=path[1:])
    assert (
        run("evaluate dynamics.h5 run.npz").stdout == f"{dynamics.evaluate(path[:-1], actions, path[1:])}\n"
    )
    assert run("export dynamics.h5 -o step.casadi").exit_code == 0
    found = casadi.Function.load("step.casadi")(state=start, action=actions[0])["mean"].elements()
    np.testing.assert_allclose(found, dynamics.predict(start, actions[0]).mean, atol=1e-5)


def test_what_does_not_go_together_is_refused(folder):
    np.savez("other.npz", states=np.zeros((3, 2)))
    for command, cause in (
        ("evaluate dynamics.h5 log.h5", "must be an .npz file with states, actions, next_states"),
        ("evaluate dynamics.h5 other.npz", "actions is not a file"),
        ("evaluate arm.h5 log.h5 --dt 0.04 --plot a.png", "--plot and --report show efforts"),
        ("export dynamics.h5 --dt 0.1 -o a.c", "leave out --dt"),
        ("export arm.h5 --dt 0 -o a.c", "dt must be"),
        ("export missing.h5 --dt 0.1 -o a.c", "there is no model file"),
    ):
        result = run(command)
        assert result.exit_code == 2 and cause in result.stderr, result.stderr
