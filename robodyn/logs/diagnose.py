"""What looks wrong in a log, in sentences. These are hints: an empty list is no proof of a sound log."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import median_filter

from robodyn.logs.clock import GAP_PERIODS, sample_period
from robodyn.logs.log import JOINT_SIGNALS, Log, episode_slices, signals_of
from robodyn.logs.motion_flaws import motion_flaws, moving_joints, wrong_units
from robodyn.logs.velocity_delay import delay_in_words, with_velocities_in_time
from robodyn.logs.wrapping import unwrapped

UNSIGNED = (
    "the efforts are never negative: if they lack their sign, as a hobby servo's do, a model of them is "
    "wrong. Fit a twin on the position targets instead"
)


def misreadings(log: Log) -> list[str]:
    """Signs of a wrong unit, clock or column. Cheap enough for every file that is read."""
    if len(log) > 100_000:
        log = log.select(slice(len(log) // 2 - 50_000, len(log) // 2 + 50_000))
    return [*_degrees(log), *wrong_units(with_velocities_in_time(log)[0])]


def flaws(log: Log) -> list[str]:
    """What a correctly read log lacks, or has wrong."""
    found = []
    if log.tau is None and log.target is None:
        found.append("there is no effort and no target, so the log can be predicted on, but not fitted")
    log, delay = with_velocities_in_time(log)
    if delay:
        found.append(f"{delay_in_words(delay)}: preparation shifts them")
    found += [flaw.text for flaw in (*log.flaws, *motion_flaws(log)) if not flaw.dropped_rows]
    return [*found, *_clock_faults(log), *_spikes(log), *_effort_faults(log), *_weak_excitation(log)]


def _degrees(log: Log) -> Iterator[str]:
    angles = np.abs(log.q[:, np.equal(log.joint_types, "revolute")]).max(axis=0)
    if angles.size and np.median(angles) > 4 * np.pi:
        yield (
            f"the angles reach {angles.max():.0f}, which looks like degrees: "
            "unless the joints really turn that often, pass --position-unit deg, "
            "or --gears if they are the motors' angles"
        )


def has_unsigned_efforts(log: Log) -> bool:
    """Hobby servos report the size of their current, and many drivers zeros. Neither teaches a torque."""
    return log.tau is not None and bool(log.tau.min() == 0) and all(log.actuated)


def _clock_faults(log: Log) -> Iterator[str]:
    if log.t is None:
        return
    period = sample_period(log)
    dt = np.where(np.diff(log.episode) == 0, np.diff(log.t), period)
    faults = {
        "samples were dropped": (dt > 1.75 * period) & (dt <= GAP_PERIODS * period),
        "the clock pauses": dt > GAP_PERIODS * period,
        "a timestamp is repeated": dt == 0,
        "the clock runs backwards": dt < 0,
    }
    for fault, steps in faults.items():
        if steps.any():
            yield f"{fault} {_where(np.r_[False, steps])}"


def _spikes(log: Log) -> Iterator[str]:
    inner = np.zeros(len(log), bool)  # the rows whose neighbours are in the same episode
    for run in episode_slices(log.episode):
        inner[run][2:-2] = True
    signals = signals_of(log) | {"q": unwrapped(log)}
    for name in (name for name in JOINT_SIGNALS if name in signals and inner.any()):
        for joint, values in zip(log.joint_names, signals[name].T, strict=True):
            trend = median_filter(values, 5)
            size = np.abs(values - trend) * inner
            usual = np.quantile(np.abs(np.diff(values)), 0.95)
            if (spikes := size > max(8 * usual, 0.2 * np.ptp(trend), 0.01)).any():
                yield f"{name} of {joint} has spikes of up to {size.max():.3g} {_where(spikes)}"


def _effort_faults(log: Log) -> Iterator[str]:
    if log.tau is None:
        return
    if has_unsigned_efforts(log) and log.tau.any():
        yield UNSIGNED
    for joint, driven, effort, q in zip(log.joint_names, log.actuated, abs(log.tau.T), log.q.T, strict=True):
        # At rest a simulated or commanded effort is constant too, at whatever level.
        clipped = (effort >= effort.max() * (1 - 1e-9)) & (np.diff(q, prepend=q[0]) != 0)
        if driven and not effort.any():
            yield f"the effort of {joint} is zero in every row"
        elif driven and clipped.sum() >= max(5, 0.005 * len(log)):
            yield f"the effort of {joint} is saturated at {effort.max():.4g} in {clipped.mean():.1%} of rows"


def _weak_excitation(log: Log) -> Iterator[str]:
    moving = moving_joints(log, unwrapped(log))
    if not moving.any():
        yield "nothing moves: every joint is hardly excited, so the log cannot teach a model its dynamics"
    elif not moving.all():
        yield f"hardly excited, with a travel under 0.05 rad or 5 mm: {log.joints.listed(~moving)}"


def _where(mask: np.ndarray) -> str:
    return f"at row {mask.argmax()}" + f" and {mask.sum() - 1} more" * bool(mask.sum() > 1)
