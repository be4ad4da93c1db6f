"""Telling a robot's driver from the other nodes that publish joint states on its topic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

FIELDS = ("position", "velocity", "effort")
MIN_JUMP = 0.05  # rad or m between two messages


@dataclass
class Messages:
    """JointState messages with the same joints, in the order of their arrival."""

    names: Sequence[str]
    received: np.ndarray  # (rows,)
    stamps: np.ndarray  # (rows,), in the same unit
    values: np.ndarray  # (rows, FIELDS, joints), NaN for an empty field
    places: np.ndarray  # (rows,), each message's line in a table or its number on the topic

    def __len__(self) -> int:
        return len(self.values)

    @property
    def positions(self) -> np.ndarray:
        return self.values[:, 0]

    @cached_property
    def filled(self) -> list[bool]:
        """For each field, whether it holds anything but zeros."""
        return np.nan_to_num(self.values).any(axis=(0, 2)).tolist()

    @property
    def has_efforts(self) -> bool:
        return self.filled[2]

    @cached_property
    def changes(self) -> list[int]:
        """For each field, how many messages differ from the one before."""
        return (np.nan_to_num(np.diff(self.values, axis=0)) != 0).any(axis=2).sum(axis=0).tolist()

    @property
    def merit(self) -> tuple[int, ...]:
        """A driver measures efforts, and no copy changes more often than its source."""
        position_changes, _, effort_changes = self.changes
        return effort_changes > 0, self.has_efforts, position_changes, self.filled[1], len(self)

    @property
    def moves(self) -> bool:
        return self.changes[0] > 0

    def of(self, joints: Sequence[str]) -> "Messages":
        """With these joints, and NaN for any that it lacks."""
        values = np.full((len(self), len(FIELDS), len(joints)), np.nan)
        for column, joint in enumerate(joints):
            if joint in self.names:
                values[:, :, column] = self.values[:, :, self.names.index(joint)]
        return Messages(joints, self.received, self.stamps, values, self.places)

    def rows(self, kept: np.ndarray) -> "Messages":
        arrays = self.received, self.stamps, self.values, self.places
        return Messages(self.names, *(each[kept] for each in arrays))

    def copies(self, source: "Messages") -> bool:
        """Whether most of these positions are exactly those of messages in `source`."""
        own, known = ({row.tobytes() for row in each.positions} for each in (self, source))
        return len(own & known) > len(own) / 2


def driver_joints(
    streams: list[Messages], is_wanted: Callable[[str], bool], *, all_wanted: bool
) -> list[str]:
    """The wanted joints of the arm: the most that one node publishes, unless it only repeats another node."""

    def wanted(stream: Messages) -> list[str]:
        return [name for name in stream.names if is_wanted(name)]

    def outdoes(other: Messages, stream: Messages) -> bool:
        own = wanted(stream)
        if other is stream or not (shared := [name for name in own if name in other.names]):
            return False
        rest_is_still = not stream.of([name for name in own if name not in shared]).moves
        same_robot = 2 * len(shared) > len(own) or rest_is_still
        return same_robot and other.of(shared).merit > stream.of(shared).merit

    drivers = [each for each in streams if all_wanted or not any(outdoes(other, each) for other in streams)]
    return wanted(max(drivers or streams, key=lambda stream: (len(wanted(stream)), len(stream))))


def driver_messages(streams: list[Messages], joints: list[str]) -> tuple[Messages, str | None]:
    """The driver's messages of these joints, and a warning if another node publishes them too."""
    whole = [stream.of(joints) for stream in streams if set(joints) <= set(stream.names)]
    strangers = [each.of(joints) for each in streams if set() < set(joints) & set(each.names) < set(joints)]
    driver = max(whole, key=lambda stream: stream.merit)
    own = [driver]
    for stream in (stream for stream in whole if stream is not driver):
        (own if _continues(stream, driver) else strangers).append(stream)
    total = sum(map(len, own + strangers))
    joined = _joined(own)
    # The driver's own incomplete messages must count as damaged rows, and not vanish.
    damaged = [each for each in strangers if _fills_gaps(each, joined) and _lacks_values(each, joined)]
    joined = _without_frozen_publisher(_joined([joined, *damaged]))
    if _returns(joined.positions).any():
        return joined, (
            "the positions keep jumping away and back, as if two nodes published these joints on the topic. "
            "Their messages cannot be told apart: record the driver's own topic"
        )
    others = total - len(joined)
    note = f"left out {others:,} messages of a second publisher, and kept the driver's {len(joined):,}"
    return joined, note if others else None


def _joined(streams: list[Messages]) -> Messages:
    parts = zip(*((each.received, each.stamps, each.values, each.places) for each in streams), strict=True)
    joined = Messages(streams[0].names, *map(np.concatenate, parts))
    return joined.rows(np.argsort(joined.places))


def _fills_gaps(stream: Messages, driver: Messages) -> bool:
    """Whether most of these messages arrived just when one of the driver's was due."""
    if len(driver) < 2:
        return False
    step = np.nanmedian(np.diff(driver.received))
    around = np.r_[driver.received[0] - 2 * step, driver.received, driver.received[-1] + 2 * step]
    after = np.searchsorted(driver.places, stream.places)
    margin = np.minimum(stream.received - around[after], around[after + 1] - stream.received)
    return bool(np.mean(margin > 0.75 * step) > 0.5)


def _lacks_values(stream: Messages, driver: Messages) -> bool:
    return bool(np.isnan(stream.values[:, driver.filled]).any(axis=(1, 2)).all())


def _continues(stream: Messages, driver: Messages) -> bool:
    """Whether these are more messages of the driver, which may have changed its list of joints."""
    if stream.filled != driver.filled:
        return False
    during = (driver.places[0] < stream.places) & (stream.places < driver.places[-1])
    if not during.any():
        return True
    following = driver.positions[np.searchsorted(driver.places, stream.places[during])]
    steps = _distance(driver.positions[1:], driver.positions[:-1])
    near = np.median(_distance(stream.positions[during], following)) <= 3 * np.quantile(np.r_[0, steps], 0.95)
    return bool(near) and not stream.copies(driver)


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The largest difference in each row. A whole turn is none."""
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.abs((a - b + np.pi) % (2 * np.pi) - np.pi)).max(axis=1)


def _returns(positions: np.ndarray) -> np.ndarray:
    """The rows that jump back to where a row just before them was, if there are too many for chance."""
    found = np.zeros(len(positions), bool)
    if len(positions) > 20:
        step, *earlier = (_distance(positions[4:], positions[4 - lag : -lag]) for lag in range(1, 5))
        nearest = np.min(earlier, axis=0)
        usual = np.quantile(np.minimum(step, nearest), 0.75)
        found[4:] = step > np.maximum(MIN_JUMP, np.maximum(3 * nearest, 5 * usual))
    return found & (found.sum() >= max(4, 0.001 * len(found)))


def _without_frozen_publisher(messages: Messages) -> Messages:
    """Without the messages of a node that keeps repeating one pose, as `joint_state_publisher` does."""
    if not (returns := _returns(messages.positions)).any():
        return messages
    poses, counts = np.unique(messages.positions[np.flatnonzero(returns) - 1], axis=0, return_counts=True)
    for pose in poses[np.argsort(-counts)[:2]]:
        rest = messages.rows((messages.positions != pose).any(axis=1))
        if rest.moves and not _returns(rest.positions).any():
            return rest
    return messages
