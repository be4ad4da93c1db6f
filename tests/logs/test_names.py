import numpy as np
import pytest

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.inspection import inspect_files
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
    assert log.joint_names == ("Hip_Joint", "ankle_joint")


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


@pytest.mark.parametrize("form", ["{joint}/{signal}", "/robot/{joint}/{signal}", "{signal}/{joint}"])
@pytest.mark.parametrize("joints", ["lbr_A1 lbr_A2 lbr_A3", "hip knee ankle"])
def test_a_slash_between_joint_and_signal(motion, write_table, assert_signals, form, joints):
    m, joints = motion(), joints.split()
    fields = {"position": m["q"], "velocity": m["qd"], "current": m["tau"], "commanded_position": m["qdd"]}
    fields |= {"ipo_joint_position": m["qdd"], "external_torque": m["qdd"]}
    columns = {
        form.format(joint=j, signal=name): x[:, k] for name, x in fields.items() for k, j in enumerate(joints)
    }
    log = read_log(write_table({"time": m["t"]} | columns))
    assert_signals(log, m, without=["qdd"])
    assert (list(log.joint_names), log.effort) == (joints, "current")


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


def test_a_urs_current_as_torque_needs_no_gain(motion, columns_of, write_table):
    m = motion(joints=6)
    columns = columns_of(m, 0, t="timestamp", q="actual_q_{}", tau="actual_current_as_torque_{}")
    alone, both = (
        write_table(columns),
        write_table(columns | columns_of(m, 0, qd="actual_current_{}"), "both.csv"),
    )
    for path, keys, effort, values in [
        (alone, {}, "torque", m["tau"]),
        (both, {"layout": "ur-rtde"}, "torque", m["tau"]),
        (both, {"tau": "actual_current_as_torque_*"}, "torque", m["tau"]),
        (both, {"gain": 2}, "torque", 2 * m["qd"]),
        (both, {"effort": "current"}, "current", m["qd"]),
    ]:
        log = read_log(path, **keys)
        np.testing.assert_allclose(log.tau, values, atol=1e-9)
        assert log.joints.effort == effort
    with pytest.raises(InputError, match="already a torque"):
        read_log(alone, gain=12)


@pytest.mark.parametrize("layout", [None, "libfranka"])
def test_old_libfranka(motion, columns_of, write_table, assert_signals, layout):
    m = motion(joints=7, rate=1000)
    columns = {"duration": m["t"] * 1e3, " success rate": m["t"] ** 0}
    columns |= columns_of(m, 0, q=" q[{}]", qdd=" q_d[{}]", qd=" dq[{}]", tau=" tau_J[{}]")
    columns |= {"sent commands": m["t"] * np.nan} | columns_of(m, 0, qdd="q_d[{}]", q="tau_J_d[{}]")
    path = write_table(columns)
    path.write_text(path.read_text().replace("nan", ""))
    assert_signals(read_log(path, layout=layout), m, without=["qdd"])


@pytest.mark.parametrize("spelling", ["{}_q {}_tau", "pos_{} effort_{}", "{}.Position[deg] {}.Effort"])
@pytest.mark.parametrize(
    "names",
    [
        "panda_joint1 panda_joint2",
        "joint_1 joint_2",
        "J0 J1",
        "leftHip LBR-A2",
        "joint_1_s joint_6_t",
        "elbow wrist_angle",
    ],
)
def test_joint_names_stay_as_written(motion, write_table, spelling, names):
    m, names = motion(joints=2), names.split()
    each = zip(spelling.split(), (m["q"], m["tau"]), strict=True)
    log = read_log(
        write_table({form.format(name): x[:, k] for form, x in each for k, name in enumerate(names)})
    )
    assert list(log.joint_names) == names
    np.testing.assert_allclose(log.tau, m["tau"], atol=1e-9)


@pytest.mark.parametrize("joints", [["panda_joint2"], ["panda_joint_2"], ["panda_joint_2*"]])
def test_joints_are_chosen_in_either_spelling(motion, columns_of, write_table, joints):
    assert read_log(write_table(columns_of(motion(), q="panda_joint{}_q")), joints=joints).joint_names == (
        "panda_joint2",
    )


@pytest.mark.parametrize(
    "names", ["panda_joint1 panda_joint2", "x tool_joint", "joint2 joint3", "torque_arm d"]
)
def test_the_table_that_excite_writes_is_read_back(motion, write_table, assert_signals, names):
    m = motion(joints=2)
    columns = {f"{s}_{name}": m[s][:, k] for s in ("q", "qd", "qdd") for k, name in enumerate(names.split())}
    log = read_log(write_table({"t": m["t"]} | columns))
    assert_signals(log, m, without=["tau"])
    assert list(log.joint_names) == names.split()


def test_columns_that_were_not_read_are_named(motion, columns_of, write_table):
    columns = columns_of(motion(), t="t", q="q{}", tau="trq{}") | {"mode": motion()["t"]}
    with pytest.warns(RobodynWarning, match="no effort was found. Not read: trq1, trq2, trq3.*--tau"):
        read_log(write_table(columns))
    (report,) = inspect_files([write_table(columns)], None, {"tau": "trq*"}, 1)
    assert report["unread"] == ["mode"]
    with pytest.raises(InputError, match="among t, enc1, enc2, enc3"):
        read_log(write_table(columns_of(motion(), t="t", q="enc{}")))


def test_libfranka(motion, columns_of, write_table, assert_signals):
    m = motion(joints=7, rate=1000)
    columns = {"time": m["t"] * 1e3} | columns_of(
        m, 0, q="state.q[{}]", qd="state.dq[{}]", tau="state.tau_J[{}]"
    )
    columns |= columns_of(m, 0, qd="state.q_d[{}]", q="cmd.tau_J_d[{}]", qdd="state.tau_ext_hat_filtered[{}]")
    assert_signals(read_log(write_table(columns)), m, without=["qdd"])
