"""What a fit says of the faults that it found in a log."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from robodyn.logs.joints import Joints
from robodyn.models.fit.conventions import Conventions
from robodyn.models.fit.kinematics import Kinematics
from robodyn.models.fit.sample import Sample

FEW_SPIKES = 0.005  # of the rows: healthy logs have up to this share


def corrections(kinematics: Kinematics, conventions: Conventions, delay: float, spikes: Tensor) -> list[str]:
    found, names = list(_changes(kinematics.given, conventions, kinematics.joints)), kinematics.joints.names
    if delay:
        when = f"{abs(delay) * 1e3:.3g} ms {'late' if delay < 0 else 'early'}"
        found.append((f"there is a delay, with the efforts logged {when}", f"--delay={delay:g}"))
    said = [f"{cause}: the model allows for that, as with {flag}" for cause, flag in found]
    if (count := int(spikes.sum())) > FEW_SPIKES * len(spikes):
        said.append(f"{count:,} of {len(spikes):,} rows are spikes, and were left out")
    for mimic in kinematics.found_mimics:
        said.append(
            f"{names[mimic.link]} is a mimic joint of {names[mimic.leader]}, which carries its effort"
        )
    return said


def likely_changes(old: Conventions, new: Conventions, joints: Joints) -> list[str]:
    return [f"it may be that {cause}: if so, pass {flag}" for cause, flag in _changes(old, new, joints)]


def _changes(old: Conventions, new: Conventions, joints: Joints) -> Iterator[tuple[str, str]]:
    """Each difference as a cause, and the flag that states it."""
    if new.order != old.order:
        names = [joints.names[joint] for joint in new.order]
        yield f"the joints' order from base to tip is {', '.join(names)}", f"--joints {','.join(names)}"
    if flipped := sorted(new.flipped ^ old.flipped):
        signs = ",".join("-1" if joint in new.flipped else "1" for joint in range(len(joints)))
        yield (
            f"the effort of {_names(flipped, joints)} has the opposite sign to its motion",
            f"--gain={signs}",
        )
    if new.gravity != old.gravity:
        yield "the efforts leave gravity out", "--gravity 0 0 0"


def uncorrected_delay(lag: float, period: float, sample: Sample) -> str:
    cause = f"there is a delay between motion and effort: the efforts are {abs(lag):.1f} rows "
    cause += "late" if lag > 0 else "early"
    flag = f"--delay={(sample.preparation.delay or 0) - lag * period:.3g}"
    if sample.preparation.cutoff is not None:
        return f"{cause}, so pass {flag}"
    remedy = "give the log a clock, leave its accelerations out and pass --delay"
    if sample.stretch.t is not None:
        remedy = f"leave its accelerations out and pass {flag}"
    return f"{cause}. A log with all derivatives is taken as it is, so shift its efforts, or {remedy}"


def misfit(misfits: Sequence[int], joints: Joints) -> list[str]:
    message = (
        f"no rigid chain that was tried explains the effort of {_names(misfits, joints)}: look for a wrong "
        "order of the joints (--joints), sign (--gain) or direction of gravity (--gravity), or for a moving "
        "or mimic joint that the log lacks (--urdf). For a robot that is no chain, pass --no-physics"
    )
    return [message] * bool(misfits)


def _names(columns: Sequence[int], joints: Joints) -> str:
    return ", ".join(joints.names[joint] for joint in columns)
