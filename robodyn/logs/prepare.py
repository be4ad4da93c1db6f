"""The one path from any log to complete states with aligned efforts."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robodyn.errors import RobodynWarning
from robodyn.logs.alignment import Signals, TooShort, aligned_stretches, delayed_efforts
from robodyn.logs.clock import stretch_numbers
from robodyn.logs.cutoff import EffortModel, automatic_cutoff
from robodyn.logs.filtering import lost_speed, low_pass
from robodyn.logs.flaws import Flaw
from robodyn.logs.joints import Joints, matching_columns
from robodyn.logs.log import (
    Log,
    build_log,
    episode_slices,
    episodes_after,
    require_log,
    signals_of,
    take_joints,
    with_signals,
)
from robodyn.logs.motion_flaws import MOST_FLAWS, flaw_at, motion_flaws
from robodyn.logs.settings import Preparation
from robodyn.logs.velocity_delay import with_velocities_in_time

EDGE_CYCLES = 1.0  # of the cutoff frequency: nearer to an edge, the filter sees only one side
INERTIAL_SHARE = 0.3  # where lost accelerations explain less of the lost effort, it may be by chance
LEAST_USED = 0.8  # of a recording's rows; those at its edges have no derivatives
WHY_ROWS_ARE_LOST = "the rest are logged twice, or lie too near a start, an end or a pause to differentiate"


class Prepared(NamedTuple):
    log: Log  # with q, qd and qdd; its effort is aligned in time, but not smoothed
    smooth_tau: np.ndarray | None  # the effort after the filter that the derivatives went through
    rows: np.ndarray  # the index of each row in the given log
    settings: Preparation  # with what was chosen from the data filled in
    given: Log  # as it came, but with the joints in the order of `log`


def prepare(
    log: Log,
    settings: Preparation | None = None,
    joints: Joints | None = None,
    effort: EffortModel | None = None,
) -> Prepared:
    """Compute the derivatives that a log lacks, and put its signals on one clock.

    A log with both derivatives and no delay keeps its rows and values.

    Args:
        settings: a model's, so that a later log is treated like its first. What the log's own
            `preparation` sets goes before them.
        joints: a model's. The columns are put in their order, and another robot's log is refused.
        effort: a model's. It decides whether a recording needs a higher cutoff than that of the settings.
    """
    require_log(log)
    if joints is not None:
        columns = matching_columns(log.joints, joints, compare_effort=log.tau is not None, other="the model")
        log = take_joints(log, columns, joints)
    aligned, velocity_delay = with_velocities_in_time(log)
    settings = replace(settings or Preparation(), velocity_delay=velocity_delay)
    # A plan's accelerations are exact, and those of a prepared log have been replaced already.
    if settings.noisy_accelerations and log.tau is not None and not log.preparation.automatic:
        aligned = without_accelerations(aligned)
    if aligned.qd is not None and aligned.qdd is not None:
        prepared = _with_efforts_in_time(aligned, settings)
    else:
        prepared = _differentiate(aligned, settings.updated(log.preparation), effort)
    return prepared._replace(given=log)


def without_accelerations(log: Log) -> Log:
    """Unless it has no clock to compute them from."""
    signals = {name: values for name, values in signals_of(log).items() if name != "qdd" or log.t is None}
    return with_signals(log, signals)


def _with_efforts_in_time(log: Log, settings: Preparation) -> Prepared:
    """Of a log that has both derivatives."""
    if unused := [name for name in log.preparation.given() if name not in ("delay", "automatic")]:
        message = f"the log has velocities and accelerations, so {', '.join(unused)} is not applied"
        warnings.warn(message, RobodynWarning, stacklevel=3)
    # The delay of a model of raw logs is not for these: whoever computed their derivatives has aligned them.
    delay = settings.delay if settings.cutoff is None else None
    if log.preparation.delay is not None:
        delay = log.preparation.delay
        settings = replace(settings, delay=delay)
    if not delay or log.tau is None:
        return Prepared(log, log.tau, np.arange(len(log)), settings, log)

    rows, tau = delayed_efforts(log, delay)
    signals = {name: values[rows] for name, values in signals_of(log).items()} | {"tau": tau}
    episode = episodes_after(rows, stretch_numbers(log))
    flaws = [*log.flaws, *motion_flaws(log), *_lost_rows(log, rows, None)]
    prepared = build_log(signals, episode, log.joints, _done(settings), log.source_rows[rows], flaws)
    return Prepared(prepared, tau, rows, settings, log)


def _differentiate(log: Log, settings: Preparation, effort: EffortModel | None) -> Prepared:
    settings = replace(settings, hold=settings.holds(log.joints.effort), delay=settings.delay or 0.0)
    stretches = aligned_stretches(log, settings)
    cutoff = settings.cutoff
    if cutoff is None or settings.automatic:
        cutoff = automatic_cutoff(stretches, cutoff, effort)
        settings = replace(settings, cutoff=cutoff, automatic=True)

    parts = [part for each in stretches if len((part := _complete(log, each, cutoff))["rows"])]
    if not parts:
        raise TooShort(f"every episode is too short for a filter with a cutoff of {cutoff:g} Hz")
    episode = np.repeat(np.arange(len(parts)), [len(part["rows"]) for part in parts])
    signals = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    rows = signals.pop("rows")
    smooth_tau = signals.get("tau")
    if "lost_qdd" in signals:
        smooth_tau = _matched_effort(signals["tau"], signals.pop("lost_tau"), signals.pop("lost_qdd"))
    flaws = [*log.flaws, *motion_flaws(log), *_lost_rows(log, rows, settings.gap)]
    lost_qd = signals.pop("lost_qd")
    by_effort = settings.automatic and effort and log.tau is not None  # then what is lost is ripple
    if not by_effort and _flattens(lost_qd, signals["qd"], stretches, cutoff):
        message = f"the motion is too fast for the filter's cutoff of {cutoff:g} Hz, and its derivatives"
        flaws.append(flaw_at(log, rows, f"{message} come out too small: pass a higher --cutoff"))
        warnings.warn(flaws[-1].text, RobodynWarning, stacklevel=3)
    logged = {name: values[rows] for name, values in signals_of(log).items() if name not in signals}
    prepared = build_log(logged | signals, episode, log.joints, _done(settings), log.source_rows[rows], flaws)
    return Prepared(prepared, smooth_tau, rows, settings, log)


def _done(settings: Preparation) -> Preparation:
    """A prepared log's own settings, with which preparing it again changes nothing."""
    return Preparation(delay=0.0 if settings.delay else None, automatic=settings.noisy_accelerations)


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


