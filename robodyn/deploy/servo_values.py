"""A twin's servos in MuJoCo's terms.

MuJoCo's actuator lacks most of a twin's parts. So the values are those of `spec.plain`, which were fitted
to the log without them.
"""

import numpy as np

from robodyn.forward.twin.dynamics import Twin
from robodyn.rigid.mjcf_servos import Servos, has_delays
from robodyn.robot.parameters import NO_LIMIT


def mujocos_servos(twin: Twin, described_limits: np.ndarray) -> Servos:
    """A limit of the description (joints,) stands in for one that the log never reached."""
    plain = {name: np.array(values) for name, values in twin.spec.plain.items()}
    kp, viscous = plain["position_gain"], plain["viscous_friction"]
    is_found = plain["effort_limit"] < NO_LIMIT / 2
    is_plausible = described_limits > kp * twin.spec.shown.following_error
    unreached = np.where(is_plausible, described_limits, np.inf)
    kv = plain["derivative_share"].clip(max=1) * viscous
    servos = Servos(
        kp=kp,
        kv=kv,
        offset=-plain["offset"],
        effort_limit=np.where(is_found, plain["effort_limit"], unreached),
        delay=plain["delay"],
        damping=viscous - kv,
        armature=plain["rotor_inertia"],
        frictionloss=plain["coulomb_friction"],
    )
    return servos if has_delays() else _without_delays(servos)


def _without_delays(servos: Servos) -> Servos:
    """To second order in the frequency, a delay acts on the response to targets as damping and inertia do."""
    delay = servos.delay
    return servos._replace(
        delay=0 * delay,
        kv=servos.kv + servos.kp * delay,
        armature=servos.armature + (servos.kv + servos.damping + servos.kp * delay / 2) * delay,
    )


def sampled_servos(twin: Twin, servos: Servos, count: int) -> Servos:
    """(count, joints) each: the servos, changed as the twin's are in its posterior samples."""
    own, samples = twin.values, twin.sample_values(count)
    ratio = {name: samples[name] / own[name] for name in own if np.ndim(own[name]) == 1 and own[name].all()}
    gain = ratio["position_gain"]
    is_found = own["effort_limit"] < NO_LIMIT / 2
    possible = np.where(samples["effort_limit"] < NO_LIMIT / 2e3, samples["effort_limit"], np.inf)
    unreached = np.minimum(servos.effort_limit * gain, possible)
    return Servos(
        kp=servos.kp * gain,
        kv=servos.kv * ratio["viscous_friction"],
        offset=servos.offset * gain - (samples["offset"] - own["offset"] * gain),
        effort_limit=np.where(is_found, servos.effort_limit * ratio["effort_limit"], unreached),
        delay=(servos.delay + samples["delay"] - own["delay"]).clip(0, 2 * servos.delay),
        damping=servos.damping * ratio["viscous_friction"],
        armature=servos.armature * ratio["rotor_inertia"],
        frictionloss=servos.frictionloss * ratio["coulomb_friction"],
    )
