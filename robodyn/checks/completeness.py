"""Did the check see the whole motion? What it did not see, it must not call clear."""

import numpy as np

from robodyn.checks.findings import Finding
from robodyn.logs.clock import sample_period, stretch_numbers
from robodyn.logs.diagnose import LEAST_TRAVEL
from robodyn.logs.log import Log, episode_slices, unwrapped
from robodyn.logs.prepare import WHY_ROWS_ARE_LOST, Prepared

LEAST_COVERAGE = 0.8  # of a recording's rows; those at its edges have no derivatives
COMPARED_OVER = 0.1  # s: a change is compared with the derivative's integral, which has less noise
LEAST_CHANGES = {"positions": 1e-3, "velocities": 0.02}  # rad or m, and seconds


def judge_completeness(prepared: Prepared, dropped_rows: int) -> Finding:
    given, used = prepared.given, len(prepared.rows)
    if dropped_rows:
        return Finding(False, f"{dropped_rows:,} rows of the file were damaged, and could not be checked.")
    if prepared.flattened:
        return Finding(False, "The motion is too fast for the filter, so its peaks could not be checked.")
    if given.tau is None and given.t is not None and (flaw := _flaw_of_plan(given, given.t)):
        return Finding(False, f"{flaw}, so the real motion was not checked.")
    if used == len(given):
        return Finding(True, f"All {used:,} rows were checked.")
    text, checked = f"{used:,} of {len(given):,} rows were checked", np.zeros(len(given), bool)
    checked[prepared.rows] = True
    if lost := [run for run in episode_slices(stretch_numbers(given)) if not checked[run].any()]:
        return Finding(False, f"{text}: the stretch from row {lost[0].start} is too short for derivatives.")
    return Finding(used >= LEAST_COVERAGE * len(given), f"{text}: {WHY_ROWS_ARE_LOST}.")


def _flaw_of_plan(plan: Log, t: np.ndarray) -> str | None:
    """A robot follows the positions, whatever the derivatives beside them say."""
    q, stretch, steps = unwrapped(plan), stretch_numbers(plan), np.diff(t)[:, None]
    unexplained = np.abs(np.diff(q, axis=0)) * (np.diff(plan.episode) == 0)[:, None]
    without_pause = (np.diff(stretch) == 0)[:, None]
    if plan.qd is None:
        unexplained *= ~without_pause
    else:
        unexplained -= 2 * np.maximum(np.abs(plan.qd[1:]), np.abs(plan.qd[:-1])) * steps * without_pause
    if (jumps := unexplained > [LEAST_TRAVEL[kind] for kind in plan.joint_types]).any():
        row, joint = np.argwhere(jumps)[0]
        return f"The position of {plan.joint_names[joint]} jumps after row {row}"

    lag = max(round(COMPARED_OVER / np.nan_to_num(sample_period(t, plan.episode), nan=np.inf)), 1)
    within = stretch[lag:] == stretch[:-lag]
    for (name, least), values, rates in zip(
        LEAST_CHANGES.items(), (q, plan.qd), (plan.qd, plan.qdd), strict=True
    ):
        if values is None or rates is None or not within.any():
            continue
        integral = np.r_[
            0 * rates[:1], np.cumsum((rates[1:] + rates[:-1]) / 2 * steps * without_pause, axis=0)
        ]
        change, expected = ((x[lag:] - x[:-lag])[within] for x in (values, integral))
        mismatch, size = (np.sqrt(np.mean(x**2, axis=0)) for x in (change - expected, change))
        if (wrong := mismatch > 0.3 * size + least).any():
            culprit = plan.joint_names[wrong.argmax()]
            return f"The {name} of {culprit} disagree with their derivatives, or are sampled too sparsely"
    return None
