import numpy as np
import pandas as pd
import pytest

from robodyn.errors import InputError, RobodynWarning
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


def saved(folder, header="", **files):
    for name, values in files.items():
        np.savetxt(folder / f"{name}.txt", values, delimiter=",", header=header, comments="")
    return [folder / f"{name}.txt" for name in files]


@pytest.mark.parametrize(
    "names",
    [
        "ang vel acc torque",
        "theta omega accel trq",
        "q_raw q_dot q_ddot tau",
        "curr_pos ang_vel ang_acc curr",
    ],
)
def test_abbreviations_in_the_names_of_files(tmp_path, motion, assert_signals, names):
    m = motion()
    files = saved(
        tmp_path,
        **{
            f"sweep_{name}_record": m[signal] for signal, name in zip(list(m)[1:], names.split(), strict=True)
        },
    )
    for log in (read_log(*files, period=0.01), read_log(tmp_path, period=0.01)):
        assert_signals(log, m)
        assert log.effort == ("current" if "curr" in names else "torque")


def test_a_file_whose_name_says_nothing_is_asked_about(tmp_path, motion, assert_signals):
    m = motion()
    files = saved(tmp_path, winkel=m["q"], torque=m["tau"], time=m["t"])
    with pytest.raises(InputError, match=r"a file per signal.*--files q=winkel.txt"):
        read_log(*files)
    with pytest.raises(InputError, match=r"one of winkel.txt.*--files q="):
        read_log(tmp_path)
    for given in (files, [tmp_path]):
        assert_signals(read_log(*given, files={"q": "winkel.txt"}), m, without=["qd", "qdd"])
    files[1].rename(tmp_path / "moment.txt")
    with pytest.warns(RobodynWarning, match="one of moment.txt.*--files tau="):
        assert read_log(tmp_path, files={"q": "winkel*"}).tau is None


@pytest.mark.parametrize(
    ("positions", "efforts", "first"),
    [
        ("ang1,ang2,ang3", "trq1,trq2,trq3", "joint1"),
        ("a1,a2,a3", "m1,m2,m3", "joint1"),
        ("q1,q2,q3", "", "joint1"),
        ("", "tau_0,tau_1,tau_2", "joint1"),
        ("hip,knee,ankle", "", "hip"),
        ("", "lbr_A1,lbr_A2,lbr_A3", "lbr_A1"),
    ],
)
def test_the_headers_of_the_files_need_not_agree(tmp_path, motion, assert_signals, positions, efforts, first):
    m = motion()
    log = read_log(
        *saved(tmp_path, positions, q=m["q"]), *saved(tmp_path, efforts, tau=m["tau"]), period=0.01
    )
    assert_signals(log, m, without=["qd", "qdd"])
    assert log.joint_names[0] == first


@pytest.mark.parametrize("joints", [1, 2, 7])
@pytest.mark.parametrize("headed", [False, True])
def test_one_value_a_line(tmp_path, motion, assert_signals, joints, headed):
    m = motion(joints=joints)
    values = {"positions": m["q"].ravel(), "torques": m["tau"].ravel(), "time_ms": 1000 * m["t"]}
    files = [saved(tmp_path, name * headed, **{f"run_{name}": x})[0] for name, x in values.items()]
    for log in (read_log(*files), read_log(*files[:2], period=0.01)):
        assert_signals(log, m, without=["qd", "qdd"])
    for file in files:
        file.write_text(file.read_text().replace(".", ","))
    assert_signals(read_log(*files, decimal=","), m, without=["qd", "qdd"])


def test_one_value_a_line_is_not_cut_into_the_wrong_rows(tmp_path, motion):
    m = motion()
    with pytest.raises(InputError, match="one joint after another"):
        read_log(*saved(tmp_path, t=m["t"], q=m["q"].T.ravel(), tau=m["tau"].T.ravel()))
    with pytest.raises(InputError, match=r"599 values of tau.txt"):
        read_log(*saved(tmp_path, q=m["q"].ravel(), tau=m["tau"].ravel()[:-1]))
    repeating = np.tile(np.sin(np.arange(20) * np.pi / 10), 30)
    assert read_log(*saved(tmp_path, q=repeating, tau=repeating)).q.shape == (600, 1)


def test_timedeltas_and_lists_in_a_file_per_signal(tmp_path, motion, assert_signals):
    m = motion()
    for name in ("q", "tau"):
        pd.Series(m[name].tolist(), pd.to_timedelta(m["t"], "s"), name="data").to_csv(
            tmp_path / f"{name}.csv"
        )
    assert_signals(read_log(tmp_path), m, without=["qd", "qdd"])
    np.savetxt(tmp_path / "q.csv", m["q"])
    np.savetxt(tmp_path / "tau.csv", m["tau"])
    pd.Series(pd.to_timedelta(m["t"], "s"), name="elapsed").to_csv(tmp_path / "time.csv", index=False)
    assert_signals(read_log(tmp_path), m, without=["qd", "qdd"])


@pytest.mark.parametrize("width", [1, 3])
def test_lines_that_end_in_a_separator(tmp_path, motion, assert_signals, width):
    m = motion()
    for file in saved(tmp_path, t=m["t"], q=m["q"].reshape(-1, width), tau=m["tau"].reshape(-1, width)):
        file.write_text(file.read_text().replace("\n", ",\n"))
    assert_signals(read_log(tmp_path), m, without=["qd", "qdd"])
