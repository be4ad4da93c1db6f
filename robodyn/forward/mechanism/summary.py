"""What a fit has found, in words."""

from collections.abc import Sequence

from robodyn.forward.mechanism.model import MechanismModel
from robodyn.forward.mechanism.structure import Joint


def describe(model: MechanismModel) -> str:
    structure, joints = model.structure, len(model.physics.noise)
    timing = [f"a time step of {structure.dt:.3g} s"]
    if structure.delay:
        timing.append(f"actions delayed by {structure.delay:.2f} steps")
    if structure.velocity_lag:
        timing.append(f"velocities that lag by {structure.velocity_lag:.2f} steps")
    lines = [f"A mechanism of {joints} joint{'s' * (joints > 1)}, with {', '.join(timing)}"]
    for number, (joint, share) in enumerate(
        zip(structure.joints or (), model.share[joints:].tolist(), strict=False)
    ):
        lines.append(f"  Joint {number}: {_joint(joint)}; {share:.0%} of the learned residual counts")
    groups = {
        "Constants": structure.constants,
        "Functions of the positions": structure.functions,
        "The previous action": [entry for entry, _ in structure.previous_actions or ()],
        "Left to the residual": model.observation.others,
    }
    return "\n".join(
        lines + [f"  {name}: {_listed('state', entries)}" for name, entries in groups.items() if entries]
    )


def _joint(joint: Joint) -> str:
    carrier = "the base" if joint.parent == -1 else f"joint {joint.parent}"
    position = "cosine and sine" if isinstance(joint.position, tuple) else "position"
    parts = [
        f"{joint.type} on {carrier}",
        f"{position} {_listed('state', joint.position_entries)}",
        f"velocity state[{joint.velocity}]"
        + (f", clipped at {joint.velocity_clip:g}" if joint.velocity_clip else ""),
        f"driven by {_listed('action', joint.actions)}" if joint.actions else "passive",
    ]
    if joint.measured_from:
        parts[1] += f", which include joint {joint.measured_from[0]}'s angle"
    return "; ".join(parts + [f"a stop at {stop:.3g}" for stop in joint.stops or () if stop is not None])


def _listed(name: str, entries: Sequence[int]) -> str:
    return f"{name}[{', '.join(map(str, entries))}]"
