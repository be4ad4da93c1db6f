"""Stage: an even sample of the logs' rows, in bounded memory.

Rows travel as tables, whose columns are q, qd, qdd, the effort filtered like them and the measured effort of
every joint, and then the time and the episode.
"""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import torch

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.alignment import TooShort
from robodyn.logs.cutoff import EffortModel, liveliest_rows
from robodyn.logs.idle import informative_rows
from robodyn.logs.joints import Joints
from robodyn.logs.log import JOINT_SIGNALS, Log, build_log, require_log
from robodyn.logs.prepare import Prepared, prepare
from robodyn.logs.repair import repaired
from robodyn.logs.settings import Preparation
from robodyn.logs.stream import LogStream
from robodyn.models.fit.described_joints import described_joints
from robodyn.models.fit.processes import Processes
from robodyn.models.rows import Rows
from robodyn.models.screening import mimic_joints, refuse_unusable, screen
from robodyn.rigid.chain import Mimic
from robodyn.rigid.description import Description

SAMPLE_ROWS = 50_000  # all but the posteriors is learned from at most this many
STRETCH_ROWS = 20_000


class Reading(NamedTuple):
    """What a fit has found out about preparing its logs. Their own settings go before it."""

    settings: Preparation = Preparation()
    effort: EffortModel | None = None  # to find the logs that need a higher cutoff than the settings have
    description: Description | None = None  # for the joints' types, where the logs state none


class Sample(NamedTuple):
    joints: Joints
    preparation: Preparation
    table: np.ndarray
    rows: int  # how many the table stands for
    stretch: Log  # neighbouring rows, which show how errors hang together in time
    recorded: Log  # the same stretch as it was logged, before any filter or shift
    notes: list[str]  # warnings for the user
    mimics: tuple[Mimic, ...]
    delay_is_open: bool  # whether the log states no delay
    reading: Reading  # that it was drawn with


def draw_sample(logs: Log | Iterable[Log], processes: Processes, reading: Reading) -> Sample:
    stretch = None
    own = _EveryNth()
    for count, (prepared, table) in enumerate(_tables(logs, processes, reading), 1):  # noqa: B007
        own.add(table)
        if stretch is None or len(table) > stretch[0]:
            stretch = len(table), *_liveliest(prepared)
    if stretch is None:
        raise InputError("there is no usable log to fit")

    rows = int(processes.total(torch.tensor([own.seen])))
    table = own.rows
    whole = prepared.log
    if processes.size > 1:
        share = min(len(table), max(SAMPLE_ROWS * own.seen // rows, 1))
        table = processes.pooled(torch.from_numpy(table[np.arange(share) * len(table) // share])).numpy()
    if count > 1 or processes.size > 1:
        signals = dict(zip(JOINT_SIGNALS, np.hsplit(table[:, :-2], 5), strict=False))
        whole = build_log(signals, np.arange(len(table)), whole.joints)
    is_open = prepared.given.preparation.delay is None
    notes = screen(whole)
    mimics = mimic_joints(whole)
    return Sample(whole.joints, prepared.settings, table, rows, *stretch[1:], notes, mimics, is_open, reading)


def all_tables(logs: Log | Iterable[Log], processes: Processes, reading: Reading) -> Iterator[np.ndarray]:
    """The second pass: the rows that this process's sample stands for, piece by piece."""
    return (table for _, table in _tables(logs, processes, reading))


def as_rows(table: np.ndarray, device: torch.device) -> tuple[Rows, Rows]:
    """With the filtered effort, to fit on, and with the measured one, which the error bars must hold for."""
    q, qd, qdd, filtered, measured = (
        torch.tensor(signal, dtype=torch.get_default_dtype(), device=device)
        for signal in np.hsplit(table[:, :-2], 5)
    )
    t, episode = torch.tensor(table[:, -2:], device=device).T
    rows = Rows(q, qd, qdd, filtered, t, episode.long())
    return rows, rows._replace(tau=measured)


def _tables(
    logs: Log | Iterable[Log], processes: Processes, reading: Reading
) -> Iterator[tuple[Prepared, np.ndarray]]:
    """Each piece with its informative rows. No two pieces or processes have an episode in common."""
    episodes = 0
    for prepared in _prepared(logs, processes, reading):
        log = prepared.log
        number = episodes + np.cumsum(np.diff(log.episode, prepend=log.episode[0]) != 0)
        t = np.full(len(log), np.nan) if log.t is None else log.t
        episodes = number[-1] + 1
        signals = (np.asarray(s) for s in (log.q, log.qd, log.qdd, prepared.smooth_tau, log.tau))
        table = np.column_stack([*signals, t, number * processes.size + processes.rank])
        yield prepared, table[informative_rows(log)]


def _prepared(logs: Log | Iterable[Log], processes: Processes, reading: Reading) -> Iterator[Prepared]:
    """Each piece, with the joints of the first, and the settings of the one with the most motion yet."""
    settings = None
    joints = None
    most_motion = 0.0
    for name, log in _named(logs):
        require_log(log)
        if joints is None:
            joints = Joints(**processes.first_json(asdict(log.joints)))
            if reading.description is not None:
                joints = joints.with_types(described_joints(reading.description, joints).types)
        motion = len(log) * log.q.std(0).sum()
        leads = settings is None or (motion > 2 * most_motion and reading.settings.cutoff is None)
        try:
            prepared = prepare(repaired(log), reading.settings if leads else settings, joints, reading.effort)
            refuse_unusable(prepared)
        except InputError as error:
            if not name:
                raise
            if not isinstance(error, TooShort):
                raise InputError(f"{name}: {error}") from error
            warnings.warn(f"{name} is left out: {error}", RobodynWarning, stacklevel=4)
            continue
        if leads:
            settings = prepared.settings
            most_motion = motion
        yield prepared._replace(settings=settings or prepared.settings)


def _named(logs: Log | Iterable[Log]) -> Iterable[tuple[object, Log]]:
    """What messages call each. A single log needs no name."""
    if isinstance(logs, Iterator):
        raise InputError(
            "a fit reads its logs twice, so give it a list or robodyn.stream_logs, not an iterator"
        )
    if isinstance(logs, LogStream):
        return logs.with_paths()
    if isinstance(logs, Iterable) and not isinstance(logs, str):
        return ((f"log {number}", log) for number, log in enumerate(logs))
    return [(None, logs)]


def _liveliest(prepared: Prepared) -> tuple[Log, Log]:
    """The STRETCH_ROWS neighbouring rows with the most motion: prepared, and as they were logged."""
    log = prepared.log
    rows = liveliest_rows(np.abs(np.asarray(log.qd)).sum(1), STRETCH_ROWS)
    logged = slice(prepared.rows[rows][0], prepared.rows[rows][-1] + 1)
    return log.select(rows), prepared.given.select(logged)


class _EveryNth:
    """Every row whose number is a multiple of a stride, which doubles whenever there are too many."""

    def __init__(self) -> None:
        self.rows = np.empty(0)
        self.seen = 0
        self._stride = 1

    def add(self, rows: np.ndarray) -> None:
        chosen = rows[-self.seen % self._stride :: self._stride]
        self.rows = np.concatenate([self.rows, chosen]) if self.seen else chosen
        self.seen += len(rows)
        while len(self.rows) > SAMPLE_ROWS:
            self.rows = self.rows[::2].copy()
            self._stride = 2 * self._stride
