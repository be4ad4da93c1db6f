"""Which of a servo's optional parameters the recording supports."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, permutations
from operator import is_
from typing import NamedTuple

import numpy as np

from robodyn.forward.twin.robot import lag_exchange
from robodyn.forward.twin.servo_fit import Estimate, Fitted, Servo, ServoFit
from robodyn.robot.parameters import NO_LIMIT

ALONE = 1.5  # times as much, for a joint that would differ from the others
ROUNDS = 3
ROUGH = 0.5  # nats, to which a trial converges
NOTICED = 0.2  # nats, by which a limit that was reached makes the replay worse
LOWER = 0.7  # from one start of a limit to the next
LEAST_FAMILY = 3  # joints, which then learn from each other
LEAST_DIFFERENCE = 0.3  # between the logarithms of their parameters
KNOWN = 0.4  # the standard deviation of a logarithm under which a joint has a say
TRIAL_STEPS, FULL_STEPS = 5, 25
WAVES_TRIED = 2  # in each round
# Factors on the guesses, because lag may be delay, damping or inertia, and each has its own valley.
STARTS: tuple[dict[str, float], ...] = (
    {},
    {"delay": 2.5, "viscous_friction": 0.4, "rotor_inertia": 0.2},
    {"delay": 0.3, "viscous_friction": 1.3, "rotor_inertia": 3.0, "coulomb_friction": 3.0},
)

Option = tuple[str, ...]  # an optional unknown, and those that need it


class Trial(NamedTuple):
    estimate: Estimate
    gain: float  # nats


def simplest(fit: ServoFit) -> Servo:
    """With only what every servo has."""
    needed = {name: each for name, each in fit.unknowns.items() if each.off is None}
    first = {name: each.guesses[0] if each.positive else 0.0 for name, each in needed.items()}
    fit = fit.tuned(first)
    # A guess has lasting errors, which would leave all to the prior.
    fit = replace(fit, bands=tuple(band._replace(worth=max(band.worth, 200)) for band in fit.bands))
    starts = [{name: value * factors.get(name, 1) for name, value in first.items()} for factors in STARTS]
    estimate = min((fit.improved(each, 10) for each in starts), key=lambda found: found.cost).estimate
    return Servo(fit, estimate).refitted(FULL_STEPS)


def selected(servos: Sequence[Servo]) -> list[Servo]:
    """Add options, the most helpful first, and then drop those that the others have made needless."""
    for _ in range(ROUNDS):
        servos = [servo.refitted(TRIAL_STEPS) for servo in pooled(servos)]
        first = list(servos)
        trials = [{option: _with(servo, option) for option in _options(servo)} for servo in servos]
        promises = {
            option: np.array([own[option].gain if option in own else np.nan for own in trials])
            for own in trials
            for option in own
        }
        for option in sorted(promises, key=lambda option: -np.nansum(promises[option])):
            found = {}
            for joint in _supported(servos, option, promises[option]):
                trial = trials[joint][option]
                found[joint] = trial if servos[joint] is first[joint] else _with(servos[joint], option, trial)
            gains = np.array(
                [found[joint].gain if joint in found else np.nan for joint in range(len(servos))]
            )
            for joint in _supported(servos, option, gains):
                fit = servos[joint].fit
                servos[joint] = Servo(fit, fit.improved(found[joint].estimate, TRIAL_STEPS).estimate)
        if all(map(is_, servos, first)):
            break
    servos = [_with_best_limit(servo.refitted(FULL_STEPS)) for servo in pooled(servos)]
    return _pruned(list(map(_with_best_lags, servos)))


def _with_best_limit(servo: Servo) -> Servo:
    """Limits mimic each other, and the first one was chosen before the loads were known."""
    fit, estimate = servo
    limits = [group for group in _groups(fit) if fit.unknowns[group[0]].off == NO_LIMIT]
    found = [Fitted(estimate, fit.costs([estimate])[0])]
    for old, new in permutations(limits, 2):
        if old[0] in estimate and new[0] not in estimate:
            rest = {name: value for name, value in estimate.items() if name not in old}
            found.append(fit.improved(_with(Servo(fit, rest), new).estimate, FULL_STEPS))
    return Servo(fit, min(found, key=lambda each: each.cost).estimate)


def _with_best_lags(servo: Servo) -> Servo:
    """Delay and inertia are much alike, with a valley for each."""
    fit, estimate = servo
    damping, inertia = estimate["viscous_friction"], estimate["rotor_inertia"]
    found = [Fitted(estimate, fit.costs([estimate])[0])]
    for seconds in (-0.7 * estimate["delay"], 0.8 * min(inertia / damping, damping)):
        changes = lag_exchange(fit.completed(estimate), seconds)
        start = fit.moved(estimate, [changes.get(name, 0) for name in estimate] / fit.units(estimate))
        found.append(fit.improved(start, 2 * TRIAL_STEPS))
    return Servo(fit, min(found, key=lambda each: each.cost).estimate)


def pooled(servos: Sequence[Servo]) -> list[Servo]:
    """With priors from each other. In units of its gain, a robot's servos are alike, as far as these show."""
    if len(servos) < LEAST_FAMILY:
        return list(servos)
    found: dict[str, list[tuple[float, float]]] = {}
    for fit, estimate in servos:
        curvature = fit.tuned(estimate).laplace(estimate)[0]
        for name, variance in zip(estimate, np.linalg.inv(curvature).diagonal(), strict=True):
            if fit.unknowns[name].positive and fit.recording.driven[fit.joint] and variance < KNOWN**2:
                found.setdefault(name, []).append((np.log(estimate[name]), variance))
    priors = {}
    for name, pairs in found.items():
        logs, variances = np.array(pairs).T
        centre = np.average(logs, weights=1 / (variances + LEAST_DIFFERENCE**2))
        spread = np.sqrt(LEAST_DIFFERENCE**2 + (np.square(logs - centre).sum() + 1) / len(logs))
        priors[name] = float(np.exp(centre)), float(spread)
    alike = []
    for servo in servos:
        unknowns = dict(servo.fit.unknowns)
        for name in priors.keys() - {"gravity_compensation"}:
            centre, spread = priors[name]
            unknowns[name] = unknowns[name]._replace(
                guesses=(centre, *unknowns[name].guesses[1:]), width=spread
            )
        alike.append(servo.with_fit(unknowns=unknowns))
    return alike


