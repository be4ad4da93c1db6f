"""No command writes over a user's log, and each replaces its own earlier output."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

import robodyn
from robodyn.cli.main import main
from robodyn.motion.excitation import search

WRITERS = {
    "predict": "predict model.h5 run.h5",
    "check": "check model.h5 run.h5",
    "excite": "excite model.h5 --limits 50 --seconds 2",
    "retime": "retime model.h5 run.h5 --limits 50",
    "simulate": "simulate WAMTrack --seconds 1",
    "convert": "convert run.h5",
    "fit": "fit run.h5",
    "update": "update model.h5 run.h5",
    "export": "export model.h5",
    "datasets": "datasets wam --file run.h5",
}
HEADERS = {
    "raw.csv": "t,q_a,qd_a,qdd_a,tau_a",
    "numbered.csv": "row,episode,t,q1,tau1",
    "blank-line.csv": "\nt,q1,q2,tau1,tau2",
}
LOGS = [*HEADERS, "converted.h5", "foreign.h5", "cut.h5"]


@pytest.fixture(scope="module")
def folder(model, arm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    model.save(folder / "model.h5")
    robodyn.Log(**arm(100, seed=2)).save(folder / "run.h5")
    robodyn.Log(**arm(100, seed=3)).save(folder / "converted.h5")
    for name, header in HEADERS.items():
        np.savetxt(folder / name, np.ones((3, 5)), delimiter=",", header=header, comments="")
    with h5py.File(folder / "foreign.h5", "w") as file:
        file["qpos"] = np.ones((900, 2))
    (folder / "cut.h5").write_bytes((folder / "foreign.h5").read_bytes()[:-100])
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(search, "SWEEPS", 0)


def run(command):
    return CliRunner().invoke(main, command, catch_exceptions=False)


def test_every_command_that_writes_a_file_is_tried():
    options = {name: {p.name: p for p in command.params} for name, command in main.commands.items()}
    assert {name for name, its in options.items() if "output" in its and its["output"].type.file_okay} == set(
        WRITERS
    )


@pytest.mark.parametrize("command", WRITERS)
def test_a_log_is_not_replaced(command):
    for name in set(LOGS) - ({"converted.h5"} if command == "datasets" else set()):
        before, result = Path(name).read_bytes(), run(f"{WRITERS[command]} -o {name}")
        assert (result.exit_code, name in result.stderr) == (2, True), result.output
        assert Path(name).read_bytes() == before


@pytest.mark.parametrize(
    "name", ["predict.csv", "check.csv", "excite.csv", "excite.h5", "simulate.h5", "convert.h5"]
)
def test_an_earlier_output_or_an_empty_file_is_replaced(name):
    Path(name).touch()
    for _ in range(2):
        before = Path(name).stat().st_ino
        assert run(f"{WRITERS[Path(name).stem]} -o {name}").exit_code < 2
        assert Path(name).stat().st_ino != before


def test_the_demo_keeps_a_file_that_has_the_name_of_one_of_its_own(tmp_path):
    (tmp_path / "wam-model.h5").write_bytes(Path("run.h5").read_bytes())
    assert "is not a robodyn model" in run(["demo", "-o", str(tmp_path)]).stderr


@pytest.mark.parametrize("command", ["predict", "check"])
def test_each_result_names_its_row_in_a_damaged_source(command, arm):
    signals = arm(300)
    table = np.column_stack([signals[name] for name in ("t", "q", "qd", "tau")])
    table[[100, 101, 200], 1] = np.nan
    header = "t,q_shoulder,q_elbow,qd_shoulder,qd_elbow,tau_shoulder,tau_elbow"
    np.savetxt("damaged.csv", table, delimiter=",", header=header, comments="")
    run("convert damaged.csv -o damaged.h5")
    for source in ("damaged.csv", "damaged.h5"):
        run(f"{command} model.h5 {source} -o traced.csv")
        rows = np.genfromtxt("traced.csv", delimiter=",", names=True)
        assert rows["source_row"][-1] == rows["row"][-1] + 3
        np.testing.assert_allclose(table[rows["source_row"].astype(int), 0], rows["t"], atol=1e-6)
