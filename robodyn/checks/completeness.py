"""Did the check see the whole motion? What it did not see, it must not call clear."""

from robodyn.checks.findings import Finding
from robodyn.checks.predicted_log import PredictedLog
from robodyn.logs.flaws import listed
from robodyn.logs.motion_flaws import motion_flaws
from robodyn.logs.prepare import WHY_ROWS_ARE_LOST
from robodyn.models.sound_rows import dead_efforts


def judge_completeness(motion: PredictedLog) -> Finding:
    log, given = motion.log, motion.prepared.given
    # The derivatives that preparation computed are tested too: its filter may have flattened a jolt.
    flaws = [*(log.flaws or motion_flaws(log)), *dead_efforts(log, motion.prediction, motion.period)]
    if flaws:
        return Finding(False, f"The real motion was not checked: {listed(flaws)}.")
    if len(log) == len(given):
        return Finding(True, f"All {len(log):,} rows were checked.")
    return Finding(True, f"{len(log):,} of {len(given):,} rows were checked: {WHY_ROWS_ARE_LOST}.")
