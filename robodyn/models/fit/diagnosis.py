"""Stage: the chain, and whatever in the log must be read another way for a chain to fit it.

Spikes are left out. A delay, another order of the joints, an opposite sign or missing gravity is corrected if
the chain then fits clearly better, and warned of if it fits somewhat better.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from robodyn.bayes.arrays import seeded
from robodyn.logs.joints import Joints
from robodyn.models.baseline import Baseline
from robodyn.models.fit.conventions import Conventions, Trial
from robodyn.models.fit.delay import effort_lag
from robodyn.models.fit.kinematics import Kinematics
from robodyn.models.fit.rough import rough_effort
from robodyn.models.fit.sample import Sample, as_rows
from robodyn.models.fit.suspects import suspects
from robodyn.models.fit.workers import Workers
from robodyn.models.rows import Rows
from robodyn.models.spikes import spike_rows

CLEAR, LIKELY = 0.6, 0.3  # nats per row that another reading gains; searches of one log differ by less
DELAY_PER_JOINT = 0.2  # nats: real drives have a small delay, which is not worth a word
MISFIT, LEAST_MISFIT = 3.0, 0.05  # times the rough model's error, and the typical effort
LEAST_DIRECTIONS = 6  # in which the state varies. One sine wave has two, and then any reading fits.
FEW_SPIKES = 0.005  # of the rows: healthy logs have up to this share
ROUNDS = 8


class Diagnosis(NamedTuple):
    sample: Sample  # drawn again if a delay was corrected
    spikes: Tensor  # a mask of its rows
    conventions: Conventions
    table: Tensor | None  # of the chain
    corrections: list[str]
    doubts: list[str]


def without_chain(sample: Sample, kinematics: Kinematics) -> Diagnosis:
    spikes = kinematics.processes.first(
        _rough_spikes(as_rows(sample.table, kinematics.device)[1], kinematics)[0]
    )
    return Diagnosis(sample, spikes, kinematics.given, None, _spike_note(spikes), [])


def _rough_spikes(rows: Rows, kinematics: Kinematics) -> tuple[Tensor, Tensor]:
    """The mask of those that show without a chain, and each joint's error under the rough model."""
    predicted = rough_effort(rows, kinematics.scales(rows, kinematics.given))
    spikes = spike_rows(rows, predicted)
    return spikes, (rows.effort - predicted)[~spikes].square().mean(0).sqrt()


