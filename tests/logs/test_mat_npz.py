import numpy as np
import pytest
from scipy.io import savemat

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.read import read_log


@pytest.mark.parametrize("options", [{}, {"do_compression": True}, {"format": "4"}])
def test_mat(tmp_path, motion, assert_signals, options):
    savemat(tmp_path / "log.mat", motion(), **options)
    assert_signals(read_log(tmp_path / "log.mat"), motion())


def test_mat_struct_with_joint_names(tmp_path, motion, assert_signals):
    names = np.array(["hip", "knee", "ankle"], dtype=object)
    savemat(tmp_path / "log.mat", {"out": motion() | {"joint_names": names, "note": "simulated", "qd": []}})
    log = read_log(tmp_path / "log.mat")
    assert_signals(log, motion(), without=["qd"])
    assert log.joint_names == ("hip", "knee", "ankle")


def test_the_size_inside_a_compressed_struct_counts(tmp_path):
    savemat(tmp_path / "log.mat", {"out": {"q": np.ones((9, 2)), "x": np.zeros(10**6)}}, do_compression=True)
    assert (tmp_path / "log.mat").stat().st_size < 1e5
    with pytest.raises(InputError, match=r"0\.008 GB"):
        read_log(tmp_path / "log.mat", max_gb=1e-3)


@pytest.mark.parametrize(
    ("name", "rate", "ends"), [("sarcos_inv", 100, [674]), ("sarcos_inv_test", 10, [68, 135, 203, 270, 337])]
)
def test_sarcos_layout(tmp_path, motion, assert_signals, name, rate, ends):
    m = motion(ends[-1] + 5, 7, rate)
    savemat(tmp_path / "log.mat", {name: np.c_[m["q"], m["qd"], m["qdd"], m["tau"]]})
    with pytest.warns(RobodynWarning, match="every tenth row"):
        log = read_log(tmp_path / "log.mat")
    assert_signals(log, m)
    assert (np.flatnonzero(np.diff(log.episode)) + 1).tolist() == ends


def test_only_the_published_wam_file_has_its_test_rows_put_back(tmp_path, motion, assert_signals):
    m = motion(15000, 7, 50)
    x, y, fifth = np.c_[m["q"], m["qd"], m["qdd"]], m["tau"], np.arange(15000) % 5 == 0
    arrays = {"X_train": x[~fifth], "Y_train": y[~fifth], "X_test": x[fifth], "Y_test": y[fifth]}
    savemat(tmp_path / "wam.mat", arrays | {"X_hyper": x[:10]})
    assert_signals(read_log(tmp_path / "wam.mat"), m)
    savemat(tmp_path / "other.mat", {name: values[:100] for name, values in arrays.items()})
    assert_signals(
        read_log(tmp_path / "other.mat"), {k: v[~fifth][:100] for k, v in m.items()}, without=["t"]
    )


@pytest.mark.parametrize("suffix", ["mat", "csv"])
def test_simulated_quarc_cartpole(tmp_path, motion, suffix):
    m, path = motion(joints=2), tmp_path / f"run.{suffix}"
    table = np.c_[m["t"], m["q"], m["tau"][:, 0]]
    savemat(path, {"data": table.T}) if suffix == "mat" else np.savetxt(path, table, delimiter=",")
    log = read_log(path, layout="quanser-cartpole")
    np.testing.assert_allclose(np.c_[log.t, log.q, log.tau], np.c_[table, np.zeros(200)], atol=1e-12)
    assert (log.joints.effort, log.actuated, log.joint_types[0]) == ("voltage", (True, False), "prismatic")


def test_npz_and_npy(tmp_path, motion, assert_signals):
    m = motion()
    np.savez_compressed(tmp_path / "log.npz", **m, joint_names=["a", "b", "c"])
    log = read_log(tmp_path / "log.npz")
    assert_signals(log, m)
    assert log.joint_names == ("a", "b", "c")
    np.save(tmp_path / "table.npy", np.c_[m["t"], m["q"]])
    np.save(tmp_path / "records.npy", np.rec.fromarrays([m["t"], *m["q"].T], names="time,q1,q2,q3"))
    for log in (read_log(tmp_path / "table.npy", t="[0]", q="[1:]"), read_log(tmp_path / "records.npy")):
        assert_signals(log, m, without=["qd", "qdd", "tau"])


def test_pickles_are_never_loaded(tmp_path):
    class Tripwire:
        def __reduce__(self):
            return pytest.fail, ("the pickle was loaded",)

    np.savez(tmp_path / "log.npz", q=np.array([Tripwire()]))
    with pytest.raises(InputError, match="q holds pickled objects"):
        read_log(tmp_path / "log.npz")


@pytest.mark.parametrize("suffix", ["mat", "npz", "npy", "h5", "bag", "db3", "mcap", "zip", "gz"])
def test_a_damaged_file_is_named(tmp_path, suffix):
    (path := tmp_path / f"log.{suffix}").write_bytes(np.random.default_rng(0).bytes(3000))
    with pytest.raises(InputError, match=f"log.{suffix}"):
        read_log(path)
