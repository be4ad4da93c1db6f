import numpy as np
import pytest

from robodyn.errors import InputError
from robodyn.logs.read import read_log
from robodyn.logs.stream import stream_logs

FILES = {"q": "joint_positions", "qd": "velocity", "tau": "torques"}


@pytest.mark.parametrize("header", ["", "time,hip,knee,ankle", "t,{0}1,{0}2,{0}3"])
def test_a_table_per_signal_with_the_clock_in_each(tmp_path, motion, assert_signals, header):
    m = motion()
    for signal, name in FILES.items():
        table = np.c_[m["t"], m[signal]]
        np.savetxt(tmp_path / f"{name}.csv", table, delimiter=",", header=header.format(signal), comments="")
    for log in (read_log(*sorted(tmp_path.iterdir())), read_log(tmp_path), *stream_logs(tmp_path)):
        assert_signals(log, m, without=["qdd"])
        assert log.joint_names[0] == ("hip" if "hip" in header else "joint1")


@pytest.mark.parametrize("suffix", ["npy", "txt"])
def test_runs_with_an_array_per_signal_become_episodes(tmp_path, motion, suffix):
    m, save = motion(20), np.save if suffix == "npy" else np.savetxt
    for run in (1, 2):
        for name, values in {"time": m["t"], "q_deg": np.degrees(m["q"]), "tau": run * m["tau"]}.items():
            save(tmp_path / f"run{run}_{name}.{suffix}", values)
    log = read_log(*sorted(tmp_path.iterdir()))
    np.testing.assert_allclose(
        np.c_[log.t, log.q, log.tau][20:], np.c_[m["t"], m["q"], 2 * m["tau"]], atol=1e-12
    )
    assert np.bincount(log.episode).tolist() == [20, 20]


def test_whole_logs_stay_episodes_whatever_they_are_called(motion, columns_of, write_table):
    columns = columns_of(motion(), t="t", q="q{}", tau="tau{}")
    assert len(read_log(write_table(columns, "position.csv"), write_table(columns, "torque.csv"))) == 400


@pytest.mark.parametrize(("rows", "late", "message"), [(100, 0, "b.csv has 100"), (200, 1, "clock of b.csv")])
def test_signals_on_different_clocks_are_refused(motion, columns_of, write_table, rows, late, message):
    efforts = columns_of(motion(t=np.arange(rows) / 100 + late), t="t", tau="tau{}")
    with pytest.raises(InputError, match=message):
        read_log(write_table(columns_of(motion(), t="t", q="q{}"), "a.csv"), write_table(efforts, "b.csv"))
