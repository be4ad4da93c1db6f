"""How good a prediction is, per joint."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from robodyn.bayes.prediction import Prediction, finite_dof, on_host
from robodyn.logs.joints import Joints

LEVELS = (0.5, 0.8, 0.95, 0.99)


@dataclass(frozen=True)
class JointMetrics:
    """Errors and widths are in `unit`."""

    name: str
    unit: str
    rmse: float
    nmse: float | None  # mean squared error over the effort's variance; None if the effort is constant
    log_likelihood: float  # mean per row, in nats
    crps: float  # continuous ranked probability score
    coverage: dict[str, float]  # the share of efforts in the central "50%", "80%", "95%" and "99%" intervals
    calibration_error: float  # mean gap between an interval's level and its coverage, over 5%, 10%, ... 95%
    interval_width: float  # mean, of the 95% interval


@dataclass(frozen=True)
class Metrics:
    """The actuated joints' metrics, and their means. `print` shows a table."""

    rows: int
    joints: tuple[JointMetrics, ...]
    rmse: float  # geometric mean, since joints differ in size
    log_likelihood: float
    coverage: float  # of the 95% interval

    def __str__(self) -> str:
        return aligned(self.table())

    def table(self) -> list[list[str]]:
        header = ["joint", "unit", "RMSE", "nMSE", "log-lik.", "CRPS"]
        table = [[*header, *self.joints[0].coverage, "cal. error", "95% width"]]
        for joint in self.joints:
            nmse = "-" if joint.nmse is None else f"{joint.nmse:.4f}"
            errors = [f"{joint.rmse:.3g}", nmse, f"{joint.log_likelihood:.2f}", f"{joint.crps:.3g}"]
            shares = [f"{share:.1%}" for share in (*joint.coverage.values(), joint.calibration_error)]
            table.append([joint.name, joint.unit, *errors, *shares, f"{joint.interval_width:.3g}"])
        overall = ["all", "", f"{self.rmse:.3g}", "", f"{self.log_likelihood:.2f}", "", "", ""]
        return [*table, [*overall, f"{self.coverage:.1%}", "", "", ""]]


def aligned(table: Sequence[Sequence[str]]) -> str:
    """Text with the first column flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in table)
    return "\n".join("  ".join(cells).rstrip() for cells in lines)


def score(prediction: Prediction, tau: np.ndarray, joints: Joints) -> Metrics:
    """Compare a prediction with the measured efforts (rows, joints)."""
    prediction = on_host(prediction)
    error = tau - prediction.mean
    dof = finite_dof(prediction)
    scale = prediction.std * np.sqrt(1 - 2 / dof)
    # The level of the narrowest central interval that holds each effort.
    needed = 2 * special.stdtr(dof, np.abs(error) / scale) - 1
    grid = np.linspace(0.05, 0.95, 19)
    miscalibration = np.mean([np.abs((needed <= level).mean(0) - level) for level in grid], axis=0)
    low, high = prediction.interval(0.95)
    squared = np.mean(error**2, 0)
    log_prob = prediction.log_prob(tau).mean(0)
    crps = (scale * _standard_crps(error / scale, dof)).mean(0)
    each = tuple(
        JointMetrics(
            name=joints.names[j],
            unit=joints.effort_units[j],
            rmse=float(np.sqrt(squared[j])),
            nmse=float(squared[j] / tau[:, j].var()) if np.ptp(tau[:, j]) > 0 else None,
            log_likelihood=float(log_prob[j]),
            crps=float(crps[j]),
            coverage={f"{level:.0%}": float(np.mean(needed[:, j] <= level)) for level in LEVELS},
            calibration_error=float(miscalibration[j]),
            interval_width=float(np.mean(high[:, j] - low[:, j])),
        )
        for j in np.flatnonzero(joints.actuated)
    )
    return Metrics(
        rows=len(tau),
        joints=each,
        rmse=float(np.prod([joint.rmse ** (1 / len(each)) for joint in each])),
        log_likelihood=float(np.mean([joint.log_likelihood for joint in each])),
        coverage=float(np.mean([joint.coverage["95%"] for joint in each])),
    )


def _standard_crps(z: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """E|X − z| − E|X − X'|/2 for a Student-t of unit scale."""
    distance = z * (2 * special.stdtr(dof, z) - 1) + 2 * stats.t.pdf(z, dof) * (dof + z**2) / (dof - 1)
    betas = special.poch(dof / 2, 0.5) ** 2 / special.poch(dof - 0.5, 0.5) / np.sqrt(np.pi)
    return distance - 2 * np.sqrt(dof) / (dof - 1) * betas
