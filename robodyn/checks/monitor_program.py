"""The monitor as C: the offline check's own functions, traced for one row, and monitor.c around them."""

from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from robodyn.checks.anomaly import AnomalyDetector
from robodyn.checks.exceedance import distance_to_limits, row_risk
from robodyn.checks.findings import FALSE_ALARM_RATE, FINDINGS
from robodyn.checks.fitted_angles import logs_from_zero
from robodyn.checks.joint_limits import JointLimits
from robodyn.checks.known_poses import NEIGHBOURS, is_resting, known_poses
from robodyn.checks.novelty import ENOUGH_EVIDENCE, NoveltyEvidence
from robodyn.compiled.c_source import defines
from robodyn.compiled.numpy_source import NumpyTracer
from robodyn.deploy.c_parts import Part, array
from robodyn.logs.consistency import LONGEST_PERIOD, DriftTest, FreezeTest
from robodyn.logs.stuck_signals import StuckTest
from robodyn.logs.window_filter import WindowFilter, acting_delay
from robodyn.logs.wrapping import AngleStream, nearest_turn, turn_of
from robodyn.models.inverse import InverseDynamics
from robodyn.models.observer import Observer, RecentLevels, StateFilters, thresholds
from robodyn.models.rows import LARGEST_SIGNAL

REASONS = ("starting", "bad sample", *FINDINGS)  # in the order of their bits in monitor.h
UNTRUSTED = sum(1 << REASONS.index(name) for name in ("starting", "bad sample", "coverage"))
BLOCK_SECONDS = 0.04  # the drift test sees the means of such blocks of samples
LONGEST_BLOCK = 16  # samples

EXPORTED = """
${tables}
static int predict_in_double(const float *weights, const double *state, double *outputs)
{
    float x[3 * JOINTS];
    ${name}_prediction p;
    (void)weights;
    for (int i = 0; i < 3 * JOINTS; i++) x[i] = (float)state[i];
    const int failed = ${name}_predict(x, x + JOINTS, x + 2 * JOINTS, &p);
    EACH_JOINT {
        outputs[j] = p.mean[j];
        outputs[JOINTS + j] = p.std[j];
        outputs[2 * JOINTS + j] = p.epistemic_std[j];
        outputs[3 * JOINTS + j] = p.aleatoric_std[j];
    }
    outputs[4 * JOINTS] = p.novelty;
    return !failed;
}

void ${name}_monitor_init(${name}_monitor *monitor) { start_watching(monitor_settings, monitor); }
void ${name}_monitor_reset(${name}_monitor *monitor) { forget_samples(monitor_settings, monitor); }

int ${name}_monitor_step(${name}_monitor *monitor, const double *q, const double *qd, const double *qdd,
                         const double *tau, ${name}_verdict *verdict)
{
    const struct watched_model model = {monitor_settings, familiar_states, 0, predict_in_double, 1, ${count}};
    return watch(&model, monitor, q, qd, qdd, tau, verdict);
}
"""


class MonitorProgram(NamedTuple):
    """`code` depends only on the sizes. The arrays are those of `struct watched_model` in monitor.c."""

    joints: int
    code: Part
    settings: np.ndarray
    familiar: np.ndarray

    def exported(self) -> Part:
        """For the file that has the model's `predict`."""
        tables = array("monitor_settings", self.settings) + array("familiar_states", self.familiar)
        fields = self.code.fields | {"tables": tables, "count": len(self.familiar)}
        return Part(self.code.interface, self.code.definitions + EXPORTED, fields)


