"""All servos of a robot: their unknowns, the search for each, and what they have in common."""

from collections.abc import Sequence

import numpy as np

from robodyn.forward.twin.links import Links
from robodyn.forward.twin.recording import Recording
from robodyn.forward.twin.selection import simplest
from robodyn.forward.twin.servo_fit import EVIDENCE, Servo, ServoFit, Unknown
from robodyn.robot.parts.base import Part
from robodyn.robot.parts.delay import Delay

SEARCHED_ROWS = 8000  # the parts are chosen on so many, and then fitted on all
GAIN_WIDTH = 2.5  # of the logarithm of a position gain, before the data


def plain_servos(recording: Recording, parts: Sequence[Part], links: Sequence[Links]) -> list[Servo]:
    """Each with only what every servo has, on the rows of the search."""
    compliances = [_compliance(recording, joint, each) for joint, each in enumerate(links)]
    servos = []
    for joint, own in enumerate(links):
        unknowns = _unknowns(recording, joint, parts)
        size = unknowns["offset"].guesses
        for wave, factors in enumerate(own.waves):
            # The best of many wins by luck, but a joint's own angle is the first that gravity would have.
            is_own = np.count_nonzero(factors) == 1 and factors[joint] and not own.weights
            evidence = EVIDENCE + (0 if is_own else 2 * np.log(len(own.waves)))
            unknowns[f"sin {wave}"] = Unknown(size, positive=False, off=0.0, evidence=evidence)
            unknowns[f"cos {wave}"] = Unknown(size, positive=False, off=0.0, needs=f"sin {wave}")
        if own.weights:  # a description
            guess = min(compliances[joint], float(np.median(compliances)))
            unknowns["compliance"] = Unknown((guess,), width=GAIN_WIDTH)
            unknowns["gravity_compensation"] = Unknown((1.0,), off=0.0, width=0.1)
        windows = recording.windows.take(_searched(recording, joint))
        servos.append(simplest(ServoFit(recording, joint, tuple(parts), unknowns, own, windows)))
    return servos


def _scales(recording: Recording, joint: int) -> tuple[float, float, float]:
    """Typical sizes of the effort over the position gain, the speed and the acceleration."""
    joints = [joint] if recording.driven[joint] else recording.driven
    lag = float(np.median(recording.lag[joints]))
    speed = float(np.median(np.quantile(np.abs(recording.qd[:, joints]), 0.98, axis=0)))
    error = float(np.median(np.quantile(np.abs(recording.target - recording.q)[:, joints], 0.9, axis=0)))
    speed = max(speed, 0.3 * error / lag, 1e-6)
    return max(speed * lag, error), speed, speed / lag


def _unknowns(recording: Recording, joint: int, parts: Sequence[Part]) -> dict[str, Unknown]:
    scales = _scales(recording, joint)
    declared = [*Delay.declared, *(parameter for part in parts for parameter in part.declared)]
    return {
        each.name: Unknown(
            tuple(guess * each.typical(*scales) for guess in each.guesses),
            each.positive,
            each.off,
            each.needs,
            each.evidence,
        )
        for each in declared
        if each.name != "position_gain"
    }


def _compliance(recording: Recording, joint: int, links: Links) -> float:
    """One at which the links' load or inertia would make up a good part of the following error."""
    error, _, acceleration = _scales(recording, joint)
    inertia, load, _ = np.abs(links.described).mean(0)
    return 0.3 * error / (load + inertia * acceleration + 1e-12)


def _searched(recording: Recording, joint: int) -> np.ndarray:
    """Windows from the gentlest to the hardest, with more of those in which the joint has most to do."""
    rows, counted = recording.windows
    count = max(SEARCHED_ROWS // rows.shape[1], 1)
    if len(rows) <= count:
        return np.arange(len(rows))
    trailing = recording.lag[joint] * np.abs(recording.qd[:, joint])
    error = np.abs(recording.target - recording.q)[:, joint] + trailing
    order = np.argsort((counted * error[rows] ** 2).sum(1))
    places = np.linspace(0, 1, count + 1)[1:] ** 0.7
    return np.unique(order[(places * (len(rows) - 1)).round().astype(int)])
