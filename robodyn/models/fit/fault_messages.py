"""What a fit says of the faults that it found in a log."""

import math
from collections.abc import Iterator, Sequence

from torch import Tensor

from robodyn.logs.joints import Joints
from robodyn.logs.settings import Preparation
from robodyn.logs.velocity_delay import delay_in_words
from robodyn.models.fit.conventions import Conventions
from robodyn.models.fit.kinematics import Kinematics
from robodyn.models.fit.sample import Sample

FEW_SPIKES = 0.005  # of the rows: healthy logs have up to this share


def corrections(
    kinematics: Kinematics, conventions: Conventions, sample: Sample, spikes: Tensor
) -> list[str]:
    found = list(_changes(kinematics.given, conventions, kinematics.joints))
    names = kinematics.joints.names
    if sample.delay_is_open and (delay := sample.preparation.delay):
        when = f"{abs(delay) * 1e3:.3g} ms {'late' if delay < 0 else 'early'}"
        found.append((f"there is a delay, with the efforts logged {when}", f"--delay={delay:g}"))
    if sample.preparation.velocity_delay:
        found.append((delay_in_words(sample.preparation.velocity_delay), ""))
    if sample.preparation.noisy_accelerations:
        cause = "the logged accelerations are so noisy that they would shrink the inertia"
        found.append((f"{cause}, and are computed anew in every recording", ""))
    said = [f"{cause}: the model allows for that" + f", as with {flag}" * bool(flag) for cause, flag in found]
    if (count := int(spikes.sum())) > FEW_SPIKES * len(spikes):
        said.append(f"{count:,} of {len(spikes):,} rows are spikes, and were left out")
    for mimic in kinematics.found_mimics:
        said.append(
            f"{names[mimic.link]} is a mimic joint of {names[mimic.leader]}, which carries its effort"
        )
    return said


def rivals(
    given: Conventions, chosen: Conventions, others: Sequence[Conventions], joints: Joints
) -> list[str]:
    """The conventions that the log cannot rule out."""
    messages = []
    for other in others:
        changes = list(_changes(given, other, joints))
        causes = ", and ".join(cause for cause, _ in changes) or "nothing needs correcting"
        flags = [flag for _, flag in changes]
        remedy = f"pass {' '.join(flags)}" if flags and all(flags) else "correct the description or the log"
        opening = "it may be that" if chosen == given else "the log fits about as well if, in place of that,"
        messages.append(f"{opening} {causes}: if so, {remedy}" if changes else f"{opening} {causes}")
    return messages


def _changes(old: Conventions, new: Conventions, joints: Joints) -> Iterator[tuple[str, str]]:
    """Each difference as a cause, and the flag that states it, if there is one."""
    if new.order != old.order:
        names = [joints.names[joint] for joint in new.order]
        yield f"the joints' order from base to tip is {', '.join(names)}", f"--joints {','.join(names)}"
    if flipped := sorted(new.flipped ^ old.flipped):
        signs = ",".join("-1" if joint in new.flipped else "1" for joint in range(len(joints)))
        yield (
            f"the effort of {_names(flipped, joints)} has the opposite sign to its motion",
            f"--gain={signs}",
        )
    if old.has_gravity and not new.has_gravity:
        yield "the efforts leave gravity out", "--gravity 0 0 0"
    if new.has_gravity and (new.gravity != old.gravity or not old.has_gravity):
        vector = [f"{round(part, 2) + 0.0:g}" for part in new.gravity]
        yield (
            f"the robot is mounted so that gravity is ({', '.join(vector)}) m/s² in its description's frame",
            f"--gravity {' '.join(vector)}",
        )
    if new.partly_weightless:
        yield f"the effort of {_names(new.partly_weightless, joints)} leaves gravity out", ""
    if new.reversed:
        yield f"the log counts {_names(sorted(new.reversed), joints)} against the description's axis", ""
    for name, kind, zero in zip(joints.names, joints.types, new.zeros, strict=False):
        if zero:
            place = f"{math.degrees(zero):.1f}°" if kind == "revolute" else f"{zero:.3f} m"
            yield f"the log's zero of {name} is at {place} in the description", ""


def uncorrected_delay(lag: float, period: float, sample: Sample) -> str:
    """For a log that states its delay."""
    when = f"{abs(lag):.1f} rows {'late' if lag > 0 else 'early'}"
    flag = f"--delay={(sample.preparation.delay or 0) - lag * period:.3g}"
    return f"with the delay that was given, the efforts are still {when}, so pass {flag}, or none"


def noisy_cutoff(given: Preparation, better: float, lost_inertia: float) -> str:
    return (
        f"the given cutoff of {given.cutoff:g} Hz lets through noise that shrinks the inertia by "
        f"{lost_inertia:.0%} or more. The effort calls for {better:g} Hz: pass that, or no --cutoff"
    )


def misfit(misfits: Sequence[int], joints: Joints) -> list[str]:
    message = (
        f"no rigid chain that was tried explains the effort of {_names(misfits, joints)}: look for a wrong "
        "order of the joints (--joints), unit or gear ratio, or for a moving or mimic joint that the log "
        "lacks (--urdf). For a robot that is no chain, pass --no-physics"
    )
    return [message] * bool(misfits)


def _names(columns: Sequence[int], joints: Joints) -> str:
    return ", ".join(joints.names[joint] for joint in columns)
