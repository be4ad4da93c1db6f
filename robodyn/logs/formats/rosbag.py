"""The `sensor_msgs/JointState` messages of ROS 1 and ROS 2 bags."""

import re
import warnings
from array import array
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.formats.source import Source, check_size, in_memory
from robodyn.logs.names import chain_order, is_commanded

FIELDS = ("position", "velocity", "effort")
_GRIPPER = re.compile("finger|gripper|knuckle", re.IGNORECASE)


def bag_source(path: Path, topic: str | None, wanted: list[str] | None, max_gb: float) -> Source:
    """`wanted` holds the names or patterns of the joints to read. Without it, all but grippers are read."""
    topic, tables = _tables(path, topic, max_gb)
    seen = list(dict.fromkeys(name for names in tables for name in names))

    def is_wanted(name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in wanted) if wanted else not _GRIPPER.search(name)

    # Several nodes may publish on one topic, each its own joints: the arm is the one with the most.
    names = max(tables, key=lambda names: (sum(map(is_wanted, names)), len(tables[names])))
    joints = [name for name in names if is_wanted(name)]
    if not joints:
        raise InputError(f"choose with --joints among the joints of {topic}: {', '.join(seen) or 'none'}")
    joints = [joints[column] for column in chain_order(joints)]
    if not wanted and (others := [name for name in seen if name not in joints]):
        message = f"{path}: left out {', '.join(others)}; choose other joints with --joints"
        warnings.warn(message, RobodynWarning, stacklevel=2)

    parts = [
        table[:, [0, 1, *(2 + k * len(names) + names.index(joint) for k in range(3) for joint in joints)]]
        for names, table in tables.items()
        if set(joints) <= set(names)
    ]
    table = np.concatenate(parts)
    received, stamped = table[:, 0], table[:, 1]
    order = np.argsort(received, kind="stable")
    arrays = {
        "time": (stamped if np.ptp(stamped) > 0 else received)[order]
    }  # some nodes leave stamps at zero
    for name, values in zip(FIELDS, np.split(table[:, 2:], 3, axis=1), strict=True):
        if not np.isnan(values).all():
            arrays[name] = values[order]
    return in_memory(f"ROS bag, topic {topic}", arrays, joint_names=joints)


def _tables(path: Path, topic: str | None, max_gb: float) -> tuple[str, dict[tuple[str, ...], np.ndarray]]:
    """The topic, and for each list of names a row per message: receive time, stamp, then the FIELDS."""
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError as error:
        raise InputError("ROS bags need the rosbags package: pip install 'robodyn[ros]'") from error

    numbers: dict[tuple[str, ...], array] = defaultdict(lambda: array("d"))
    with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
        connections = [each for each in bag.connections if each.msgtype == "sensor_msgs/msg/JointState"]
        topic = _choose_topic(sorted({each.topic for each in connections}), topic)
        connections = [each for each in connections if each.topic == topic]
        count = sum(each.msgcount for each in connections)
        for connection, received, raw in bag.messages(connections):
            message: Any = bag.deserialize(raw, connection.msgtype)
            names, stamp = tuple(message.name), message.header.stamp
            check_size(count * (3 * len(names) + 2) * 8, max_gb)
            row = numbers[names]
            row.extend((received * 1e-9, stamp.sec + stamp.nanosec * 1e-9))
            for values in (getattr(message, name) for name in FIELDS):
                row.extend(values.tolist() if len(values) == len(names) else [np.nan] * len(names))
    if not numbers:
        raise InputError(f"the topic {topic} has no messages")
    return topic, {
        names: np.frombuffer(row).reshape(-1, 3 * len(names) + 2) for names, row in numbers.items()
    }


def _choose_topic(topics: list[str], asked: str | None) -> str:
    if not topics:
        raise InputError("the bag has no topic of type sensor_msgs/JointState")
    if asked is None:
        measured = [topic for topic in topics if not is_commanded(topic)]
        found = ["/joint_states"] if "/joint_states" in topics else measured
    else:
        found = [topic for topic in topics if topic.lstrip("/") == asked.lstrip("/")]
    if len(found) != 1:
        raise InputError(f"choose the measured joint states with --topic, among {', '.join(topics)}")
    return found[0]
