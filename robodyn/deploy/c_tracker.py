"""The C functions of `robodyn.Tracker`."""

import numpy as np

from robodyn.compiled.modules import Function, trace
from robodyn.deploy.c_parts import Part, array, moment_fields, numbers, traced_call
from robodyn.models.adapt.tracked_model import observed_row
from robodyn.models.adapt.tracker import LONGEST_PAUSE, Tracker
from robodyn.models.inverse import InverseDynamics
from robodyn.models.rows import LARGEST_SIGNAL

INTERFACE = """\
/* The tracker corrects the model's prediction from recent errors. Its memory may be copied. */
typedef struct {
    float state[${size}];
} ${name}_tracker;

void ${name}_tracker_init(${name}_tracker *tracker);

/* Both give the corrected prediction, `elapsed` seconds after the last observed sample, and observe then
   learns from the measured effort. They return 0, or 1 for input that cannot be right, and learn nothing. */
int ${name}_tracker_predict(const ${name}_tracker *tracker, const float *q, const float *qd, const float *qdd,
                            float elapsed, ${name}_prediction *prediction);
int ${name}_tracker_observe(${name}_tracker *tracker, const float *q, const float *qd, const float *qdd,
                            const float *tau, float elapsed, ${name}_prediction *prediction);
"""

DEFINITIONS = """${tracker_source}
${start}
void ${name}_tracker_init(${name}_tracker *tracker) { copy(tracker->state, first_tracker_state, ${size}); }

int ${name}_tracker_observe(${name}_tracker *tracker, const float *q, const float *qd, const float *qdd,
                            const float *tau, float elapsed, ${name}_prediction *p)
{
    if (${name}_predict(q, qd, qdd, p) || any_not_finite(tau, ${NAME}_JOINTS)) return 1;
    if (any_not_finite(&elapsed, 1) || elapsed < 0) return 1;
    for (int j = 0; j < ${NAME}_JOINTS; j++)
        if (fabsf(q[j]) + fabsf(qd[j]) + fabsf(qdd[j]) + fabsf(tau[j]) >= ${largest}) return 1;
    elapsed = fminf(elapsed, ${longest});
${tracker_call}
    if (!failed) copy(tracker->state, results + 4 * ${NAME}_JOINTS, ${size});
    return failed;
}

int ${name}_tracker_predict(const ${name}_tracker *tracker, const float *q, const float *qd, const float *qdd,
                            float elapsed, ${name}_prediction *prediction)
{
    ${name}_tracker scratch = *tracker;
    return ${name}_tracker_observe(&scratch, q, qd, qdd, qd /* any effort will do */, elapsed, prediction);
}
"""


def tracker_part(model: InverseDynamics) -> Part:
    drift_filter = Tracker(model).core.filter
    start, joints = drift_filter.start(), (len(model.joints),)
    traced = trace(
        drift_filter, Function(observed_row, (start.shape, joints, *[joints] * 6, (1,))), frozen=True
    )
    moments = moment_fields("p")
    inputs = ["tracker->state", "tau", "q", "qd", "qdd", moments[0], *moments[2:], "&elapsed"]
    fields = {
        "size": start.numel(),
        "start": array("first_tracker_state", start.cpu().numpy().astype(np.float32)),
        "largest": numbers([LARGEST_SIGNAL]),
        "longest": numbers([LONGEST_PAUSE]),
        **traced_call(traced, "tracker", inputs, moments),
    }
    return Part(INTERFACE, DEFINITIONS, fields)
