"""Stage: the calibration, from what each refit says about the region that it did not see."""

from collections.abc import Mapping

from robodyn.evaluation.metrics import Metrics, score
from robodyn.logs.joints import Joints
from robodyn.models.calibration import Calibration
from robodyn.models.rows import Rows
from robodyn.models.term_sum import TermSum

HELD_OUT_ROWS = 2000  # scored per region


def calibrate(
    unseen: Mapping[str, tuple[TermSum, Rows]], whole: TermSum, joints: Joints
) -> tuple[Calibration, dict[str, Metrics]]:
    """The calibration on all regions, and each region's metrics under a calibration on the others."""
    held_out = {}
    for name, (refit, rows) in unseen.items():
        rows = rows.at_most(HELD_OUT_ROWS)
        held_out[name] = refit(rows), rows.effort
    # Without a chain, nothing is said about a passive joint that could be wrong.
    counted = whole.spec.topology.driven if whole.rigid_body is None else range(len(joints))

    def without(region: str | None) -> Calibration:
        return Calibration(whole.spec).fit([held_out[name] for name in held_out if name != region], counted)

    metrics = {
        name: score(without(name)(parts), tau.cpu().double().numpy(), joints)
        for name, (parts, tau) in held_out.items()
    }
    return without(None), metrics
