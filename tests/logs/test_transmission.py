import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from robodyn import InputError, Log, RobodynWarning, read_log, stream_logs
from robodyn.cli.main import main
from robodyn.logs.joints import Joints
from robodyn.logs.prepare import prepare

NAMES = ["elbow", "pitch", "roll"]
GEARS = np.array([[-50.0, 0, 0], [0, 45, 0], [0, 32, 30]])


@pytest.fixture
def signals(motion):
    return motion(200, 3)


def test_a_ratio_per_joint_is_a_diagonal_and_a_passive_joint_needs_none():
    log = Log(q=np.ones((4, 2)), transmission=[80, 0], actuated=[True, False])
    assert log.transmission.tolist() == [[80, 0], [0, 1]]
    assert Joints(**json.loads(json.dumps(asdict(log.joints)))) == log.joints


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transmission": [1, 2, 3]}, r"\(2, 2\) matrix or a ratio per joint"),
        ({"transmission": [[1, 2], [3]]}, "rows of one length"),
        ({"transmission": [1, 1j]}, "real numbers"),
        ({"transmission": [1, np.nan]}, "finite"),
        ({"transmission": [1, 0]}, "no motor turns with joint2"),
        ({"transmission": [[1, 2], [2, 4]]}, "no inverse"),
        ({"transmission": [[1, 1], [0, 1]], "actuated": [True, False]}, "joint2 is passive"),
    ],
)
def test_a_transmission_that_cannot_be_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Log(q=np.ones((4, 2)), **arguments)


def test_it_lasts_through_selecting_preparing_saving_joining_and_streaming(tmp_path, signals):
    log = Log(t=signals["t"], q=signals["q"], joint_names=NAMES, transmission=GEARS)
    log.save(coupled := tmp_path / "coupled.h5")
    Log(t=signals["t"], q=signals["q"], joint_names=NAMES).save(plain := tmp_path / "plain.h5")
    later = [log.select(slice(50)), prepare(log).log, read_log(coupled), *stream_logs(coupled)]
    later += [read_log(plain, coupled), read_log(coupled, plain), read_log(plain, transmission=GEARS)]
    for each in later:
        np.testing.assert_array_equal(each.transmission, GEARS)
        np.testing.assert_allclose(each.q[25], log.q[each.source_rows[25]], atol=0.01)


def test_joints_that_share_a_motor_are_chosen_together(tmp_path, signals):
    Log(**signals, joint_names=NAMES, transmission=GEARS).save(path := tmp_path / "log.h5")
    assert read_log(path, joints=["roll", "pitch"]).transmission.tolist() == [[30, 32], [0, 45]]
    assert read_log(path, joints=["elbow"]).transmission.tolist() == [[-50]]
    for part in ("pitch", "roll"):
        with pytest.raises(InputError, match="one motor turns with pitch and roll"):
            read_log(path, joints=["elbow", part])
    assert read_log(path, joints=["pitch"], transmission=[]).transmission is None


def test_a_later_log_states_the_models_transmission_or_none(signals):
    model = Joints.with_defaults(3, NAMES, transmission=GEARS)
    for gears in (None, GEARS[::-1, ::-1]):
        later = Log(**signals, joint_names=NAMES[::-1], transmission=gears)
        assert prepare(later, joints=model).log.joints == model
    with pytest.raises(InputError, match="transmission of pitch is '0, 45, 0' in the log, and '0, 45, 32'"):
        prepare(Log(**signals, joint_names=NAMES, transmission=GEARS.diagonal()), joints=model)


def test_types_that_were_not_stated_give_way(tmp_path, signals):
    types = ("prismatic", "revolute", "revolute")
    for name, given in {"none": None, "lift": types, "arm": ["revolute"] * 3}.items():
        Log(**signals, joint_types=given).save(tmp_path / name)
    none, lift, arm = (read_log(tmp_path / name) for name in ("none", "lift", "arm"))
    assert [log.select(slice(9)).joints.types_stated for log in (none, lift, arm)] == [False, True, True]
    for log in (prepare(none, joints=lift.joints).log, read_log(tmp_path / "none", tmp_path / "lift")):
        assert (log.joint_types, log.effort_units) == (types, ("N", "N m", "N m"))
    for log, model in ((arm, lift), (lift, none)):
        with pytest.raises(InputError, match="type of joint1"):
            prepare(log, joints=model.joints)
    assert read_log(Path(__file__).parents[1] / "released/59015a6/log-v1-cartpole.h5").joints.types_stated


