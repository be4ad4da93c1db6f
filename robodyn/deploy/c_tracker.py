"""The C functions of `robodyn.Tracker`."""

import numpy as np

from robodyn.compiled.modules import Function, trace
from robodyn.deploy.c_parts import Part, array, moment_fields, numbers, traced_call
from robodyn.deploy.stream_screen import traced_screen
from robodyn.logs.stuck_signals import FAULTS
from robodyn.models.adapt.tracked_model import observed_row
from robodyn.models.adapt.tracker import LONGEST_PAUSE, Tracker
from robodyn.models.inverse import InverseDynamics
from robodyn.models.rows import LARGEST_SIGNAL

INTERFACE = """\
/* The tracker corrects the model's prediction from recent errors. Its memory may be copied. */
typedef struct {
    float state[${size}];
    double screen[${screen_size}];
} ${name}_tracker;

void ${name}_tracker_init(${name}_tracker *tracker);

/* Both give the corrected prediction, `elapsed` seconds after the last observed sample, and observe then
   learns from the measured effort. They return 0, or 1 for input that cannot be right, and learn nothing.
   Observe returns 2 while a channel is dead, empty or frozen, or `elapsed` does not match the velocities, as
   in milliseconds. Then the prediction holds, but it learns nothing either. */
int ${name}_tracker_predict(const ${name}_tracker *tracker, const float *q, const float *qd, const float *qdd,
                            float elapsed, ${name}_prediction *prediction);
int ${name}_tracker_observe(${name}_tracker *tracker, const float *q, const float *qd, const float *qdd,
                            const float *tau, float elapsed, ${name}_prediction *prediction);
"""

DEFINITIONS = """${tracker_source}
${start}
${screen_source}
${screen_settings}
void ${name}_tracker_init(${name}_tracker *tracker)
{
    copy(tracker->state, first_tracker_state, ${size});
    for (int i = 0; i < ${screen_size}; i++) tracker->screen[i] = 0;
}

/* Gives the prediction and, unless `next` is NULL, the state after this sample. */
static int tracked(const ${name}_tracker *tracker, const float *q, const float *qd, const float *qdd,
                   const float *tau, float elapsed, ${name}_prediction *p, float *next)
{
    if (${name}_predict(q, qd, qdd, p) || any_not_finite(tau, ${NAME}_JOINTS)) return 1;
    if (any_not_finite(&elapsed, 1) || elapsed < 0) return 1;
    for (int j = 0; j < ${NAME}_JOINTS; j++)
        if (fabsf(q[j]) + fabsf(qd[j]) + fabsf(qdd[j]) + fabsf(tau[j]) >= ${largest}) return 1;
    elapsed = fminf(elapsed, ${longest});
${tracker_call}
    if (next) copy(next, results + 4 * ${NAME}_JOINTS, ${size});
    return failed;
}

int ${name}_tracker_observe(${name}_tracker *tracker, const float *q, const float *qd, const float *qdd,
                            const float *tau, float elapsed, ${name}_prediction *p)
{
    float next[${size}];
    if (tracked(tracker, q, qd, qdd, tau, elapsed, p, next)) return 1;
    const float *signals[] = {q, qd, qdd, tau, p->mean, p->std};
    double sample[6 * ${NAME}_JOINTS], seconds = elapsed, found[${flags} + 1];
    for (int i = 0; i < 6 * ${NAME}_JOINTS; i++) sample[i] = signals[i / ${NAME}_JOINTS][i % ${NAME}_JOINTS];
    screen_sample(screen_settings, tracker->screen, sample, &seconds, found);
    for (int i = 0; i < ${flags}; i++)
        if (found[i] != 0) return 2;
    copy(tracker->state, next, ${size});
    return 0;
}

int ${name}_tracker_predict(const ${name}_tracker *tracker, const float *q, const float *qd, const float *qdd,
                            float elapsed, ${name}_prediction *prediction)
{
    return tracked(tracker, q, qd, qdd, qd /* any effort will do */, elapsed, prediction, 0);
}
"""


def tracker_part(model: InverseDynamics) -> Part:
    drift_filter = Tracker(model).core.filter
    start, joints = drift_filter.start(), (len(model.joints),)
    shapes = start.shape, *[joints] * 7, (1,)
    traced = trace(drift_filter, Function(observed_row, shapes), frozen=True)
    moments = moment_fields("p")
    inputs = ["tracker->state", "tau", "q", "qd", "qdd", moments[0], *moments[2:], "&elapsed"]
    screen = traced_screen(model)
    fields = {
        "screen_source": screen.source,
        "screen_settings": array("screen_settings", screen.table),
        "screen_size": screen.first_state.size,
        "flags": len(FAULTS) * len(model.joints) + 1,
        "size": start.numel(),
        "start": array("first_tracker_state", start.cpu().numpy().astype(np.float32)),
        "largest": numbers([LARGEST_SIGNAL]),
        "longest": numbers([LONGEST_PAUSE]),
        **traced_call(traced, "tracker", inputs, moments),
    }
    return Part(INTERFACE, DEFINITIONS, fields)