def monitor_program(
    model: InverseDynamics,
    period: float,
    online: WindowFilter,
    limits: JointLimits,
    warn_only: tuple[str, ...],
    max_risk: float,
    false_alarm_rate: float,
) -> MonitorProgram:
    core = model.core
    joints = len(model.joints)
    standardiser = core.standardiser()
    known = known_poses(core)
    turn = turn_of(model.joints)
    angles = AngleStream(model.joints, limits.positions, logs_from_zero(core))
    block = int(np.clip(BLOCK_SECONDS / period, 1, LONGEST_BLOCK))
    detector = AnomalyDetector(core.baseline, model.joints.actuated, period, false_alarm_rate)
    evidence = NoveltyEvidence(period)
    drift = DriftTest(block * period, turn)
    freeze = FreezeTest(period, 1)
    stuck = StuckTest(model.joints, standardiser.typical_speed)
    observer = core.baseline.observer
    levels = [RecentLevels(observer, period)] if observer else []

    def restart_evidence() -> None:
        detector.reset()
        evidence.reset()
        angles.restart()
        stuck.restart()

    def find_exceeded(latest: np.ndarray) -> list[ArrayLike]:
        return [limits.exceeded(np.stack([angles(latest[0]), *latest[1:]]))]

    def drifting(before: np.ndarray, after: np.ndarray) -> list[ArrayLike]:
        return [(drift(before, after, block * period)[0] > 1).any(axis=1)]

    def risk_of_row(moments: np.ndarray) -> list[ArrayLike]:
        risk = row_risk(distance_to_limits(standardiser, moments[0], moments[1], limits.efforts))
        return [risk, (risk > max_risk).any(axis=1)]

    def detect_anomalies(sample: np.ndarray, moments: np.ndarray) -> list[ArrayLike]:
        _, qd, _, tau = sample
        mean, std, epistemic_std = moments
        errors = standardiser(tau - mean, std, epistemic_std, qd)
        return [tau - mean, (detector(errors, qd / standardiser.typical_speed) != 0).any(axis=1)]

    def find_stuck(sample: np.ndarray, moments: np.ndarray) -> list[ArrayLike]:
        return [stuck(np.concatenate([sample, moments]), np.array([period])).any(axis=0)]

    tracer = NumpyTracer([angles, detector, evidence, drift, *stuck.parts, *levels])
    row = 1, joints
    tracer.function("unwrap", lambda q, near: [q - nearest_turn(q - near, turn)], row, row)
    tracer.function("stopped_in_motion", lambda past: [freeze.stopped_in_motion(past)], (freeze.rows, 3, 1))
    tracer.function("restart_drift_test", drift.restart)
    tracer.function("drift_of_two", drifting, *[(1, 2, joints)] * 2)
    tracer.function("drift_of_three", drifting, *[(1, 3, joints)] * 2)
    tracer.function("find_exceeded", find_exceeded, (3, joints))
    tracer.function("is_resting", lambda motion: [is_resting(core, *motion)], (2, *row))
    tracer.function("place_pose", lambda q: [known.place(q), known.is_logged(q)], row)
    tracer.function("restart_evidence", restart_evidence)
    tracer.function("add_novelty_evidence", lambda score: [evidence.add(score) >= ENOUGH_EVIDENCE], (1,))
    tracer.function("risk_of_row", risk_of_row, (2, *row))
    tracer.function("detect_anomalies", detect_anomalies, (4, *row), (3, *row))
    tracer.function("find_stuck", find_stuck, (4, joints), (2, joints))
    constants = {
        "FIRST_STATE": tracer.first_state,
        "BRIEF_SAMPLES": 0,
        "OWN_ACCELERATIONS": model.preparation.corrects_complete_logs,
        "LATE_VELOCITIES": bool(model.preparation.velocity_delay),
        "OBSERVES_VELOCITIES": bool(observer and observer.velocities),
        "DELAY": online.lag * period,
        "RESOLUTION": known.resolution,
        "LARGEST_SIGNAL": LARGEST_SIGNAL,
        "EFFORTS_LIMITED": np.isfinite(limits.efforts).any(),
        "TOO_SLOW": period > LONGEST_PERIOD,
        "WARN_ONLY": sum(1 << REASONS.index(name) for name in set(warn_only)),
    }
    sizes = {"RECENT": freeze.rows, "FROZEN_AFTER": freeze.wait, "BLOCK": block, "NEIGHBOURS": NEIGHBOURS}
    sizes |= {"DETECTORS": 0, "TAPS": 1}
    filters = {"LATE": online}
    if observer:
        quick, calm = StateFilters.of(period, acting_delay(model.preparation, model.joints.effort, period))
        filters |= {"QUICK": quick, "CALM": calm}
        constants["DETECTOR_WEIGHTS"] = weights = observer.weights(period)
        constants["BRIEF_SAMPLES"] = brief = int(observer.detectors[-1].horizon / period + 1e-6)
        constants["ALARM_SAMPLES"] = online.lag + 2 * max(brief, 1)
        sizes["DETECTORS"], sizes["TAPS"], _ = weights.shape
        _trace_observer(tracer, observer, levels[0], model.joints.actuated, false_alarm_rate)
    for name, each in filters.items():
        constants[name] = np.array([each.of_positions, each.of_velocities])
        sizes |= {f"{name}_SIZE": each.size, f"{name}_LAG": each.lag}
    sizes["WINDOW"] = max(each.size for each in filters.values())
    for name, values in constants.items():
        tracer.constant(name, np.asarray(values))

    source = defines(sizes) + tracer.source
    header, driver = (files(__package__).joinpath(f"monitor.{kind}").read_text("utf-8") for kind in "hc")
    fields = {
        "period": float(period),
        "window": sizes["WINDOW"],
        "taps": sizes["TAPS"],
        "recent": freeze.rows,
        "state_size": tracer.first_state.size,
    }
    code = Part(header, f"{source}\n\n{driver}", fields)
    return MonitorProgram(joints, code, tracer.table, known.table().astype(np.float32))


def _trace_observer(
    tracer: NumpyTracer,
    observer: Observer,
    levels: RecentLevels,
    actuated: tuple[bool, ...],
    false_alarm_rate: float,
) -> None:
    # The thresholds are for the default rate. Another moves them as it would move those of normal noise.
    factor = special.ndtri(false_alarm_rate / 2) / special.ndtri(FALSE_ALARM_RATE / 2)

    def beyond_thresholds(filtered: np.ndarray, std: np.ndarray, qd: np.ndarray) -> list[ArrayLike]:
        recent = levels(filtered, std, qd)
        beyond = (np.abs(filtered) > factor * thresholds(observer, recent)) & recent.settled
        return [beyond.any(axis=1) & np.array(actuated)]

    row = 1, len(actuated)
    tracer.function("restart_levels", levels.reset)
    tracer.function("beyond_thresholds", beyond_thresholds, (1, len(observer.detectors), row[1]), row, row)
