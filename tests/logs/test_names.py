import numpy as np
import pytest

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.read import read_log


@pytest.mark.parametrize(
    "spelling",
    [
        "t q{} qd{} qdd{} tau{}",
        "Time Q_{} DQ_{} DDQ_{} Effort_{}",
        "timestamp q[{}] q_dot[{}] q_ddot[{}] torque[{}]",
        "time_stamp q{} q{}_dot q{}_ddot tau_{:02}",
        "time joint{}_pos joint{}_vel joint{}_acc joint{}_torque",
        "time joint_{}/position joint_{}/velocity joint_{}/acceleration joint_{}/effort",
        "time_s jointPosition{} jointVelocity{} jointAcceleration{} measuredTorque{}",
    ],
)
def test_obvious_names_need_no_layout(motion, columns_of, write_table, assert_signals, spelling):
    m = motion(joints=11)
    columns = columns_of(m, **dict(zip(m, spelling.split(), strict=True)))
    assert_signals(read_log(write_table(dict(sorted(columns.items())))), m)


def test_joints_are_named_and_matched_by_their_columns(motion, write_table, assert_signals):
    m = motion(joints=2)
    columns = {"Hip_Joint_pos": m["q"][:, 0], "ankle_joint_pos": m["q"][:, 1], "tcp_pos_x": m["t"]}
    log = read_log(
        write_table(columns | {"ankle_joint_effort": m["tau"][:, 1], "hip_joint_effort": m["tau"][:, 0]})
    )
    assert_signals(log, m, without=["t", "qd", "qdd"])
    assert log.joint_names == ("hip_joint", "ankle_joint")


def test_columns_named_after_a_ros_topic(motion, write_table, assert_signals):
    m = motion(joints=2)
    fields = {"position": m["q"], "effort": m["tau"]}
    joints = ("shoulder", "elbow")
    columns = {
        f"/joint_states/{j}/{name}": x[:, k] for name, x in fields.items() for k, j in enumerate(joints)
    }
    log = read_log(write_table({"__time": m["t"]} | columns))
    assert_signals(log, m, without=["qd", "qdd"])
    assert log.joint_names == joints


@pytest.mark.parametrize("position", ["q{} [deg]", "q{} (°)", "q{}_deg", "q_DEG_{}"])
def test_units_in_names_are_converted(motion, columns_of, write_table, assert_signals, position):
    m = motion()
    raw = {
        "t": m["t"] * 1e3,
        "q": np.degrees(m["q"]),
        "qd": m["qd"] * 30 / np.pi,
        "qdd": np.degrees(m["qdd"]),
    }
    names = {"t": "time_ms", "q": position, "qd": "vel{} [rpm]", "qdd": "acc{}", "tau": "effort{} [mA]"}
    log = read_log(write_table(columns_of(raw | {"tau": m["tau"] * 1e3}, **names)))
    assert_signals(log, m)
    assert (log.joints.effort, log.joints.effort_units[0]) == ("current", "A")


def test_the_unit_in_an_array_name_counts(tmp_path, motion):
    np.savez(tmp_path / "log.npz", q_deg=np.degrees(motion()["q"]))
    np.testing.assert_allclose(read_log(tmp_path / "log.npz").q, motion()["q"], atol=1e-12)


def test_an_unknown_unit_needs_a_scale(motion, columns_of, write_table):
    path = write_table(columns_of(motion(), q="q{} [ticks]"))
    with pytest.raises(InputError, match=r"ticks.*scale.q"):
        read_log(path)
    np.testing.assert_allclose(read_log(path, scale={"q": 2}).q, 2 * motion()["q"], atol=1e-9)


@pytest.mark.parametrize("commanded", ["tau_cmd{}", "target_torque_{}", "tau_d{}", "tau{} (desired)"])
def test_a_commanded_effort_is_never_taken_unasked(motion, columns_of, write_table, commanded):
    m = motion()
    columns = columns_of(m, q="q{}", qd="q_des{}", qdd=commanded)
    np.testing.assert_allclose(
        read_log(write_table(columns | columns_of(m, tau="tau_{}"))).tau, m["tau"], atol=1e-9
    )
    with pytest.warns(RobodynWarning, match=r"looks commanded.*--tau"):
        log = read_log(write_table(columns))
    assert log.tau is None and log.qd is None


def test_two_candidates_are_not_chosen_between(motion, columns_of, write_table):
    path = write_table(columns_of(motion(), q="q{}", qdd="torque{}", tau="effort{}"))
    with pytest.raises(InputError, match="tau could be torque1 or effort1"):
        read_log(path)
    np.testing.assert_allclose(read_log(path, tau="EFFORT*").tau, motion()["tau"], atol=1e-9)


def test_ur_rtde(motion, columns_of, write_table, assert_signals):
    m = motion(joints=6)
    columns = columns_of(m, 0, t="timestamp", q="actual_q_{}", qd="actual_qd_{}", tau="actual_current_{}")
    columns |= columns_of(m, 0, q="actual_current_window_{}", qd="target_moment_{}", qdd="target_qdd_{}")
    log = read_log(write_table(columns, separator=" "))
    assert_signals(log, m, without=["qdd"])
    assert (log.joints.effort, log.joint_names[2]) == ("current", "elbow_joint")


def test_libfranka(motion, columns_of, write_table, assert_signals):
    m = motion(joints=7, rate=1000)
    columns = {"time": m["t"] * 1e3} | columns_of(
        m, 0, q="state.q[{}]", qd="state.dq[{}]", tau="state.tau_J[{}]"
    )
    columns |= columns_of(m, 0, qd="state.q_d[{}]", q="cmd.tau_J_d[{}]", qdd="state.tau_ext_hat_filtered[{}]")
    assert_signals(read_log(write_table(columns)), m, without=["qdd"])
