"""Every writer in Python keeps recordings and foreign files, replaces its own, and survives a full disk."""

import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pytest
from matplotlib.figure import Figure

import robodyn
import robodyn.control
from robodyn import InputError
from robodyn.report.animation import write_replay
from robodyn.report.figures import save_figure
from robodyn.report.page import write_page
from robodyn.report.row_table import check_table
from robodyn.storage.kinds import kind_of
from robodyn.storage.replacing import result_path

RELEASED = Path(__file__).parents[1] / "released"
KINDS = {
    "log.h5": "recording",
    "model.h5": "model",
    "tracker.h5": "tracker",
    "dynamics.h5": "dynamics",
    "agent.h5": "checkpoint",
    **dict.fromkeys(["arm.c", "monitor.c", "arm.casadi", "arm.urdf", "arm.xml"], "export"),
    **dict.fromkeys(["rows.csv", "rows.h5"], "check"),
    **dict.fromkeys(["plot.png", "plot.pdf", "plot.svg", "replay.gif"], "picture"),
    "page.html": "report",
}

pytestmark = pytest.mark.filterwarnings("ignore::robodyn.RobodynWarning")


class Blank(gymnasium.Env):
    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


@pytest.fixture(scope="module")
def writers(arm):
    folder, log = RELEASED / "59015a6", robodyn.Log(**arm(200))
    model = robodyn.load(folder / "model-v3-arm.h5")
    table, blank = check_table(robodyn.check(model, log)), Blank()
    blank.action_space = gymnasium.spaces.Box(0, 1)
    monitor = robodyn.Monitor(model, 0.04)
    by_stem = {
        "arm": lambda path, overwrite: robodyn.export(model, path, overwrite=overwrite),
        "rows": table.save,
        "plot": lambda path, overwrite: save_figure(path, Figure(), overwrite),
        "page": lambda path, overwrite: write_page(path, "Clear", "", {}, [], overwrite),
        "replay": lambda path, overwrite: write_replay(path, blank, 0, [], overwrite),
        "log": log.save,
        "model": model.save,
        "tracker": robodyn.Tracker(model).save,
        "dynamics": robodyn.load_forward(folder / "dynamics-v2-pendulum.h5").save,
        "agent": robodyn.control.load_agent(folder / "checkpoint-v2-defaults.h5").save,
        "monitor": monitor.export,
    }
    return lambda path, overwrite=False: by_stem[path.stem](path, overwrite=overwrite)


@contextmanager
def full_disk():
    """No file can grow past 64 bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (64, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", KINDS)
def test_a_writer_keeps_the_rule_and_leaves_nothing_on_a_full_disk(name, writers, tmp_path):
    path = tmp_path / name
    for kept in (b"mine", (RELEASED / "59015a6/log-v1-cartpole.h5").read_bytes()):
        path.write_bytes(kept)
        with pytest.raises(InputError, match="overwrite=True"):
            writers(path)
        assert contents(tmp_path) == {name: kept}
    writers(path, overwrite=True)
    before = contents(tmp_path)
    assert {kind_of(tmp_path / each) for each in before} == {KINDS[name]}
    with pytest.raises(InputError, match=r"cannot write .*too large"), full_disk():
        writers(path)
    assert contents(tmp_path) == before


def test_an_empty_file_is_replaced(writers, tmp_path):
    (tmp_path / "model.h5").touch()
    writers(tmp_path / "model.h5")
    assert kind_of(tmp_path / "model.h5") == "model"


def test_a_recording_is_replaced_only_by_a_log_that_starts_with_it(arm, tmp_path):
    signals, path = arm(100), tmp_path / "run.h5"
    log = robodyn.Log(**signals)
    log.select(slice(50)).save(path)
    for _ in range(2):
        log.save(path)
    other_efforts, no_efforts = (robodyn.Log(**signals | {"tau": tau}) for tau in (log.tau + 1, None))
    for other in (log.select(slice(99)), other_efforts, no_efforts):
        with pytest.raises(InputError, match="another recording"):
            other.save(path)
    np.testing.assert_array_equal(robodyn.read_log(path).tau, log.tau)


def test_a_plan_that_was_given_its_measured_efforts_is_a_recording(arm, tmp_path):
    log = robodyn.Log(**arm(100))
    log.origin = "plan"
    log.save(tmp_path / "run.h5")
    assert kind_of(tmp_path / "run.h5") == "recording"


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/*-v[0-9]*.*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_the_results_of_earlier_releases_are_known(path):
    named = path.name.partition("-")[0]
    expected = {"log": "recording", "layout": None}.get(named, named)
    assert kind_of(path) == (None if path.suffix == ".json" else expected)


@pytest.mark.parametrize(
    ("signals", "start", "kind"),
    [
        ("q qd qdd", 0, "plan"),
        ("q qd", 0, "recording"),
        ("q qd tau", 1, "simulation"),
        ("q qd tau", 0, "recording"),
    ],
)
def test_a_log_of_version_1_is_known_by_its_signals(signals, start, kind, tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.attrs.update(format="robodyn-log", version=1)
        file.update(dict.fromkeys(signals.split(), np.ones((9, 2))))
        file.update(t=0.02 * np.arange(start, start + 9), episode=np.zeros(9, int))
    assert kind_of(tmp_path / "log.h5") == kind


def test_a_users_plot_is_told_from_an_earlier_releases(tmp_path):
    Figure(figsize=(12, 4.2)).savefig(tmp_path / "released.png", dpi=110)
    Figure(figsize=(12, 4.2)).savefig(tmp_path / "own.png")
    assert (kind_of(tmp_path / "released.png"), kind_of(tmp_path / "own.png")) == ("picture", None)


def test_a_recording_that_appears_during_the_work_is_kept(tmp_path):
    path = tmp_path / "out.h5"
    with pytest.raises(InputError, match="but a recording"), result_path(path, False) as scratch:
        shutil.copy(RELEASED / "59015a6/model-v3-arm.h5", scratch)
        shutil.copy(RELEASED / "59015a6/log-v1-cartpole.h5", path)
    assert kind_of(path) == "recording"
