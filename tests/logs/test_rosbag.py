import sys
from contextlib import nullcontext

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.read import read_log

KIND = "sensor_msgs/msg/JointState"
ARM = ["arm_1", "arm_2", "arm_3"]


@pytest.fixture
def record(tmp_path):
    """Write a bag of messages, each (topic, seconds received, stamp, names, position, velocity, effort)."""

    def write(messages, storage="sqlite3"):
        old = storage == "ros1"
        store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE)
        path = tmp_path / ("run.bag" if old else "run")
        plugin = None if old else rosbag2.StoragePlugin[storage.upper()]
        with rosbag1.Writer(path) if old else rosbag2.Writer(path, version=8, storage_plugin=plugin) as bag:
            topics = {
                topic: bag.add_connection(topic, KIND, typestore=store) for topic in {m[0] for m in messages}
            }
            for topic, received, stamp, names, *fields in messages:
                time = store.types["builtin_interfaces/msg/Time"](*divmod(round(stamp * 1e9), 10**9))
                header = store.types["std_msgs/msg/Header"](*[0] * old, time, "")
                message = store.types[KIND](header, names, *(np.array(x, float) for x in fields))
                raw = (store.serialize_ros1 if old else store.serialize_cdr)(message, KIND)
                bag.write(topics[topic], round(received * 1e9), raw)
        return path

    return write


def messages(m, names=ARM, topic="/joint_states"):
    return [(topic, t + 5, t, names, *row) for t, *row in zip(m["t"], m["q"], m["qd"], m["tau"], strict=True)]


@pytest.mark.parametrize("storage", ["ros1", "sqlite3", "mcap"])
def test_joints_are_matched_by_name(record, motion, assert_signals, storage):
    m = motion(30)
    mixed = [
        (*row[:3], *(x[::-1] for x in row[3:])) if k % 3 == 0 else row for k, row in enumerate(messages(m))
    ]
    path = record(mixed, storage)
    for each in [path, *path.glob("run*")] if path.is_dir() else [path]:
        log = read_log(each)
        assert_signals(log, m, without=["qdd"])
        assert log.joint_names == tuple(ARM)


def test_grippers_are_left_out(record, motion):
    m = motion(30, 4)
    m["tau"][:, 3] = np.nan
    hand = [("/joint_states", 5 + k / 200, k / 200, ["hand"], [0.1], [], []) for k in range(50)]
    path = record(messages(m, [*ARM, "finger_joint"]) + hand)
    with pytest.warns(RobodynWarning, match="left out finger_joint, hand"):
        np.testing.assert_array_equal(read_log(path).tau, m["tau"][:, :3])
    np.testing.assert_array_equal(read_log(path, joints=["arm_3", "arm_1"]).q, m["q"][:, [2, 0]])


def test_ur_joints_are_put_in_chain_order(record, motion):
    names = [
        f"{name}_joint"
        for name in ("elbow", "shoulder_lift", "shoulder_pan", "wrist_1", "wrist_2", "wrist_3")
    ]
    log = read_log(record(messages(motion(10, 6), names)))
    np.testing.assert_array_equal(log.q, motion(10, 6)["q"][:, [2, 1, 0, 3, 4, 5]])


def test_empty_fields_and_zero_stamps(record, motion, assert_signals):
    m = motion(30)
    path = record(
        [("/joint_states", t, 0, ARM, q, [], [np.nan] * 3) for t, q in zip(m["t"], m["q"], strict=True)]
    )
    assert_signals(read_log(path), m, without=["qd", "qdd", "tau"])


def test_the_topic_is_not_guessed(record, motion):
    topics = {
        "/left/joint_states": motion(10),
        "/right/joint_states": motion(12),
        "/joint_commands": motion(14),
    }
    path = record([row for topic, m in topics.items() for row in messages(m, topic=topic)])
    with pytest.raises(InputError, match="--topic, among /joint_commands, /left"):
        read_log(path)
    assert len(read_log(path, topic="right/joint_states")) == 12
    with pytest.raises(InputError, match="limit"):
        read_log(path, topic="/joint_commands", max_gb=1e-6)


SECOND_PUBLISHERS = {  # every how many rows, and its names, positions, velocities and efforts
    "slow, with another joint": (10, lambda *_: ([*ARM, "lamp"], [0] * 4, [], [])),
    "fast, with positions only": (0.5, lambda *_: (ARM, [0] * 3, [], [])),
    "a stale copy, with another joint": (3, lambda *x: ([*ARM, "lamp"], *([*each, 0] for each in x))),
    "a stale copy in another order": (2, lambda *x: (ARM[::-1], *(each[::-1] for each in x))),
    "zeros in every field": (5, lambda *_: (ARM, *[[0] * 3] * 3)),
    "one pose, as often as the driver": (1, lambda *_: (ARM, *[[2] * 3] * 3)),
}


@pytest.mark.parametrize("other", SECOND_PUBLISHERS)
def test_a_second_publisher_neither_replaces_nor_mixes_with_the_driver(record, motion, assert_signals, other):
    m, (every, fields) = motion(60), SECOND_PUBLISHERS[other]
    second = [
        (
            "/joint_states",
            5.002 + row / 100,
            0.002 + row / 100,
            *fields(*(m[k][int(row)] for k in ("q", "qd", "tau"))),
        )
        for row in np.arange(0, 60, every)
    ]
    with pytest.warns(RobodynWarning) as caught:
        assert_signals(read_log(record(messages(m) + second)), m, without=["qdd"])
    assert f"left out {len(second)} messages of a second publisher" in str(caught[0].message)


@pytest.mark.parametrize("lacking", ["efforts", "a joint"])
def test_an_incomplete_message_of_the_driver_is_a_damaged_row(record, motion, lacking):
    rows = messages(motion(30))
    rows[9] = (*rows[9][:-1], []) if lacking == "efforts" else (*rows[9][:3], *(x[:2] for x in rows[9][3:]))
    with pytest.warns(RobodynWarning, match="dropped 1 of 30 rows"):
        assert read_log(record(rows)).dropped_rows == 1


def test_two_moving_publishers_that_look_alike_are_reported(record, motion):
    other = motion(t=np.arange(60) / 100 + 0.005)
    with pytest.warns(RobodynWarning) as caught:
        read_log(record(messages(motion(60)) + messages(other | {"q": other["q"] + 1})))
    assert "as if two nodes" in str(caught[0].message)


@pytest.mark.parametrize("shift", [0, 0.3])
def test_the_fast_source_of_a_slow_copy_is_taken_or_named(record, motion, shift):
    m = motion(60)
    path = record(messages(m, topic="/arm/joint_states") + messages(m | {"q": m["q"] + shift})[::10])
    with pytest.warns(RobodynWarning, match="--topic /arm/joint_states") if shift else nullcontext():
        assert len(read_log(path)) == (6 if shift else 60)
    assert len(read_log(path, topic="/joint_states")) == 6


def test_the_missing_extra_is_named(record, motion, monkeypatch):
    path = record(messages(motion(3)))
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    with pytest.raises(InputError, match=r"robodyn\[ros\]"):
        read_log(path)