def least_limits(fit: ServoFit, estimate: Estimate) -> Estimate:
    """For each limit that was not found, the lowest that the recording does not contradict."""
    found = {}
    for name, unknown in fit.unknowns.items():
        if unknown.off == NO_LIMIT and name not in estimate:
            limits, costs = _scan(fit, estimate, name)
            contradicted = np.r_[costs > costs.min() + NOTICED, True]
            contradicted[: costs.argmin()] = False
            found[name] = limits[contradicted.argmax() - 1]
    return found


def _scan(fit: ServoFit, estimate: Estimate, limit: str) -> tuple[np.ndarray, np.ndarray]:
    """Falling values of a limit, and their costs without its prior."""
    unknown = fit.unknowns[limit]
    values = unknown.guesses[0] * np.geomspace(300, 0.1, 47)
    free = replace(fit, unknowns={**fit.unknowns, limit: unknown._replace(width=np.inf)})
    return values, free.costs([estimate | {limit: value} for value in values])


def _supported(servos: Sequence[Servo], option: Option, gains: np.ndarray) -> list[int]:
    """The joints that get an option: each on its own evidence, or all on that of most.

    `gains` are in nats, and NaN for a joint that is not in question.
    """
    prices = np.array([servo.fit.unknowns[option[0]].evidence for servo in servos]) * len(option) ** 0.5
    if option[0] in servos[0].fit.links.terms or len(servos) < LEAST_FAMILY:
        return np.flatnonzero(gains > prices).tolist()
    if np.median(gains) > prices[0] / 5 and gains.sum() > 2 * prices[0]:
        return list(range(len(servos)))
    return np.flatnonzero(gains > ALONE * prices).tolist()


def _groups(fit: ServoFit) -> list[Option]:
    unknowns = fit.unknowns
    leaders = [name for name, each in unknowns.items() if each.off is not None and each.needs is None]
    return [(name, *(other for other, each in unknowns.items() if each.needs == name)) for name in leaders]


def _options(servo: Servo) -> list[Option]:
    """Of the many loads, only those that promise most to first order."""
    fit, estimate = servo
    options = [group for group in _groups(fit) if group[0] not in estimate]
    loads = [group for group in options if group[0] in fit.links.terms]
    if len(loads) <= WAVES_TRIED:
        return options
    wide = estimate | {name: 0.0 for group in loads for name in group}
    curvature, slope = fit.normal_equations(wide)

    def promise(group: Option) -> float:
        kept = np.isin(list(wide), [*estimate, *group])
        return slope[kept] @ np.linalg.solve(curvature[np.ix_(kept, kept)], slope[kept])

    return [group for group in options if group not in loads] + sorted(loads, key=promise)[-WAVES_TRIED:]


def _with(servo: Servo, option: Option, earlier: Trial | None = None) -> Trial:
    fit, estimate = servo
    guesses = [fit.unknowns[name].guesses if fit.unknowns[name].positive else (0.0,) for name in option]
    if earlier is None and fit.unknowns[option[0]].off == NO_LIMIT:  # one that is never reached has no slope
        values, costs = _scan(fit, estimate, option[0])
        reached = values[np.r_[np.abs(costs[:-1] - costs[0]) > NOTICED, True].argmax()]
        guesses[0] = tuple(min(guess, reached * LOWER**place) for place, guess in enumerate(guesses[0]))
    starts = [
        dict(zip(option, each, strict=True))
        for each in zip(guesses[0], *map(cycle, guesses[1:]), strict=False)
    ]
    if earlier is not None:
        starts = [{name: earlier.estimate[name] for name in option}]
    best = min(
        (fit.improved(estimate | each, TRIAL_STEPS, ROUGH) for each in starts), key=lambda found: found.cost
    )
    return Trial(best.estimate, fit.costs([estimate])[0] - best.cost)


def _pruned(servos: list[Servo]) -> list[Servo]:
    for option in _groups(servos[0].fit):
        without = {}
        gains = np.full(len(servos), np.nan)
        for joint, (fit, estimate) in enumerate(servos):
            if option[0] in estimate:
                rest = {name: value for name, value in estimate.items() if name not in option}
                without[joint] = fit.improved(rest, TRIAL_STEPS, ROUGH)
                gains[joint] = without[joint].cost - fit.costs([estimate])[0]
        for joint in without.keys() - _supported(servos, option, gains):
            servos[joint] = Servo(servos[joint].fit, without[joint].estimate)
    return servos
