import json

import numpy as np
import pytest
from click.testing import CliRunner

import robodyn
from robodyn.cli.main import main
from tests import mujoco_arm


def run(arguments, code=0):
    result = CliRunner().invoke(main, arguments.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(autouse=True)
def folder(described, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    described.save("model.h5")


def test_export_says_what_the_file_loses():
    assert "times the model's" in run("export model.h5 -o arm.urdf").stdout


def test_payload_prints_the_mass_and_no_centre_without_one():
    for mass in (0, 1):
        mujoco_arm.record(mujoco_arm.arm(mass), 4, 1).save("log.h5", overwrite=True)
        found = json.loads(run("payload model.h5 log.h5 --json").stdout)
        assert found["mass"] == pytest.approx(mass, abs=0.03) and (found["center"] is None) == (not mass)
    assert "Its centre is at" in run("payload model.h5 log.h5 --frame tip").stdout


def test_a_retimed_plan_passes_the_checks_limits_and_never_replaces_its_source():
    robodyn.Log(t=np.arange(300) / 100, q=np.linspace([0, 0, 0, 0], [1, 0.5, -1, 1], 300)).save("plan.h5")
    limits = "--limits 15,40,15,5 --speeds 2"
    found = json.loads(run(f"retime model.h5 plan.h5 -o fast.csv {limits} --json").stdout)
    assert 0.5 < found["seconds"] < 0.8 < found["plan_seconds"]
    run(f"check model.h5 fast.csv {limits} --warn-only novelty")
    assert "would overwrite" in run(f"retime model.h5 fast.csv -o fast.csv {limits}", 2).stderr
