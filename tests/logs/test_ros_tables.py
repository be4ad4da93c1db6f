import numpy as np
import pandas as pd
import pytest

from robodyn.errors import RobodynWarning
from robodyn.logs.read import read_log

UR = [f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")]
ALPHABETICAL = [2, 1, 0, 3, 4, 5]
FIELDS = {"position": "q", "velocity": "qd", "effort": "tau"}


@pytest.fixture
def echo(tmp_path, motion):
    """A UR as `rostopic echo -p` prints it, whose header describes the first message only."""

    def write(gripper=False, fields=FIELDS):
        m, rows = motion(30, 6), []
        for k, t in enumerate(m["t"]):
            about = [round(t * 1e9) + 5000, k, round(t * 1e9), ""]
            rows += [[*about, "finger_joint", 0.1]] * gripper
            values = [x for signal in fields.values() for x in m[signal][k, ALPHABETICAL]]
            rows.append([*about, *(UR[joint] for joint in ALPHABETICAL), *values])
        first = (
            [(name, 0) for name in ("name", "position")]
            if gripper
            else [(name, j) for name in ("name", *fields) for j in range(6)]
        )
        header = ["%time", *(f"field.header.{name}" for name in ("seq", "stamp", "frame_id"))]
        header += [f"field.{name}{joint}" for name, joint in first]
        (tmp_path / "log.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))
        return tmp_path / "log.csv"

    return write


@pytest.mark.parametrize("keys", [{}, {"time_unit": "ns", "t": "field.header.stamp"}])
def test_rostopic_joints_are_put_in_chain_order(echo, motion, assert_signals, keys):
    log = read_log(echo(fields={"position": "q", "effort": "tau"}), **keys)
    assert_signals(log, motion(30, 6), without=["qd", "qdd"])
    assert list(log.joint_names) == UR


def test_rostopic_with_a_gripper_that_spoke_first(echo, motion, assert_signals):
    with pytest.warns(RobodynWarning, match="left out finger_joint"):
        assert_signals(read_log(echo(gripper=True)), motion(30, 6), without=["qdd"])


def test_rostopic_columns_can_still_be_picked(echo, motion):
    with pytest.warns(RobodynWarning, match="without the names"):
        log = read_log(echo(), q="field.position*", time_unit="ns")
    np.testing.assert_allclose(log.q, motion(30, 6)["q"][:, ALPHABETICAL])


@pytest.mark.parametrize("column", ["{name}/{field}", "{field}[{joint}]", "{field}.{joint}"])
@pytest.mark.parametrize("split_stamp", [False, True])
def test_plotjuggler_with_another_topic_between_the_rows(
    tmp_path, motion, assert_signals, column, split_stamp
):
    m = motion(30, 6)
    stamp = {"/sec": m["t"] // 1, "/nanosec": m["t"] % 1 * 1e9} if split_stamp else {"": m["t"]}
    columns = {f"header/stamp{part}": values for part, values in stamp.items()} | {
        column.format(name=name, field=field, joint=joint): m[signal][:, joint]
        for field, signal in FIELDS.items()
        for joint, name in enumerate(UR)
    }
    arm = pd.DataFrame(columns, m["t"] + 7).add_prefix("/ur/joint_states/")
    other = pd.DataFrame({"/wrench/torque/x": 1.0, "/gripper/state/position": 0.1}, m["t"][::3] + 7.004)
    pd.concat([arm, other]).sort_index().sort_index(axis=1).to_csv(tmp_path / "log.csv", index_label="__time")
    assert_signals(read_log(tmp_path / "log.csv"), m, without=["qdd"])
    np.testing.assert_allclose(read_log(tmp_path / "log.csv", t="__time").t, m["t"] + 7)
