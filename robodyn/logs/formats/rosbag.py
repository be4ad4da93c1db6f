"""The `sensor_msgs/JointState` messages of ROS 1 and ROS 2 bags."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from robodyn.errors import InputError
from robodyn.logs.formats.joint_states import Message, joint_state_source, streams_of
from robodyn.logs.formats.publishers import FIELDS
from robodyn.logs.formats.source import Source, check_size
from robodyn.logs.layout import Layout


def bag_source(path: Path, layout: Layout, max_gb: float) -> Source:
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError as error:
        raise InputError("ROS bags need the rosbags package: pip install 'robodyn[ros]'") from error

    with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
        connections = [each for each in bag.connections if each.msgtype == "sensor_msgs/msg/JointState"]
        counts: Counter[str] = Counter()
        for each in connections:
            counts[each.topic] += each.msgcount

        def messages(topic: str) -> Iterator[Message]:
            records = bag.messages([each for each in connections if each.topic == topic])
            for number, (connection, received, raw) in enumerate(records):
                message: Any = bag.deserialize(raw, connection.msgtype)
                names, header = tuple(message.name), message.header
                check_size(counts[topic] * (3 * len(names) + 3) * 8, max_gb)
                stamp = header.stamp.sec + header.stamp.nanosec * 1e-9
                fields = [getattr(message, name).tolist() for name in FIELDS]
                yield Message(number, received * 1e-9, stamp, names, fields, (connection.id, header.frame_id))

        return joint_state_source(path, "ROS bag", counts, lambda topic: streams_of(messages(topic)), layout)[
            0
        ]
