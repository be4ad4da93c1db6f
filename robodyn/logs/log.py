"""A robot's telemetry in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robodyn.errors import InputError
from robodyn.logs.flaws import Flaw, within_selection
from robodyn.logs.joints import Joints
from robodyn.logs.log_file import LOG_FILE, LogHeader
from robodyn.logs.motion_flaws import motion_flaws
from robodyn.logs.rows import JOINT_SIGNALS, PER_JOINT, episode_slices, signals_of
from robodyn.logs.settings import Preparation
from robodyn.storage.atomic import PathArg

__all__ = [
    "JOINT_SIGNALS",
    "PER_JOINT",
    "Log",
    "build_log",
    "episode_slices",
    "episodes_after",
    "require_log",
    "signals_of",
    "take_joints",
    "with_signals",
]


class Log:
    """Joint signals of one robot, a row per sample in the order of time. Only `q` is required.

    Args:
        q, qd, qdd: position, velocity and acceleration, (rows, joints), in rad or m and seconds.
        tau: effort, (rows, joints). A passive joint has a column of zeros.
        target: the position set-points of servos, (rows, joints), each held until the next row.
        t: seconds, (rows,). Needed only to compute missing derivatives.
        episode: a whole number per row. Each unbroken run of one number is a continuous recording.
        joint_names: from base to tip; "joint1", "joint2", ... by default.
        joint_types: "revolute" or "prismatic", per joint. By default those of the description or the model
            that the log is used with, and otherwise revolute.
        actuated: False for each passive joint.
        effort: what `tau` holds: "torque", "current", "voltage" or "command".
        effort_units: a label, or one per joint; N m, N, A or V by default.
        transmission: (joints, joints), with motor angles = transmission @ joint angles, or a gear ratio per
            joint. The signals are those of the joints all the same.
        preparation: how missing derivatives are to be computed, where the defaults do not suit.

    Attributes:
        source_rows: each row's index among the rows of the file or the arrays that it first came from.
        flaws: what has kept the log from showing the real motion, such as damaged rows. A check never calls
            such a log clear. Like `source_rows`, they last through selecting, preparing and saving.
    """

    def __init__(
        self,
        *,
        q: ArrayLike,
        qd: ArrayLike | None = None,
        qdd: ArrayLike | None = None,
        tau: ArrayLike | None = None,
        target: ArrayLike | None = None,
        t: ArrayLike | None = None,
        episode: ArrayLike | None = None,
        joint_names: Sequence[str] | None = None,
        joint_types: Sequence[str] | None = None,
        actuated: Sequence[bool] | None = None,
        effort: str = "torque",
        effort_units: str | Sequence[str] | None = None,
        transmission: ArrayLike | None = None,
        preparation: Preparation | None = None,
    ) -> None:
        positions = _numbers("q", q)
        if positions.ndim != 2 or positions.size == 0:
            raise InputError(f"q must have shape (rows, joints) and not be empty, but has {positions.shape}")
        rows, count = positions.shape
        self.joints = Joints.with_defaults(
            count, joint_names, joint_types, actuated, effort, effort_units, transmission
        )
        self.q = self._checked("q", positions, (rows, count))
        self.qd = None if qd is None else self._checked("qd", qd, (rows, count))
        self.qdd = None if qdd is None else self._checked("qdd", qdd, (rows, count))
        self.tau = None if tau is None else self._checked("tau", tau, (rows, count))
        self.target = None if target is None else self._checked("target", target, (rows, count))
        self.t = None if t is None else self._checked("t", t, (rows,))
        ids = np.zeros(rows) if episode is None else self._checked("episode", episode, (rows,))
        if np.any(ids % 1):
            raise InputError(f"episode must hold whole numbers, not {ids[ids % 1 != 0][0]}")
        self.episode = ids.astype(np.int64)
        if not isinstance(preparation, Preparation | None):
            raise InputError(f"preparation must be a robodyn.Preparation, not a {type(preparation).__name__}")
        self.preparation = preparation or Preparation()
        self.source_rows = np.arange(rows)
        self.flaws: tuple[Flaw, ...] = ()
        self.origin: str | None = None  # "plan" or "simulation", whose file the next one may replace
        for joint, name in enumerate(self.joint_names):
            if self.tau is not None and not self.actuated[joint] and self.tau[:, joint].any():
                raise InputError(f"{name} is passive, so its column of tau must be zero")

    def _checked(self, name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
        array = _numbers(name, values)
        if array.shape != shape:
            raise InputError(f"{name} has shape {array.shape}, and must have {shape} to go with q")
        if not (finite := np.isfinite(array)).all():
            first = np.unravel_index(finite.argmin(), shape)
            joint = f" of {self.joint_names[first[1]]}" if array.ndim == 2 else ""
            raise InputError(f"{name} is {array[first]} in row {first[0]}{joint}")
        return array

    @property
    def joint_names(self) -> tuple[str, ...]:
        return self.joints.names

    @property
    def joint_types(self) -> tuple[str, ...]:
        return self.joints.types

    @property
    def actuated(self) -> tuple[bool, ...]:
        return self.joints.actuated

    @property
    def effort(self) -> str:
        return self.joints.effort

    @property
    def effort_units(self) -> tuple[str, ...]:
        return self.joints.effort_units

    @property
    def transmission(self) -> np.ndarray | None:
        return None if self.joints.transmission is None else np.array(self.joints.transmission)

    @property
    def dropped_rows(self) -> int:
        """How many rows `read_log` left out as damaged."""
        return sum(flaw.dropped_rows for flaw in self.flaws)

    @dropped_rows.setter
    def dropped_rows(self, count: int) -> None:
        if count != self.dropped_rows:
            damage = Flaw("damaged rows were dropped", 0, int(self.source_rows.max()), count)
            self.flaws = (*(flaw for flaw in self.flaws if not flaw.dropped_rows), *[damage] * bool(count))

    def __len__(self) -> int:
        return len(self.q)

    def __repr__(self) -> str:
        size = f"{len(self)} rows, {len(self.joints)} joints, {len(episode_slices(self.episode))} episodes"
        return f"<Log of {size}: {', '.join(signals_of(self))}>"

    def select(self, rows: ArrayLike | slice) -> "Log":
        """The rows picked by a mask, indices or a slice. Each unbroken run of them becomes an episode."""
        try:
            index = np.arange(len(self))[rows if isinstance(rows, slice) else np.asarray(rows)].reshape(-1)
        except IndexError as error:
            raise InputError(f"cannot select these from {len(self)} rows: {error}") from error
        if len(index) == 0:
            raise InputError("the selection holds no row")
        signals = {name: values[index] for name, values in signals_of(self).items()}
        episode = episodes_after(index, self.episode)
        source_rows = self.source_rows[index]
        flaws = self.flaws
        if np.any(np.diff(index) != 1):  # no test looks across the edges of the new episodes
            flaws += tuple(flaw for flaw in motion_flaws(self) if flaw not in flaws)
        flaws = within_selection(flaws, self.source_rows, source_rows) if flaws else ()
        return build_log(signals, episode, self.joints, self.preparation, source_rows, flaws)

    def save(self, path: PathArg, *, overwrite: bool = False) -> None:
        """Write robodyn's HDF5 format. Only `overwrite` replaces another recording, or a foreign file."""
        header = LogHeader.describing(self.joints, self.preparation, self.flaws)
        if self.origin == "simulation" or self.tau is None:  # a plan with efforts has been run
            header.origin = self.origin
        arrays = signals_of(self) | {"episode": self.episode}
        if not np.array_equal(self.source_rows, np.arange(len(self))):
            arrays["source_rows"] = self.source_rows
        LOG_FILE.write(path, header, arrays, overwrite)


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        if np.ma.is_masked(values):
            raise TypeError("some are masked")
        if np.asarray(values).dtype.kind in "mM":
            raise TypeError("convert times to seconds, as with (t - t[0]) / np.timedelta64(1, 's')")
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from error


