"""What looks wrong in a log, in sentences. These are hints: an empty list is no proof of a sound log."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import median_filter

from robodyn.logs.clock import GAP_PERIODS, sample_period
from robodyn.logs.log import JOINT_SIGNALS, Log, episode_slices, signals_of, unwrapped

LEAST_TRAVEL = {"revolute": 0.05, "prismatic": 0.005}  # rad and m: a joint that moves less is hardly excited
VELOCITY_TOLERANCE = 0.35  # the part of the travel that the velocities may leave unexplained
_LIKELY_CAUSES = {
    180 / np.pi: "q may be in degrees",
    np.pi / 180: "qd may be in degrees",
    1e-3: "t may be in ms",
    1e-6: "t may be in µs",
    1e-9: "t may be in ns",
    -1.0: "one has the wrong sign",
}


def misreadings(log: Log) -> list[str]:
    """Signs of a wrong unit, clock or column. Cheap enough for every file that is read."""
    if len(log) > 100_000:
        log = log.select(slice(len(log) // 2 - 50_000, len(log) // 2 + 50_000))
    return [*_degrees(log), *_slow_clock(log), *_velocity_mismatch(log)]


def flaws(log: Log) -> list[str]:
    """What a correctly read log lacks, or has wrong."""
    lacking = ["there is no effort, so the log can be predicted on, but not fitted"] * (log.tau is None)
    return [*lacking, *_clock_faults(log), *_spikes(log), *_saturation(log), *_weak_excitation(log)]


def _degrees(log: Log) -> Iterator[str]:
    angles = np.abs(log.q[:, np.equal(log.joint_types, "revolute")]).max(axis=0)
    if angles.size and np.median(angles) > 4 * np.pi:
        yield (
            f"the angles reach {angles.max():.0f}, which looks like degrees: "
            "unless the joints really turn that often, pass --position-unit deg"
        )


def _slow_clock(log: Log) -> Iterator[str]:
    if log.t is not None and (period := sample_period(log.t, log.episode)) > 0.9:
        yield f"the rows are {period:.3g} s apart: if the clock is in ms, µs or ns, pass --time-unit"


def _velocity_mismatch(log: Log) -> Iterator[str]:
    if log.t is None or log.qd is None or np.isnan(period := sample_period(log.t, log.episode)):
        return
    dt = np.diff(log.t)
    steps = np.flatnonzero((np.diff(log.episode) == 0) & (dt >= 0) & (dt <= GAP_PERIODS * period))
    # Summed over about 0.1 s, so that the steps of an encoder do not count as disagreement.
    windows = np.arange(0, len(steps), int(np.clip(0.1 / period, 1, 100)))
    travel = np.add.reduceat(np.diff(q := unwrapped(log), axis=0)[steps], windows)
    integral = np.add.reduceat(((log.qd[1:] + log.qd[:-1]) / 2 * dt[:, None])[steps], windows)
    unexplained = np.linalg.norm(travel - integral, axis=0) > VELOCITY_TOLERANCE * np.linalg.norm(
        travel, axis=0
    )
    if not (wrong := unexplained & moving_joints(log, q)).any():
        return
    travel, integral = travel[:, wrong].ravel(), integral[:, wrong].ravel()
    message = f"qd is not the derivative of q for {_names(log, wrong)}"
    if abs(product := travel @ integral) > 0.9 * np.linalg.norm(travel) * np.linalg.norm(integral):
        factor = product / (integral @ integral)
        causes = [cause for value, cause in _LIKELY_CAUSES.items() if abs(factor / value - 1) < 0.1]
        message += f": q changes {factor:.3g} times as fast as qd says" + "".join(f", so {c}" for c in causes)
    yield message


def _clock_faults(log: Log) -> Iterator[str]:
    if log.t is None:
        return
    period = sample_period(log.t, log.episode)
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


def _saturation(log: Log) -> Iterator[str]:
    if log.tau is None:
        return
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
        yield f"hardly excited, with a travel under 0.05 rad or 5 mm: {_names(log, ~moving)}"


def moving_joints(log: Log, q: np.ndarray) -> np.ndarray:
    return np.ptp(q, axis=0) >= [LEAST_TRAVEL[kind] for kind in log.joint_types]


def _names(log: Log, mask: np.ndarray) -> str:
    return ", ".join(np.array(log.joint_names)[mask])


def _where(mask: np.ndarray) -> str:
    return f"at row {mask.argmax()}" + f" and {mask.sum() - 1} more" * bool(mask.sum() > 1)