def diagnose(
    sample: Sample,
    redraw: Callable[[float], Sample],
    kinematics: Kinematics,
    generator: torch.Generator,
    team: Workers,
) -> Diagnosis:
    """`redraw` gives the sample for another `Preparation.delay`."""
    joints, processes, doubts, delay = kinematics.joints, kinematics.processes, [], 0.0
    conventions = kinematics.given
    trials: dict[Conventions, Trial] = {}
    for remaining in reversed(range(ROUNDS)):
        if not trials:
            filtered, measured = as_rows(sample.table, kinematics.device)
            spikes, rough_error = _rough_spikes(measured, kinematics)
            rows = filtered.take(~spikes)
            trials[conventions] = kinematics.trial(rows, conventions, generator, team, counted=True)
        best = trials[conventions]
        failed = best.error > torch.maximum(MISFIT * rough_error, LEAST_MISFIT * best.scales.effort)
        misfits = [joint for joint in best.scales.topology.driven if failed[joint]]
        if not remaining or not processes.first_json(_is_varied(best)):
            break

        period = Baseline().period_of(sample.stretch)
        lag, gain = processes.first_json(effort_lag(best, sample.stretch, period))
        if gain > (LIKELY if delay else max(CLEAR, DELAY_PER_JOINT * len(joints))):
            if not sample.delay_is_open:
                doubts.append(_delay_doubt(lag, period, sample))
                break
            delay = float(f"{delay - lag * period:.3g}")
            sample, trials = redraw(delay), {}
            continue

        others = suspects(best, joints, misfits, misordered=conventions.order != kinematics.given.order)
        new = [each for each in dict.fromkeys(others) if each not in trials]
        seeds = map(seeded, torch.randint(2**62, (len(new),), generator=generator).tolist())
        found = team.map(lambda each, own: kinematics.trial(rows, each, own, team), new, seeds)  # noqa: B023
        trials |= dict(zip(new, found, strict=True))
        rival = min(trials.values(), key=lambda trial: trial.cost)
        # Once the order is known to be wrong, the given one has no claim.
        needed = CLEAR if conventions.order == kinematics.given.order else LIKELY
        gain, order, flipped, gravity = processes.first_json(
            (best.cost - rival.cost, *_plain(rival.conventions))
        )
        chosen = Conventions(tuple(order), frozenset(flipped), gravity)
        if gain <= needed:
            likely = _changes(conventions, chosen, joints) if gain > LIKELY else ()
            doubts += [f"it may be that {cause}: if so, pass {flag}" for cause, flag in likely]
            doubts += _misfit_doubt(misfits, joints)
            break
        conventions = chosen
        if chosen not in trials:  # only where processes round differently
            trials[chosen] = kinematics.trial(rows, chosen, generator, team)

    more = processes.first(spike_rows(measured, best.effort(measured)) | spikes)
    table = best.search.refine(best.table, filtered.take(~more)) if (more != spikes).any() else best.table
    changes = [*_changes(kinematics.given, conventions, joints), *[_delay_change(delay)] * bool(delay)]
    corrections = [f"{cause}: the model allows for that, as with {flag}" for cause, flag in changes]
    corrections += _spike_note(more)
    for mimic in kinematics.found_mimics:
        follower, leader = joints.names[mimic.link], joints.names[mimic.leader]
        corrections.append(f"{follower} is a mimic joint of {leader}, which is taken to carry its effort")
    return Diagnosis(sample, more, conventions, processes.first(table), corrections, doubts)


def _spike_note(spikes: Tensor) -> list[str]:
    count = int(spikes.sum())
    return [f"{count:,} of {len(spikes):,} rows are spikes, and were left out"] * (
        count > FEW_SPIKES * len(spikes)
    )


def _plain(conventions: Conventions) -> tuple:
    return conventions.order, sorted(conventions.flipped), conventions.gravity


def _is_varied(trial: Trial) -> bool:
    rows, scales = trial.rows, trial.scales
    state = torch.cat([scales.pose(rows.q), rows.qd / scales.speed, rows.qdd / scales.acceleration], 1)
    directions = torch.linalg.eigvalsh(state.T.cov()) > 0.01
    return int(directions.sum()) >= min(LEAST_DIRECTIONS, 3 * scales.topology.joints)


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


def _delay_change(delay: float) -> tuple[str, str]:
    late = "late" if delay < 0 else "early"
    return f"there is a delay, with the efforts logged {abs(delay) * 1e3:.3g} ms {late}", f"--delay={delay:g}"


def _delay_doubt(lag: float, period: float, sample: Sample) -> str:
    cause = f"there is a delay between motion and effort: the efforts are {abs(lag):.1f} rows "
    cause += "late" if lag > 0 else "early"
    flag = f"--delay={(sample.preparation.delay or 0) - lag * period:.3g}"
    if sample.preparation.cutoff is not None:
        return f"{cause}, so pass {flag}"
    remedy = "give the log a clock, leave its accelerations out and pass --delay"
    if sample.stretch.t is not None:
        remedy = f"leave its accelerations out and pass {flag}"
    return f"{cause}. A log with all derivatives is taken as it is, so shift its efforts, or {remedy}"


def _misfit_doubt(misfits: Sequence[int], joints: Joints) -> list[str]:
    message = (
        f"no rigid chain that was tried explains the effort of {_names(misfits, joints)}: look for a wrong "
        "order of the joints (--joints), sign (--gain) or direction of gravity (--gravity), or for a moving "
        "or mimic joint that the log lacks (--urdf). For a robot that is no chain, pass --no-physics"
    )
    return [message] * bool(misfits)


def _names(columns: Sequence[int], joints: Joints) -> str:
    return ", ".join(joints.names[joint] for joint in columns)