def require_log(given: object) -> None:
    if not isinstance(given, Log):
        kind = type(given).__name__
        raise InputError(f"expected a Log, not a {kind}: see robodyn.read_log and robodyn.Log")


def build_log(
    signals: dict[str, np.ndarray],
    episode: np.ndarray,
    joints: Joints,
    preparation: Preparation | None = None,
    source_rows: np.ndarray | None = None,
    flaws: Sequence[Flaw] = (),
) -> Log:
    arrays: dict[str, Any] = signals
    log = Log(
        **arrays, episode=episode, joint_names=joints.names, actuated=joints.actuated, preparation=preparation
    )
    log.joints = joints
    log.source_rows = log.source_rows if source_rows is None else source_rows
    log.flaws = tuple(flaws)
    return log


def with_signals(log: Log, signals: dict[str, np.ndarray]) -> Log:
    """The same rows, joints, settings and flaws, with these signals in place of all its own."""
    return build_log(signals, log.episode, log.joints, log.preparation, log.source_rows, log.flaws)


def take_joints(log: Log, columns: list[int], joints: Joints) -> Log:
    """The log with only these columns, in this order, described by `joints`."""
    signals = signals_of(log)
    if columns != list(range(len(log.joints))):
        signals |= {name: signals[name][:, columns] for name in PER_JOINT if name in signals}
    return build_log(signals, log.episode, joints, log.preparation, log.source_rows, log.flaws)


def episodes_after(kept: np.ndarray, episode: np.ndarray) -> np.ndarray:
    """Episode numbers from 0 for the kept rows, with a new episode wherever rows were left out."""
    return np.r_[0, np.cumsum((np.diff(kept) != 1) | (np.diff(episode[kept]) != 0))]
