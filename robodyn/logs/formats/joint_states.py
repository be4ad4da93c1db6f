"""From ROS's JointState messages to a source, whether they come from a bag or from an exported table."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robodyn.errors import InputError
from robodyn.joint_names import matching_joints
from robodyn.logs.formats.publishers import FIELDS, Messages, driver_joints, driver_messages
from robodyn.logs.formats.ros_targets import commanded_positions
from robodyn.logs.formats.source import Source, in_memory, warn_about
from robodyn.logs.layout import Layout
from robodyn.logs.names import chain_order, is_commanded, is_gripper

FASTER = 1.5  # times as many messages
MAX_SENDERS = 16  # beyond that, whatever told them apart changes with every message


class Message(NamedTuple):
    place: int
    received: float
    stamp: float
    names: tuple[str, ...]
    fields: list[Sequence[float]]  # as in FIELDS
    sender: Hashable  # whatever else may tell two nodes apart


def streams_of(messages: Iterable[Message]) -> list[Messages]:
    """The messages, grouped by all that they have in common if one node sent them."""
    groups: dict[tuple, array] = defaultdict(lambda: array("d"))
    for place, received, stamp, names, fields, sender in messages:
        present = tuple(len(values) == len(names) for values in fields)
        if (key := (names, present, sender)) not in groups and len(groups) >= MAX_SENDERS:
            key = (names, present, None)
        numbers = groups[key]
        numbers.extend((place, received, stamp))
        for values, given in zip(fields, present, strict=True):
            numbers.extend(values if given else [np.nan] * len(names))
    streams = []
    for (names, *_), numbers in groups.items():
        table = np.frombuffer(numbers).reshape(-1, 3 + 3 * len(names))
        blocks = table[:, 3:].reshape(len(table), 3, len(names))
        streams.append(Messages(names, table[:, 1], table[:, 2], blocks, table[:, 0].astype(np.int64)))
    return streams


def joint_state_source(
    path: Path, format: str, counts: dict[str, int], read: Callable[[str], list[Messages]], layout: Layout
) -> tuple[Source, Messages]:
    """The arm's joint states. `counts` has each topic's number of messages, and `read` loads a topic."""
    topic = _choose_topic(sorted(counts), layout.topic)
    messages, notes = _arm(read(topic), topic, layout.joints)
    rivals = [] if layout.topic else [each for each in counts if each != topic and not is_commanded(each)]
    for other in sorted(rivals, key=lambda each: -counts[each]):
        if counts[other] < (FASTER if messages.has_efforts else 1 / FASTER) * len(messages):
            continue
        streams = [each for each in read(other) if set(each.names) & set(messages.names)]
        moving = {name for name in messages.names if messages.of([name]).moves}
        if any(set(messages.names if layout.joints else moving) <= set(each.names) for each in streams):
            source, source_notes = _arm(streams, other, layout.joints or list(messages.names))
            shared = [name for name in source.names if name in messages.names]
            if source.has_efforts <= messages.has_efforts and len(source) < FASTER * len(messages):
                continue  # it would be no better
            if source.has_efforts >= messages.has_efforts and messages.of(shared).copies(source.of(shared)):
                topic, messages, notes = other, source, source_notes
                break
        if streams and counts[other] >= FASTER * len(messages):
            notes.append(
                f"read {topic} with {len(messages):,} messages, but {other} has {counts[other]:,} of the "
                f"same joints: if that is the driver, pass --topic {other}"
            )
    warn_about(path, *notes)
    stamped = np.nan_to_num(np.diff(messages.stamps)).any()
    arrays = {"time": messages.stamps if stamped else messages.received}  # some nodes leave stamps at zero
    for name, values in zip(FIELDS, messages.values.swapaxes(0, 1), strict=True):
        if not np.isnan(values).all():
            arrays[name] = values
    format += f", topic {topic}" * bool(topic)
    others = {other: count for other, count in counts.items() if other != topic}
    if layout.target not in ("", []) and (found := commanded_positions(messages, others, read)):
        commands, arrays["target_position"] = found
        format += f", targets from {commands}"
    return in_memory(format, arrays, joint_names=list(messages.names)), messages


def _arm(streams: list[Messages], topic: str, patterns: list[str] | None) -> tuple[Messages, list[str]]:
    """The driver's messages, and warnings. Without `patterns`, all its joints but grippers are read."""
    if not streams:
        raise InputError(f"{topic or 'the table'} has no messages")
    seen = list(dict.fromkeys(name for stream in streams for name in stream.names))
    if patterns:
        wanted = {name for pattern in patterns for name in matching_joints(pattern, seen)}
    else:
        wanted = {name for name in seen if not is_gripper(name)}
    joints = driver_joints(streams, wanted.__contains__, all_wanted=bool(patterns))
    if not joints:
        raise InputError(
            f"choose with --joints among the joints of {topic or 'the table'}: {', '.join(seen) or 'none'}"
        )
    messages, note = driver_messages(streams, [joints[column] for column in chain_order(joints)])
    notes = [note] if note else []
    if not patterns and (others := [name for name in seen if name not in joints]):
        notes.append(f"left out {', '.join(others)}; choose other joints with --joints")
    return messages, notes


def _choose_topic(topics: list[str], asked: str | None) -> str:
    if not topics:
        raise InputError("the bag has no topic of type sensor_msgs/JointState")
    if asked is None:
        measured = [topic for topic in topics if not is_commanded(topic)]
        found = ["/joint_states"] if "/joint_states" in topics else measured
    else:
        found = [topic for topic in topics if topic.lstrip("/") in (asked.lstrip("/"), "")]
    if len(found) != 1:
        raise InputError(f"choose the measured joint states with --topic, among {', '.join(topics)}")
    return found[0]
