import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import robodyn
from robodyn.cli.main import main
from robodyn.motion.excitation import search as excitation_search


def run(*arguments, code=0):
    result = CliRunner().invoke(main, ["excite", "model.h5", *arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(autouse=True)
def folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(excitation_search, "SWEEPS", 1)
    model.save("model.h5")


def test_both_formats_read_back_as_the_motion_that_python_designs(model):
    flags = ["--limits", "30,12", "--positions", "elbow=-1:0.5", "--speeds", "1.5", "--start", "-0.2,0.1"]
    flags += ["--seconds", "3", "--rate", "50", "--seed", "4"]
    settings = {"positions": {"elbow": (-1, 0.5)}, "speeds": 1.5, "start": [-0.2, 0.1]}
    expected = robodyn.excite(model, [30, 12], **settings, seconds=3, rate=50, seed=4)
    assert "not checked for collisions" in run(*flags, "-o", "plan.csv").stdout
    report = json.loads(run(*flags, "-o", "plan.h5", "--json").stdout)
    assert (report["rows"], report["risk"]) == (151, pytest.approx(expected.risk))
    assert report["speed"] == pytest.approx(np.abs(expected.log.qd).max(0))
    for name in ("plan.csv", "plan.h5"):
        log = robodyn.read_log(name)
        assert log.joint_names == ("shoulder", "elbow") and log.tau is None
        for signal in ("t", "q", "qd", "qdd"):
            assert getattr(log, signal) == pytest.approx(getattr(expected.log, signal), abs=1e-5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o plan.csv", "--limits is needed"),
        ("-o plan.txt --limits 50", "must end in .csv"),
        ("-o model.h5 --limits 50", "would overwrite"),
        ("-o other.h5 --limits 50", "is not a robodyn plan"),
        ("-o absent/plan.csv --limits 50", "missing or read-only"),
        ("-o plan.csv --limits 3", "even resting"),
        ("-o plan.csv --limits 50 --positions 0,1", "give ranges"),
        ("-o plan.csv --limits 50 --positions 0:1,elbow=0:1", "give ranges"),
        ("-o plan.csv --limits 50 --positions -1:1", "must have shape"),
        ("-o plan.csv --limits 50 --positions absent.urdf", "absent.urdf"),
        ("-o plan.csv --limits 50 --positions elbow=0:1 --positions elbow=0:2", "more than one"),
        ("-o plan.csv --limits 50 --speeds 1 --speeds 2", "more than once"),
        ("-o plan.csv --limits 50 --start up", "give a position"),
        ("-o plan.csv --limits 50 --seconds 1e9", "from 2 to 120"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_lost(model, flags, message):
    model.save("other.h5")
    Path("plan.csv").write_text("t,q_a,qd_a,qdd_a\n0.000000,1,0,0\n")  # an earlier one
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(*flags.split(), code=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
