"""The C functions of an inverse model: its prediction, intervals, gravity and mass matrix."""

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from robodyn.bayes.prediction import Prediction
from robodyn.compiled.modules import trace
from robodyn.deploy.c_parts import Part, array, literal, moment_fields, numbers, traced_call
from robodyn.errors import InputError
from robodyn.models.compiled_prediction import moments_and_ratio, row_function
from robodyn.models.inverse import InverseDynamics, core_of
from robodyn.rigid.bodies import Bodies

# Over the level's logit, the logarithm of an interval's width is nearly a straight line.
FIRST_LOGIT, LOGIT_STEP, LOGITS = -7.0, 0.125, 169

PREDICTION_INTERFACE = """#define ${NAME}_JOINTS ${joints}

/* Each joint's effort is a Student-t with this mean and std, and ${name}_dof degrees of freedom. */
typedef struct {
    float mean[${NAME}_JOINTS];
    float std[${NAME}_JOINTS];
    float epistemic_std[${NAME}_JOINTS];
    float aleatoric_std[${NAME}_JOINTS];
    float novelty; /* above 1, the state is unlike the fitted log */
} ${name}_prediction;

extern const char *const ${name}_joint_names[${NAME}_JOINTS]; /* UTF-8 */
extern const char *const ${name}_effort_units[${NAME}_JOINTS];
extern const float ${name}_dof[${NAME}_JOINTS];

/* q, qd and qdd hold ${NAME}_JOINTS numbers each, in rad or m and seconds. Returns 0, or 1 if the
   prediction is not finite. */
int ${name}_predict(const float *q, const float *qd, const float *qdd, ${name}_prediction *prediction);
"""

PREDICTION_DEFINITIONS = """${model_source}
const char *const ${name}_joint_names[] = {${joint_names}};
const char *const ${name}_effort_units[] = {${units}};
const float ${name}_dof[] = {${dof}};

int ${name}_predict(const float *q, const float *qd, const float *qdd, ${name}_prediction *prediction)
{
${model_call}
    prediction->novelty = results[4 * ${NAME}_JOINTS] / ${novelty_threshold};
    return failed;
}
"""

INTERVAL_INTERFACE = """\
/* Per joint, the ends of the central interval that holds this share of the probability, such as 0.95.
   Returns 0, or 1 and writes nothing if the level is not from 0.001 to 0.999999. */
int ${name}_interval(const ${name}_prediction *prediction, double level, float *low, float *high);
"""

INTERVAL_DEFINITIONS = """${widths}
int ${name}_interval(const ${name}_prediction *prediction, double level, float *low, float *high)
{
    const float rounded = (float)level;
    if (any_not_finite(&rounded, 1) || level < 0.001 || level > 0.999999) return 1;
    const double place = (log(level / (1 - level)) - (${first})) / ${step};
    const float *below = log_widths + (int)place * ${NAME}_JOINTS, *above = below + ${NAME}_JOINTS;
    for (int j = 0; j < ${NAME}_JOINTS; j++) {
        const float width = expf(below[j] + (float)(place - (int)place) * (above[j] - below[j]));
        low[j] = prediction->mean[j] - width * prediction->std[j];
        high[j] = prediction->mean[j] + width * prediction->std[j];
    }
    return 0;
}
"""

MECHANISM_INTERFACE = """#define ${NAME}_HAS_MECHANISM 1

/* Of the physically consistent mechanism, in SI units. Times ${name}_gain, an effort is in the log's unit.
   The mass matrix has ${NAME}_JOINTS squared numbers, and includes the rotors. Both return 0, or 1 if the
   result is not finite. */
int ${name}_gravity(const float *q, float *effort);
int ${name}_mass_matrix(const float *q, float *matrix);
extern const float ${name}_gain[${NAME}_JOINTS];
"""

MECHANISM_DEFINITIONS = """${gravity_source}
${mass_source}
const float ${name}_gain[] = {${gain}};

int ${name}_gravity(const float *q, float *effort)
{
${gravity_call}
    return failed;
}

int ${name}_mass_matrix(const float *q, float *matrix)
{
${mass_call}
    return failed;
}
"""


def inverse_parts(model: InverseDynamics) -> list[Part]:
    return [_prediction(model), _interval(model), *_mechanism(model)]


def _prediction(model: InverseDynamics) -> Part:
    core, joints = core_of(model), model.joints
    traced = trace(core, row_function(moments_and_ratio, len(joints)), frozen=True)
    fields = {
        "joints": len(joints),
        "joint_names": ", ".join(map(literal, joints.names)),
        "units": ", ".join(map(literal, joints.effort_units)),
        "dof": numbers(core.dof),
        "novelty_threshold": numbers([core.baseline.novelty_threshold]),
        **traced_call(traced, "model", ["q", "qd", "qdd"], moment_fields("prediction")),
    }
    return Part(PREDICTION_INTERFACE, PREDICTION_DEFINITIONS, fields)


def _interval(model: InverseDynamics) -> Part:
    zero = np.zeros(len(model.joints))
    unit = Prediction(zero, zero, zero + 1, model.core.dof)
    widths = [unit.interval(level)[1] for level in expit(FIRST_LOGIT + LOGIT_STEP * np.arange(LOGITS))]
    table = array("log_widths", np.log(widths).astype(np.float32))
    fields = {"widths": table, "first": FIRST_LOGIT, "step": LOGIT_STEP}
    return Part(INTERVAL_INTERFACE, INTERVAL_DEFINITIONS, fields)


def _mechanism(model: InverseDynamics) -> list[Part]:
    """Nothing for a model that has no mechanism."""
    try:
        arm = model.mechanism
    except InputError:
        return []
    bodies, rotors = Bodies(arm.chain, torch.tensor(arm.inertial)), arm.rotors

    def gravity(bodies: Bodies, q: Tensor) -> list[Tensor]:
        return [bodies(q, torch.zeros_like(q))[1]]

    def mass(bodies: Bodies, q: Tensor) -> list[Tensor]:
        return [bodies.mass_matrix(q) + rotors]

    fields = {"gain": numbers(arm.gain)}
    for call, output in ((gravity, "effort"), (mass, "matrix")):
        traced = trace(bodies, row_function(call, len(model.joints), signals=1), frozen=True)
        fields |= traced_call(traced, call.__name__, ["q"], [output])
    return [Part(MECHANISM_INTERFACE, MECHANISM_DEFINITIONS, fields)]
