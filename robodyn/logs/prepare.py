"""The one path from any log to complete states with aligned efforts."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.clock import Stretch, stretch_numbers, stretches, truest_clock
from robodyn.logs.filtering import MIN_ROWS, choose_cutoff, lost_speed, low_pass
from robodyn.logs.flaws import Flaw
from robodyn.logs.joints import Joints, matching_columns
from robodyn.logs.log import Log, build_log, episode_slices, require_log, take_joints
from robodyn.logs.motion_flaws import MOST_FLAWS, flaw_at, motion_flaws, waypoint_hint
from robodyn.logs.settings import Preparation
from robodyn.logs.wrapping import unwrapped

__all__ = ["Preparation", "Prepared", "prepare"]

EDGE_CYCLES = 1.0  # of the cutoff frequency: nearer to an edge, the filter sees only one side
MUCH_FASTER = 1.5  # cutoffs chosen for like logs differ by less
INERTIAL_SHARE = 0.3  # where lost accelerations explain less of the lost effort, it may be by chance
LEAST_USED = 0.8  # of a recording's rows; those at its edges have no derivatives
WHY_ROWS_ARE_LOST = "the rest are logged twice, or lie too near a start, an end or a pause to differentiate"


class TooShort(InputError):
    """No episode of a log is long enough for derivatives."""


class Prepared(NamedTuple):
    log: Log  # with q, qd and qdd; its effort is aligned in time, but not smoothed
    smooth_tau: np.ndarray | None  # the effort after the filter that the derivatives went through
    rows: np.ndarray  # the index of each row in the given log
    settings: Preparation  # with what was chosen from the data filled in
    given: Log  # as it came, but with the joints in the order of `log`


def prepare(log: Log, settings: Preparation | None = None, joints: Joints | None = None) -> Prepared:
    """Compute the derivatives that a log lacks. One that has both keeps its rows and values.

    Args:
        settings: a model's, so that a later log is treated like its first. What the log's own
            `preparation` sets goes before them.
        joints: a model's. The columns are put in their order, and another robot's log is refused.
    """
    require_log(log)
    if joints is not None:
        columns = matching_columns(log.joints, joints, compare_effort=log.tau is not None, other="the model")
        log = take_joints(log, columns, joints)
    settings = settings or Preparation()
    if log.qd is not None and log.qdd is not None:
        if unused := log.preparation.given():
            message = f"the log has velocities and accelerations, so {', '.join(unused)} is not applied"
            warnings.warn(message, RobodynWarning, stacklevel=2)
        return Prepared(log, log.tau, np.arange(len(log)), settings, log)
    return _differentiate(log, settings.updated(log.preparation))


def _differentiate(log: Log, settings: Preparation) -> Prepared:
    hint = waypoint_hint(log)
    if log.t is None:
        missing = "accelerations" if log.qd is not None else "velocities"
        raise InputError(
            f"the log has no {missing}, and no clock to compute them from: give t, or the sample period{hint}"
        )
    q = unwrapped(log)
    pieces = [
        Stretch(rows, truest_clock(t, q[rows]))
        for rows, t in stretches(log, settings.gap)
        if len(rows) >= MIN_ROWS
    ]
    if not pieces:
        raise TooShort(
            f"derivatives need {MIN_ROWS} rows in a row, and no episode of the log is that long{hint}"
        )
    source, order = (q, 2) if log.qd is None else (log.qd, 1)
    period = sum(piece.t[-1] for piece in pieces) / sum(len(piece.t) - 1 for piece in pieces)
    cutoff = settings.cutoff
    if cutoff is None or settings.automatic:
        own = choose_cutoff([(t, source[rows]) for rows, t in pieces], order, period)
        # The filter for a slow training log would flatten the peaks of a faster motion.
        cutoff = own if cutoff is None or own > MUCH_FASTER * cutoff else cutoff
        settings = replace(settings, automatic=True)
    hold = settings.holds(log.joints.effort)
    settings = replace(settings, cutoff=cutoff, hold=hold, delay=settings.delay or 0.0)

    parts = [part for piece in pieces if len((part := _complete(log, source, piece, settings))["rows"])]
    if not parts:
        raise TooShort(f"every episode is too short for a filter with a cutoff of {cutoff:g} Hz")
    episode = np.repeat(np.arange(len(parts)), [len(part["rows"]) for part in parts])
    signals = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    rows, smooth_tau = signals.pop("rows"), signals.get("tau")
    if "lost_qdd" in signals:
        smooth_tau = _matched_effort(signals["tau"], signals.pop("lost_tau"), signals.pop("lost_qdd"))
    flaws = [*log.flaws, *motion_flaws(log), *_lost_rows(log, rows, settings.gap)]
    if _flattens(signals.pop("lost_qd"), signals["qd"], [(t, q[each]) for each, t in pieces], cutoff):
        message = f"the motion is too fast for the filter's cutoff of {cutoff:g} Hz, and its derivatives"
        flaws.append(flaw_at(log, rows, f"{message} come out too small: pass a higher --cutoff"))
        warnings.warn(flaws[-1].text, RobodynWarning, stacklevel=3)
    logged = {"t": log.t[rows], "q": log.q[rows]}
    prepared = build_log(logged | signals, episode, log.joints, None, log.source_rows[rows], flaws)
    return Prepared(prepared, smooth_tau, rows, settings, log)


def _lost_rows(log: Log, rows: np.ndarray, gap: float | None) -> Iterator[Flaw]:
    """Warns of many lost rows, too."""
    used = np.zeros(len(log), bool)
    used[rows] = True
    message = f"only {len(rows)} of {len(log)} rows are used: {WHY_ROWS_ARE_LOST}"
    if used.mean() < (1 if log.tau is None else LEAST_USED):
        warnings.warn(message, RobodynWarning, stacklevel=4)
    for run in [run for run in episode_slices(stretch_numbers(log, gap)) if not used[run].any()][:MOST_FLAWS]:
        text = f"the stretch from row {log.source_rows[run.start]} is too short for derivatives"
        yield flaw_at(log, run, text)
    if used.mean() < LEAST_USED:
        yield flaw_at(log, ~used, message)


def _flattens(
    lost_qd: np.ndarray, qd: np.ndarray, paths: list[tuple[np.ndarray, np.ndarray]], cutoff: float
) -> bool:
    """Whether the filter takes away much of the velocity. `paths` has each stretch's times and positions."""
    lost, speed = (np.linalg.norm(x) / np.sqrt(len(x)) for x in (lost_qd, qd))
    if lost <= (tolerated := 0.1 * speed + 0.01):
        return False
    # It should take away noise. Motion is what the positions show too, beyond their own noise.
    squares = [lost_speed(t, q, cutoff).sum() for t, q in paths]
    return bool(np.average(squares, weights=[len(t) for t, _ in paths]) > tolerated**2)


