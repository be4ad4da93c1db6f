"""The joint states of ROS 1 and ROS 2 bags: `sensor_msgs/JointState`, and a trajectory controller's."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from robodyn.errors import InputError
from robodyn.logs.formats.joint_states import Message, joint_state_source, streams_of
from robodyn.logs.formats.publishers import FIELDS, Messages
from robodyn.logs.formats.source import Source, check_size
from robodyn.logs.layout import Layout
from robodyn.logs.names import is_commanded

JOINT_STATE = "sensor_msgs/msg/JointState"
CONTROLLER_STATE = "control_msgs/msg/JointTrajectoryControllerState"
CONTROLLER_POINTS = {"reference": "desired", "feedback": "actual"}  # and their older names
# How every version of that message begins. Bags of Humble and older hold no definitions.
CONTROLLER_STATE_START = """std_msgs/Header header
string[] joint_names
trajectory_msgs/JointTrajectoryPoint reference
trajectory_msgs/JointTrajectoryPoint feedback"""


def bag_source(path: Path, layout: Layout, max_gb: float) -> Source:
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_types_from_msg, get_typestore
    except ImportError as error:
        raise InputError("ROS bags need the rosbags package: pip install 'robodyn[ros]'") from error

    default = get_typestore(Stores.LATEST)
    default.register(get_types_from_msg(CONTROLLER_STATE_START, CONTROLLER_STATE))
    with AnyReader([path], default_typestore=default) as bag:
        topics = _topics(bag)
        counts = {topic: sum(each.msgcount for each in found) for topic, found in topics.items()}

        def streams(topic: str) -> list[Messages]:
            return streams_of(messages(topic))

        def messages(topic: str) -> Iterator[Message]:
            for number, (connection, received, raw) in enumerate(bag.messages(topics[topic])):
                header, names, fields = _joint_state(bag, connection.msgtype, raw, topic)
                check_size(counts[topic] * (3 * len(names) + 3) * 8, max_gb)
                stamp = header.stamp.sec + header.stamp.nanosec * 1e-9
                yield Message(number, received * 1e-9, stamp, names, fields, (connection.id, header.frame_id))

        source, _ = joint_state_source(path, "ROS bag", counts, streams, layout)
        return source


def _topics(bag: Any) -> dict[str, list]:
    """The connections of each topic. A controller's state counts as TOPIC/reference and TOPIC/feedback."""
    topics = defaultdict(list)
    for each in bag.connections:
        if each.msgtype == JOINT_STATE:
            topics[each.topic].append(each)
    measured = not all(map(is_commanded, topics))
    for each in bag.connections:
        if each.msgtype == CONTROLLER_STATE and CONTROLLER_STATE in bag.typestore.types:
            for point in ["reference"] if measured else CONTROLLER_POINTS:
                topics[f"{each.topic}/{point}"].append(each)
    return topics


def _joint_state(bag: Any, kind: str, raw: bytes, topic: str) -> tuple[Any, tuple[str, ...], list]:
    """A message's header, its joints' names, and its fields as in FIELDS."""
    if kind == JOINT_STATE:
        message = bag.deserialize(raw, kind)
        return message.header, tuple(message.name), [getattr(message, name).tolist() for name in FIELDS]
    if bag.is2:  # `deserialize` refuses a message that is longer than its definition
        definition = bag.typestore.get_msgdef(kind)
        read = definition.deserialize_cdr_le if raw[1] else definition.deserialize_cdr_be
        message, _ = read(raw[4:], 0, definition.cls, bag.typestore)
    else:
        message = bag.deserialize(raw, kind)
    name = topic.rpartition("/")[2]
    point = getattr(message, name, None) or getattr(message, CONTROLLER_POINTS[name])
    fields = [values.tolist() for values in (point.positions, point.velocities, point.effort)]
    return message.header, tuple(message.joint_names), fields
