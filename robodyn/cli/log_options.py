"""The flags that say how to read a log, shared by every command that takes one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from os import PathLike
from typing import TYPE_CHECKING, Any

import click

from robodyn import defaults

if TYPE_CHECKING:
    from robodyn.logs.log import Log


@dataclass(frozen=True)
class Reader:
    """Call it with paths to read them as the flags say."""

    layout: str | None
    max_gb: float
    keys: dict[str, Any]

    def __call__(self, *paths: str | PathLike[str]) -> "Log":
        from robodyn.logs.read import read_log

        return read_log(*paths, layout=self.layout, max_gb=self.max_gb, **self.keys)

    def stream(self, *paths: str | PathLike[str]) -> "Iterable[Log]":
        from robodyn.logs.stream import stream_logs

        return stream_logs(*paths, layout=self.layout, max_gb=self.max_gb, **self.keys)


def _names(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> float | list[float] | None:
    if text is None:
        return None
    numbers = [click.FLOAT(part, option, context) for part in text.split(",")]
    return numbers[0] if len(numbers) == 1 else numbers


def _ratios(context: click.Context, option: click.Parameter, text: str | None) -> float | list | None:
    """Numbers, or a matrix with semicolons between its rows."""
    if text is None or (text and ";" not in text):
        return _numbers(context, option, text)
    rows = [row.split(",") for row in text.split(";") if row.strip()]
    return [[click.FLOAT(part, option, context) for part in row] for row in rows]


def _files(context: click.Context, option: click.Parameter, text: str | None) -> dict[str, str] | None:
    pairs = [pair.partition("=") for pair in _names(context, option, text) or []]
    if not all(equals for _, equals, _ in pairs):
        raise click.BadParameter("write it as in q=angles.txt,tau=drive.txt")
    return {signal.strip(): name.strip() for signal, _, name in pairs} or None


def _flag(metavar: str, text: str, callback: Any = None, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, "callback": callback, **more}


_LAYOUT_KEYS: dict[str, dict[str, Any]] = {
    "t": _flag("COLUMNS", "Where the time is.", _names),
    "q": _flag("COLUMNS", "Where the positions are: 'pos_*', 'state[0:7]', '[1:7]' or 'x,theta'.", _names),
    "qd": _flag("COLUMNS", "Where the velocities are; '' to compute them instead.", _names),
    "qdd": _flag("COLUMNS", "Where the accelerations are; '' to compute them instead.", _names),
    "tau": _flag("COLUMNS", "Where the efforts are.", _names),
    "target": _flag("COLUMNS", "Where the position set-points are; '' to leave them out.", _names),
    "files": _flag("SIGNAL=FILE", "Which file holds which signal, such as q=a.txt,tau=b.txt.", _files),
    "period": _flag("SECONDS", "Time between rows, in place of a clock.", type=float),
    "time_unit": _flag("UNIT", "s, ms, us or ns."),
    "position_unit": _flag("UNIT", "rad, deg, rev, m, cm or mm."),
    "effort": _flag("KIND", "torque, current, voltage or command."),
    "gain": _flag("NUMBERS", "Torque per unit of effort, for each joint.", _numbers),
    "gears": _flag("RATIOS", "The log is motor-side: motor angle per joint angle, for each joint.", _ratios),
    "coupling": _flag("MATRIX", "How the gears' outputs turn with the joints, such as '1,0;1,1'.", _ratios),
    "motor_side": _flag("SIGNALS", "The motor-side signals, if not all are.", _names),
    "zero_offsets": _flag("NUMBERS", "Added to the joints' positions, in rad or m.", _numbers),
    "transmission": _flag("RATIOS", "The gear ratios or their matrix, for a joint-side log.", _ratios),
    "joints": _flag("NAMES", "The joints to read, from base to tip.", _names),
    "joint_names": _flag("NAMES", "Names for all of the file's joints.", _names),
    "joint_types": _flag("TYPES", "revolute or prismatic, for each joint.", _names),
    "topic": _flag("NAME", "The JointState topic of a ROS bag."),
    "cutoff": _flag("HZ", "The filter for derivatives; chosen from the data if unset.", type=float),
    "hold": {"is_flag": True, "default": None, "help": "Each effort stays applied until the next row."},
    "delay": _flag("SECONDS", "How long after its stamp an effort acts.", type=float),
    "drop_bad_rows": {"is_flag": True, "default": None, "help": "Read what is left of a corrupt log."},
}


def log_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the reading flags to a click command, which gets them as one argument: `read`, a Reader."""

    @wraps(command)
    def with_reader(*args: Any, layout: str | None, max_gb: float, **options: Any) -> Any:
        keys = {key: options.pop(f"log_{key}") for key in _LAYOUT_KEYS}
        return command(*args, read=Reader(layout, max_gb, keys), **options)

    options = [
        click.option("--layout", metavar="NAME|FILE", help="A built-in layout, or a TOML file."),
        *(
            click.option(f"--{key.replace('_', '-')}", f"log_{key}", **how)
            for key, how in _LAYOUT_KEYS.items()
        ),
        click.option(
            "--max-gb",
            type=click.FloatRange(0, min_open=True),
            default=defaults.MAX_GB,
            help="Refuse a file with more data than this.",
        ),
    ]
    for option in reversed(options):
        option(with_reader)
    return with_reader
