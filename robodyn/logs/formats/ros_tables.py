"""JointState messages as text: the output of `rostopic echo -p`, and PlotJuggler's CSV export."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, takewhile
from pathlib import Path

import numpy as np

from robodyn.logs.formats.cells import NUMBER, cells_of, is_blank_or_comment
from robodyn.logs.formats.joint_states import Message, joint_state_source, streams_of
from robodyn.logs.formats.publishers import FIELDS, Messages
from robodyn.logs.formats.source import Source, in_memory, warn_about
from robodyn.logs.layout import Layout
from robodyn.logs.selectors import matching

_ECHO_HEADER = re.compile(r"(?=.*field\.name0\b)(?=.*field\.position0\b).*?([,;\t|])", re.IGNORECASE)
_BY_NAME = re.compile(rf"(?P<joint>.+)/(?P<field>{'|'.join(FIELDS)})")
_BY_NUMBER = re.compile(rf"(?P<topic>.+)/(?P<field>{'|'.join(FIELDS)})[.\[](?P<number>\d+)\]?")


def rostopic_source(path: Path, head: list[str], lines: Iterable[str], layout: Layout) -> Source | None:
    """The source, if the first lines, `head`, hold rostopic's header and the layout picks no columns."""
    matches = ((number, match) for number, line in enumerate(head, 1) if (match := _ECHO_HEADER.match(line)))
    start, match = next(matches, (0, None))
    if match is None:
        return None
    separator = match[1]
    text = "".join(head)
    numbered = [re.fullmatch(r"joint\d+", name) and name not in text for name in layout.joints or []]
    if _picks_columns(layout) or (numbered and all(numbered)):
        if not layout.joint_names:
            message = "the joints are read in the order of their columns, without the names in field.name*"
            warn_about(path, f"{message}: to use those, name no columns")
        return None
    header = [name.lstrip("%").lower() for name in cells_of(match.string, separator)]
    rows = (
        (number, cells_of(row, separator))
        for number, row in enumerate(lines, 1)
        if number > start and not is_blank_or_comment(row)
    )
    streams = streams_of(_echoed(header, rows))
    source, messages = joint_state_source(path, "rostopic table", {"": 1}, lambda _: streams, layout)
    clock = source.load(["time"])["time"]
    in_seconds = not (clock > 1e11).any() and np.nan_to_num(clock % 1).any()  # someone has converted them
    source.settings["time_unit"] = "s" if in_seconds else "ns"
    clocks = {"field.header.stamp": messages.stamps, "time": messages.received}
    return _as_table(source, messages.places, clocks, layout)


def _echoed(header: list[str], rows: Iterable[tuple[int, list[str]]]) -> Iterator[Message]:
    """The header describes the first message only: other nodes' rows have other joints and widths."""
    columns = {
        field: [header.index(name) for name in matching(f"field.{field}*", header)]
        for field in ("name", *FIELDS)
    }
    listed = [field for field in FIELDS if columns[field]]
    first = columns["name"][0]
    for number, cells in rows:
        about = dict(zip(header, cells, strict=False))
        if len(cells) == len(header) or (len(cells) == len(header) + 1 and not cells[-1]):
            names = tuple(cells[column] for column in columns["name"])
            blocks = {field: [cells[column] for column in columns[field]] for field in listed}
        else:
            names = tuple(takewhile(lambda cell: cell and not NUMBER.fullmatch(cell), cells[first:]))
            values = list(filter(None, cells[first + len(names) :]))
            count, rest = divmod(len(values), len(names) or 1)
            # An empty field leaves no trace, so two fields may end in velocities or in efforts.
            present = [] if rest else listed if count == len(listed) else FIELDS if count == 3 else FIELDS[:1]
            blocks = {field: values[k * len(names) :][: len(names)] for k, field in enumerate(present)}
        fields: list[Sequence[float]] = [list(map(_number, blocks.get(field, []))) for field in FIELDS]
        received, stamp = (_number(about.get(name, "")) for name in ("time", "field.header.stamp"))
        yield Message(number, received, stamp, names, fields, about.get("field.header.frame_id"))


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan


