"""The first pass of a fit over its logs: an even sample of their rows, in bounded memory."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import torch

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.idle import informative_rows
from robodyn.logs.joints import Joints
from robodyn.logs.log import JOINT_SIGNALS, Log, build_log
from robodyn.logs.prepare import Prepared, TooShort, prepare
from robodyn.logs.settings import Preparation
from robodyn.logs.stream import LogStream
from robodyn.models.fleet import Fleet
from robodyn.models.screening import refuse_unusable, screen

SAMPLE_ROWS = 50_000  # all but the posteriors is learned from at most this many
STRETCH_ROWS = 20_000


class Survey(NamedTuple):
    joints: Joints
    settings: Preparation
    sample: np.ndarray  # (rows, 5, joints): q, qd, qdd, the effort that matches them, and the measured one
    rows: int  # how many the sample stands for
    stretch: Log  # neighbouring rows, which show how errors hang together in time
    notes: list[str]  # warnings for the user


def survey(logs: Log | Iterable[Log], fleet: Fleet) -> Survey:
    joints, stretch, own = None, None, _Sample()
    for count, prepared in enumerate(_prepared(logs, fleet), 1):  # noqa: B007
        signals = _informative(prepared)
        joints = prepared.log.joints
        own.add(signals)
        if stretch is None or len(signals) > stretch[0]:
            stretch = len(signals), _liveliest(prepared.log)
    if joints is None or stretch is None:
        raise InputError("there is no usable log to fit")

    rows, sample = int(fleet.total(torch.tensor([own.seen]))), own.rows
    if fleet.size > 1:
        share = min(len(sample), max(SAMPLE_ROWS * own.seen // rows, 1))
        mine = sample[np.arange(share) * len(sample) // share].reshape(share, -1)
        sample = fleet.pooled(torch.from_numpy(mine)).numpy().reshape(-1, *sample.shape[1:])
    whole = prepared.log
    if count > 1 or fleet.size > 1:
        whole = build_log(
            dict(zip(JOINT_SIGNALS, sample.swapaxes(0, 1), strict=False)), np.arange(len(sample)), joints
        )
    return Survey(joints, prepared.settings, sample, rows, stretch[1], screen(whole))


def all_rows(logs: Log | Iterable[Log], fleet: Fleet) -> Iterator[np.ndarray]:
    """The second pass: the rows that this process's sample stands for, piece by piece."""
    return map(_informative, _prepared(logs, fleet))


def _prepared(logs: Log | Iterable[Log], fleet: Fleet) -> Iterator[Prepared]:
    """Each piece, with the joints of the first, and the settings of the one with the most motion yet."""
    settings, joints, most_motion = None, None, 0.0
    for name, log in _named(logs):
        if not isinstance(log, Log):
            raise InputError(
                f"expected a Log, not a {type(log).__name__}: see robodyn.read_log and robodyn.Log"
            )
        joints, motion = (
            joints or Joints(**fleet.first_json(asdict(log.joints))),
            len(log) * log.q.std(0).sum(),
        )
        leads = settings is None or motion > 2 * most_motion
        try:
            prepared = prepare(log, None if leads else settings, joints)
            refuse_unusable(prepared)
        except InputError as error:
            if not name:
                raise
            if not isinstance(error, TooShort):
                raise InputError(f"{name}: {error}") from error
            warnings.warn(f"{name} is left out: {error}", RobodynWarning, stacklevel=4)
            continue
        if leads:
            settings, most_motion = prepared.settings, motion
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


def _informative(prepared: Prepared) -> np.ndarray:
    log, kept = prepared.log, informative_rows(prepared.log)
    return np.stack([np.asarray(s)[kept] for s in (log.q, log.qd, log.qdd, prepared.smooth_tau, log.tau)], 1)


def _liveliest(log: Log) -> Log:
    """The STRETCH_ROWS neighbouring rows with the most motion."""
    travelled = np.r_[0, np.abs(np.asarray(log.qd)).sum(1).cumsum()]
    rows = min(STRETCH_ROWS, len(log))
    first = int(np.argmax(travelled[rows:] - travelled[:-rows]))
    return log.select(slice(first, first + rows))


class _Sample:
    """Every row whose number is a multiple of a stride, which doubles whenever there are too many."""

    def __init__(self) -> None:
        self.rows, self.seen, self._stride = np.empty(0), 0, 1

    def add(self, rows: np.ndarray) -> None:
        chosen = rows[-self.seen % self._stride :: self._stride]
        self.rows = np.concatenate([self.rows, chosen]) if self.seen else chosen
        self.seen += len(rows)
        while len(self.rows) > SAMPLE_ROWS:
            self.rows, self._stride = self.rows[::2].copy(), 2 * self._stride