def _complete(log: Log, source: np.ndarray, piece: Stretch, settings: Preparation) -> dict[str, np.ndarray]:
    """The usable rows of one stretch, with their derivatives and efforts."""
    assert settings.cutoff is not None and settings.delay is not None
    rows, t = piece
    order = 2 if log.qd is None else 1  # of the derivative that takes the source to accelerations
    motion, wider = (low_pass(t, source[rows], factor * settings.cutoff) for factor in (1, 3))
    smooth_qd = motion(t, order - 1)
    part = {
        "rows": rows,
        "qd": smooth_qd if log.qd is None else log.qd[rows],
        "qdd": motion(t, order) if log.qdd is None else log.qdd[rows],
        "lost_qd": wider(t, order - 1) - smooth_qd,
    }
    if log.tau is None:  # a planned motion is wanted whole, and teaches the model nothing wrong
        return part

    # A held effort acts, on average, half a step after its stamp.
    acts = t + settings.delay + (np.r_[np.diff(t), t[-1] - t[-2]] / 2 if settings.hold else 0)
    tau = np.column_stack([np.interp(t, acts, effort) for effort in log.tau[rows].T])
    part["tau"] = tau
    if log.qdd is None:
        part["lost_qdd"] = wider(t, order) - part["qdd"]
        part["lost_tau"] = tau - low_pass(t, tau, settings.cutoff)(t)
    edge = EDGE_CYCLES / settings.cutoff
    keep = (t >= max(acts[0], 0) + edge) & (t <= min(acts[-1], t[-1]) - edge)
    return {name: values[keep] for name, values in part.items()}


def _matched_effort(tau: np.ndarray, lost_tau: np.ndarray, lost_qdd: np.ndarray) -> np.ndarray:
    """The effort without the part that drove the accelerations which the filter removed.

    Of all that the same filter takes from the effort (`lost_tau`), only this part may go. The rest,
    above all the jump of friction where a joint reverses, belongs to positions and velocities that
    still show it, and a fit on plainly low-passed effort would get it wrong.
    """
    inertial = lost_qdd @ np.linalg.lstsq(lost_qdd, lost_tau, rcond=1e-6)[0]
    real = inertial.var(axis=0) > INERTIAL_SHARE * lost_tau.var(axis=0)
    return tau - inertial * real