def plotjuggler_source(path: Path, table: Source, layout: Layout) -> Source | None:
    """The source, if the table is PlotJuggler's: a row per message, with the other topics' cells empty."""
    if "__time" not in table.shapes or _picks_columns(layout) or not (topics := _series(table.shapes)):
        return None
    clocks = [
        name
        for name in table.shapes
        if name == "__time" or any(name.startswith(f"{topic}/header/stamp") for topic in topics)
    ]
    columns = table.load([*clocks, *(name for series in topics.values() for name in series.values())])
    nothing = np.full(len(columns["__time"]), np.nan)
    lines = np.asarray(table.lines)
    streams: dict[str, list[Messages]] = {}
    for topic, series in topics.items():
        names = list(dict.fromkeys(joint for joint, _ in series))
        values = np.array(
            [[columns.get(series.get((joint, field), ""), nothing) for joint in names] for field in FIELDS]
        ).transpose(2, 0, 1)
        stamp = f"{topic}/header/stamp"
        parts = {stamp: 1.0, f"{stamp}/sec": 1.0, f"{stamp}/nanosec": 1e-9, f"{stamp}/nsec": 1e-9}
        present = [columns[name] * unit for name, unit in parts.items() if name in columns]
        stamps = np.sum(present, axis=0) if present else nothing
        whole = Messages(names, columns["__time"], stamps, values, lines)
        patterns, group = np.unique(~np.isnan(values).reshape(len(values), -1), axis=0, return_inverse=True)
        streams[topic] = [
            whole.rows(group.ravel() == k).of(joints)
            for k, pattern in enumerate(patterns)
            if (joints := list(compress(names, pattern)))  # those with a position
        ]
    counts = {topic: sum(map(len, parts)) for topic, parts in streams.items()}
    source, messages = joint_state_source(path, "PlotJuggler export", counts, streams.__getitem__, layout)
    rows = np.searchsorted(lines, messages.places)
    return _as_table(source, messages.places, {name: columns[name][rows] for name in clocks}, layout)


def _series(columns: Iterable[str]) -> dict[str, dict[tuple[str, str], str]]:
    """For each JointState topic, the column of each joint and field."""
    columns = list(columns)
    stamped = {name.partition("/header/")[0] for name in columns if "/header/" in name}
    topics: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for name in columns:
        if match := _BY_NUMBER.fullmatch(name):
            topics[match["topic"]][f"joint{int(match['number']) + 1}", match["field"]] = name
        elif match := _BY_NAME.fullmatch(name):
            owners = [topic for topic in stamped if match["joint"].startswith(f"{topic}/")]
            topic = max(owners, key=len, default=match["joint"].rpartition("/")[0])
            if match["joint"] not in stamped:  # a joint's name may have a slash, and a topic may be no joint
                topics[topic][match["joint"].removeprefix(f"{topic}/"), match["field"]] = name
    found = {
        topic: series for topic, series in topics.items() if any(field == "position" for _, field in series)
    }
    return {topic: series for topic, series in found.items() if "joint" in topic.lower()} or found


def _picks_columns(layout: Layout) -> bool:
    by_number = "[" in "".join(layout.t or "")
    return any([layout.q, layout.qd, layout.qdd, layout.tau, layout.episode, layout.joint_names, by_number])


def _as_table(source: Source, lines: np.ndarray, clocks: dict[str, np.ndarray], layout: Layout) -> Source:
    """With line numbers, and with the table's own clocks to choose from if the layout names one."""
    if layout.t:
        arrays = source.load(source.shapes.keys() - {"time"}) | clocks
        source = in_memory(source.format, arrays, **source.settings)
    return replace(source, lines=lines)