def _flattens(lost_qd: np.ndarray, qd: np.ndarray, stretches: list[Signals], cutoff: float) -> bool:
    """Whether the filter takes away much of the velocity."""
    lost, speed = (np.linalg.norm(x) / np.sqrt(len(x)) for x in (lost_qd, qd))
    if lost <= (tolerated := 0.1 * speed + 0.01):
        return False
    # It should take away noise. Motion is what the positions show too, beyond their own noise.
    squares = [lost_speed(each.t, each.q, cutoff).sum() for each in stretches]
    return bool(np.average(squares, weights=[len(each.t) for each in stretches]) > tolerated**2)


def _complete(log: Log, stretch: Signals, cutoff: float) -> dict[str, np.ndarray]:
    """The usable rows of one stretch, with their derivatives and efforts."""
    t, tau, order = stretch.t, stretch.tau, stretch.order
    motion, wider = (low_pass(t, stretch.source, factor * cutoff) for factor in (1, 3))
    smooth_qd = motion(t, order - 1)
    part = {
        "rows": stretch.rows,
        "qd": smooth_qd if stretch.qd is None else stretch.qd,
        "qdd": motion(t, order) if log.qdd is None else log.qdd[stretch.rows],
        "lost_qd": wider(t, order - 1) - smooth_qd,
    }
    if tau is None:  # a planned motion is wanted whole, and teaches the model nothing wrong
        return part

    part["tau"] = tau
    if log.qdd is None:
        part["lost_qdd"] = wider(t, order) - part["qdd"]
        part["lost_tau"] = tau - low_pass(t, tau, cutoff)(t)
    edge = EDGE_CYCLES / cutoff
    keep = (t >= max(stretch.acts[0], 0) + edge) & (t <= min(stretch.acts[-1], t[-1]) - edge)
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
