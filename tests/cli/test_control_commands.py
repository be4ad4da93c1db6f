import json
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import robodyn
from robodyn.cli.main import main
from robodyn.forward import regression
from robodyn.forward.loading import load_forward

SMALL = ["--max-steps", "12", "--random-steps", "10", "--horizon", "3", "--planner", "mppi"]


def run(*arguments, code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROBODYN_COMPILE", "0")  # compiling would take longer than these few steps
    monkeypatch.setattr(regression, "TRAINING", replace(regression.TRAINING, warm_start_steps=5, steps=1))


def test_simulate_writes_a_log_in_volts_with_a_passive_pole():
    report = json.loads(
        run("simulate", "QuanserCartpoleSwingUp", "-o", "log.h5", "--seconds", "3", "--json").stdout
    )
    log = robodyn.read_log("log.h5")
    assert (report["simulated"], report["rows"], len(log)) == (True, 75, 75)
    assert (log.joints.effort, log.actuated) == ("voltage", (True, False))
    assert np.ptp(log.q[:, 1]) > 0.5


def test_learn_writes_its_files_and_resumes():
    first = run("learn", "QuanserCartpoleSwingUp", "--episodes", "2", "--no-gif", "--progress", *SMALL)
    assert "12 planned steps" in first.stdout
    assert "Episode 2 of 2" in first.stderr
    second = run("learn", "robodyn/QuanserCartpoleSwingUp-v0", "--episodes", "3", "--json")
    report = json.loads(second.stdout)
    assert "the horizon 3, not 20" in run("learn", "QuanserCartpoleSwingUp", "--horizon", "20", code=2).stderr
    assert "Resuming" in second.stderr and "Episode 2" not in second.stderr
    assert [episode["planned"] for episode in report["episodes"]] == [False, True, True]
    assert Image.open(report["files"]["gif"]).n_frames == 13
    assert Image.open(report["files"]["curve"]).format == "PNG"
    assert load_forward(report["files"]["dynamics"]).state_size == 6


def test_learn_says_when_it_never_planned_and_starts_from_a_saved_model():
    options = [
        "Pendulum-v1",
        "--cost",
        "tests.released.simulated:squared",
        "--no-gif",
        "--episodes",
        "1",
        *SMALL,
    ]
    first = run("learn", *options, "-o", "first", "--no-mechanism")
    assert "ended before any planning: all its 12 steps were random" in first.stderr
    assert "A black box" in first.stdout
    second = run("learn", *options, "-o", "second", "--dynamics", "first/dynamics.h5", "--json")
    assert json.loads(second.stdout)["planned"] and "before any planning" not in second.stderr


def test_learn_takes_a_cost_from_the_working_folder_and_survives_without_a_renderer(monkeypatch):
    Path("my_costs.py").write_text("def push(state, action):\n    return -action[:, 0]\n")
    monkeypatch.setattr("gymnasium.envs.classic_control.PendulumEnv.render", lambda _: 1 / 0)
    result = run("learn", "Pendulum-v1", "--cost", "my_costs:push", "--episodes", "2", "-o", "run", *SMALL)
    with h5py.File("run/checkpoint.h5") as file:
        assert file["episode1.actions"][-5:].min() > 1.5
    assert "there is no GIF" in result.stderr and ".gif" not in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("learn CartPole-v1", "continuous actions"),
        ("learn Wam", "robodyn/WAMReach-v0"),
        ("learn Pendulum-v1 --cost absent:cost", "cannot load the cost"),
        ("learn Pendulum-v1 --cost math:pi", "must be a function"),
        ("learn Pendulum-v1 --cost cost.py", "MODULE:FUNCTION"),
        ("learn Pendulum-v1 --payload 1", "payload"),
        ("learn WAMReach --device cuda:99", "cannot use the device"),
        ("simulate Pendulum-v1 -o log.h5", "cannot find the joints"),
        ("simulate WAMTrack -o notes.txt", "is not a robodyn simulation"),
        ("simulate WAMTrack -o log.h5 --seconds 1e9", "not in the range"),
    ],
)
def test_bad_input_is_refused(arguments, cause):
    Path("notes.txt").write_text("mine")
    assert cause in run(*arguments.split(), code=2).stderr
    assert Path("notes.txt").read_text() == "mine"
