"""Which rows of a recording show the real motion and effort. Whatever takes one with a model asks this."""

import warnings
from collections.abc import Iterator

import numpy as np

from robodyn.bayes.prediction import Prediction
from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.clock import stretch_numbers
from robodyn.logs.flaws import Flaw, listed
from robodyn.logs.log import Log, episode_slices
from robodyn.logs.motion_flaws import MOST_FLAWS, false_motion, flaw_at
from robodyn.logs.stuck_signals import DeadEffortTest
from robodyn.models.screening import shuffled

FLAT = 10.0  # a predicted effort varies so many times more than its std, and than a dead channel's noise


def sound_rows(log: Log, prediction: Prediction, period: float, least_share: float) -> np.ndarray:
    """A mask of the prepared log's rows. It warns of the others, and refuses a log with too many of them."""
    flaws = dead_efforts(log, prediction, period) + ([] if shuffled(log) else false_motion(log))
    sound = np.ones(len(log), bool)
    for flaw in flaws:
        sound &= (log.source_rows < flaw.first) | (log.source_rows > flaw.last)
    if sound.mean() < least_share:
        raise InputError(f"the log does not show what the robot did: {listed(flaws)}")
    if flaws:
        message = f"{np.sum(~sound):,} of {len(log):,} rows are left out: {listed(flaws)}"
        warnings.warn(message, RobodynWarning, stacklevel=4)
    return sound


def dead_efforts(log: Log, prediction: Prediction, period: float) -> list[Flaw]:
    """Of a prepared log, whose rows are `period` seconds apart."""
    if log.tau is None:
        return []
    names = log.joint_names
    spread = prediction.mean.std(axis=0)
    usual = np.maximum(np.median(prediction.std, axis=0), log.tau.std(axis=0))
    flat = (spread > FLAT * usual) & log.actuated
    flaws = []
    if flat.any():
        text = f"the effort of {log.joints.listed(flat)} hardly changes while the predicted one does"
        flaws.append(flaw_at(log, slice(None), f"{text}: its channel is dead, or in another unit"))
    for joint, rows in _dead_holds(log, prediction, period):
        if not flat[joint]:
            text = f"the effort of {names[joint]} stays at {log.tau[rows.start, joint]:.4g} from row"
            flaws.append(flaw_at(log, rows, f"{text} {log.source_rows[rows.start]}: its channel is dead"))
    return flaws


def _dead_holds(log: Log, prediction: Prediction, period: float) -> Iterator[tuple[int, slice]]:
    """Each joint's runs of one repeated effort that are dead. Of very many, the later ones are merged."""
    tau = np.asarray(log.tau)
    mean = prediction.mean
    held = np.diff(tau, axis=0, prepend=np.nan) == 0
    held[1:] &= (np.diff(stretch_numbers(log)) == 0)[:, None]
    if not held.any():
        return
    predicted = np.stack([np.roll(mean, 1, axis=0), mean, prediction.std], axis=1)
    dead = DeadEffortTest(log.actuated)(held, tau, predicted, np.full((len(log), 1), period))
    for joint in np.flatnonzero(dead.any(axis=0)).tolist():
        holds = [rows for rows in episode_slices(np.cumsum(~held[:, joint])) if dead[rows.stop - 1, joint]]
        yield from ((joint, rows) for rows in holds[:MOST_FLAWS])
        if later := holds[MOST_FLAWS:]:
            yield joint, slice(later[0].start, later[-1].stop)
