"""Did the check see the whole motion? What it did not see, it must not call clear."""

from robodyn.checks.findings import Finding
from robodyn.logs.motion_flaws import motion_flaws
from robodyn.logs.prepare import WHY_ROWS_ARE_LOST, Prepared

LISTED_FLAWS = 3


def judge_completeness(prepared: Prepared) -> Finding:
    log = prepared.log
    # The derivatives that preparation computed are tested too: its filter may have flattened a jolt.
    if not (flaws := log.flaws or motion_flaws(log)):
        if len(log) == len(prepared.given):
            return Finding(True, f"All {len(log):,} rows were checked.")
        return Finding(
            True, f"{len(log):,} of {len(prepared.given):,} rows were checked: {WHY_ROWS_ARE_LOST}."
        )
    texts = [f"{log.dropped_rows:,} rows of the file were damaged"] * bool(log.dropped_rows)
    texts += dict.fromkeys(flaw.text for flaw in flaws if not flaw.dropped_rows)
    more = [f"and {len(texts) - LISTED_FLAWS} more"] * (len(texts) > LISTED_FLAWS)
    return Finding(False, f"The real motion was not checked: {'; '.join(texts[:LISTED_FLAWS] + more)}.")