ZEROS = np.array([0.3, -np.pi / 2, 0])
WRIST = {"gears": [-50, 45, 30], "coupling": [[1, 0, 0], [0, 1, 0], [0, 32 / 30, 1]], "zero_offsets": ZEROS}
COLUMNS = {"t": "t", "q": "q{}", "qd": "qd{}", "qdd": "qdd{}", "tau": "tau{}"}


@pytest.fixture
def motors(signals):
    """The same motion at the motors, which deliver the same power as the joints take."""
    turned = {name: (signals[name] - ZEROS * (name == "q")) @ GEARS.T for name in ("q", "qd", "qdd")}
    torques = np.linalg.solve(GEARS.T, signals["tau"].T).T
    np.testing.assert_allclose(
        (torques * turned["qd"]).sum(1), (signals["tau"] * signals["qd"]).sum(1), atol=1e-9
    )
    return {"t": signals["t"], **turned, "tau": torques}


@pytest.mark.parametrize("keys", [WRIST, {"gears": GEARS, "zero_offsets": ZEROS}])
def test_motor_side_signals_become_the_joints(signals, motors, columns_of, write_table, assert_signals, keys):
    log = read_log(write_table(columns_of(motors, **COLUMNS)), **keys)
    assert_signals(log, signals)
    np.testing.assert_allclose(log.transmission, GEARS)


def test_flags_read_motor_turns_and_currents_once(
    tmp_path, signals, motors, columns_of, write_table, assert_signals
):
    raw = motors | {"q": motors["q"] / (2 * np.pi), "tau": motors["tau"] / [0.1, 0.2, 0.4]}
    path, output = write_table(columns_of(raw, t="t", q="q{} [rev]", tau="current{}")), tmp_path / "log.h5"
    flags = ["--gears=-50,45,2", "--coupling=1,0,0; 0,1,0; 0,16,15", f"--zero-offsets=0.3,{-np.pi / 2},0"]
    refused = CliRunner().invoke(main, ["inspect", str(path), *flags])
    assert "coupled motors add their torques" in refused.output
    flags.append("--gain=0.1,0.2,0.4")
    assert (
        "motor 3   32 × joint2 + 30 × joint3"
        in CliRunner().invoke(main, ["inspect", str(path), *flags]).output
    )
    assert CliRunner().invoke(main, ["convert", str(path), *flags, "-o", str(output)]).exit_code == 0
    with pytest.warns(RobodynWarning, match="without gears"):
        assert_signals(read_log(output, gears=GEARS), signals, without=["qd", "qdd"])


def test_only_some_signals_may_be_motor_side(signals, motors, columns_of, write_table, assert_signals):
    path = write_table(columns_of(signals | {"tau": motors["tau"]}, **COLUMNS))
    assert_signals(read_log(path, gears=GEARS, motor_side=["tau"]), signals)
    with pytest.raises(InputError, match="needs gears"):
        read_log(path, motor_side=["tau"])


def test_a_screw_turns_a_motor_angle_into_a_length_and_a_current_keeps_its_unit(write_table):
    path = write_table({"q [rev]": np.arange(9.0), "current": np.ones(9)})
    log = read_log(path, gears=-2 * np.pi / 0.005, joint_types="prismatic")
    np.testing.assert_allclose(np.c_[log.q, log.tau], np.c_[-0.005 * np.arange(9), -np.ones(9)], atol=1e-12)
    assert not read_log(path, gears=100).joints.types_stated


def test_one_motors_gap_spoils_no_other_joint(signals, motors, columns_of, write_table):
    motors["q"][:, 0] = np.nan
    log = read_log(write_table(columns_of(motors, **COLUMNS)), **WRIST, joints=["joint2", "joint3"])
    np.testing.assert_allclose(log.q, signals["q"][:, 1:], atol=1e-9)


def test_motor_angles_that_wrap_and_offsets_in_degrees_are_named(write_table):
    path = write_table({"q": np.arange(200) / 10 % (2 * np.pi)})
    with pytest.raises(InputError, match="motor angle q wraps"):
        read_log(path, gears=9)
    with pytest.warns(RobodynWarning, match="taken as radians|like degrees"):
        assert read_log(path, gears=-1, zero_offsets=90).q[0, 0] == 90
