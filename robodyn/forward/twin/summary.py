"""What a twin's fit has found, in words."""

from collections.abc import Mapping, Sequence

import numpy as np

from robodyn.forward.twin.spec import TwinSpec
from robodyn.robot.parameters import NO_LIMIT, Parameter

LOOSE = 4.0  # the ratio of an interval's ends beyond which its parameter counts as not identified
SCALES = {
    "description": "Efforts take their scale from the description's masses.",
    "effort": "Efforts take their scale from the logged ones.",
    None: "Without a description or logged torques, efforts are relative to each servo's position gain.",
}
QUICK = "steps of the target, and quick reversals"
ADVICE = {
    "delay": QUICK,
    "rotor_inertia": QUICK,
    "viscous_friction": "sweeps at several speeds",
    "coulomb_friction": "slow sweeps in both directions",
    "position_gain": "poses that load the joint differently, or its torque",
}

Arrays = Mapping[str, np.ndarray]


def describe(spec: TwinSpec, declared: Sequence[Parameter], values: Arrays, samples: Arrays) -> str:
    count = len(spec.joint_names)
    servos = f"{count} servo{'s' * (count > 1)}"
    lines = [
        f"A twin of {servos}, from {spec.shown.seconds:.0f} s, in steps of {spec.dt:.3g} s",
        SCALES[spec.scale] + " Ranges are 95% intervals.",
    ]
    advice: dict[str, list[str]] = {}
    for joint, name in enumerate(spec.joint_names):
        found, wanted = _servo(spec, joint, declared, values, samples)
        lines += ["", *found]
        for each in wanted:
            advice.setdefault(each, []).append(name)
    optional = [each.name for each in declared if each.off not in (None, NO_LIMIT) and not each.needs]
    if absent := [name.replace("_", " ") for name in optional if not any(name in own for own in spec.fitted)]:
        lines += ["", f"The log shows no {', no '.join(absent)}."]
    if advice:
        lines += ["", "Record next:"]
        lines += [
            f"  {what}: {'all joints' if len(who) == count else ', '.join(who)}"
            for what, who in advice.items()
        ]
    return "\n".join(lines)


def _servo(
    spec: TwinSpec, joint: int, declared: Sequence[Parameter], values: Arrays, samples: Arrays
) -> tuple[list[str], list[str]]:
    """Its lines, and what to record."""
    name, slides = spec.joint_names[joint], spec.joint_types[joint] == "prismatic"
    if not spec.shown.driven[joint]:
        return [f"{name}: not identified, because its target never changed"], ["any motion"]
    unit = "mm" if slides else "mrad"
    lines = [
        f"{name}: {1e3 * spec.held_out_error[joint]:.3g} {unit} off on held-out motion, "
        f"where the target itself is {1e3 * spec.target_error[joint]:.3g} {unit} off"
    ]
    is_useless = spec.held_out_error[joint] >= spec.target_error[joint]
    if is_useless:
        lines.append("  no better than the target: the log's parts do not predict each other")
    loose, unreached = [], []
    for parameter in declared:
        own, label = samples[parameter.name][:, joint], parameter.name.replace("_", " ")
        unit = _unit(parameter, slides, spec.scale is not None)
        low, high = np.quantile(own, [0.025, 0.975])
        if parameter.name in spec.fitted[joint]:
            lines.append(
                f"  {label:19}{values[parameter.name][joint]:9.3g}  {low:.3g} to {high:.3g} {unit}".rstrip()
            )
            if parameter.positive and high > LOOSE * low:
                loose.append(parameter.name)
        elif parameter.off == NO_LIMIT:
            unreached.append(f"{label} (above {np.quantile(own, 0.007):.3g} {unit})")
    conventions = [
        each for each in (spec.description.conventions if spec.description else ()) if each.name == name
    ]
    for each in conventions:
        lines.append(f"  the description's position is {'-' * (each.direction < 0)}q {each.zero:+.3f}")
    others = {
        "gravity compensation": values["gravity_compensation"][joint] != 0,
        "a load that depends on the pose": values["wave_loads"][joint].any(),
        "a learned residual": joint in spec.corrected,
    }
    remarks = {
        "also": [what for what, found in others.items() if found],
        "hardly identified": [each.replace("_", " ") for each in loose],
        "never reached": unreached,
    }
    lines += [f"  {what}: {', '.join(which)}" for what, which in remarks.items() if which]
    wanted = [ADVICE[each] for each in loose if each in ADVICE]
    if is_useless:
        wanted.append("each kind of motion several times")
    if unreached:
        wanted.append("motion as fast and as loaded as the task's")
    return lines, list(dict.fromkeys(wanted))


def _unit(parameter: Parameter, slides: bool, scaled: bool) -> str:
    """Over the position gain, an effort is a following error."""
    if scaled or not parameter.dimension[0]:
        return parameter.units[slides]
    relative = {(1, 0, 0): "m" if slides else "rad", (1, -1, 0): "s", (1, 0, -1): "s²"}
    return f"{relative.get(parameter.dimension, '')} × gain".strip()
