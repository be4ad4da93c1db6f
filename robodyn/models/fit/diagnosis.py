"""Stage: the chain, and whatever in the log must be read another way for a chain to fit it.

Spikes are left out. A delay, another order of the joints, an opposite sign or missing gravity is corrected if
the chain then fits clearly better, and warned of if it fits somewhat better.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from msgspec import convert, to_builtins
from torch import Tensor

from robodyn.bayes.arrays import seeded
from robodyn.models.baseline import Baseline
from robodyn.models.fit import fault_messages
from robodyn.models.fit.conventions import Conventions, Trial
from robodyn.models.fit.delay import effort_lag
from robodyn.models.fit.kinematics import Kinematics
from robodyn.models.fit.rough import rough_effort
from robodyn.models.fit.sample import Sample, as_rows
from robodyn.models.fit.suspects import suspects
from robodyn.models.fit.workers import Workers
from robodyn.models.spikes import spike_rows

CLEAR, LIKELY = 0.6, 0.3  # nats per row that another reading gains; searches of one log differ by less
DELAY_PER_JOINT = 0.2  # nats: real drives have a small delay, which is not worth a word
MISFIT, LEAST_MISFIT = 3.0, 0.05  # times the rough model's error, and the typical effort
LEAST_DIRECTIONS = 6  # in which the state varies. One sine wave has two, and then any reading fits.
ROUNDS = 8


class Diagnosis(NamedTuple):
    sample: Sample  # drawn again if a delay was corrected
    spikes: Tensor  # a mask of its rows
    conventions: Conventions
    table: Tensor | None  # of the chain
    corrections: list[str]
    doubts: list[str]


def diagnose(
    sample: Sample,
    redraw: Callable[[float], Sample],
    kinematics: Kinematics,
    generator: torch.Generator,
    team: Workers,
) -> Diagnosis:
    """Correct one fault at a time. `redraw` gives the sample for another `Preparation.delay`.

    Processes may round differently, so all follow the decisions of the first.
    """
    joints, first = kinematics.joints, kinematics.processes.first_json
    trials, conventions, delay = _Trials(sample, kinematics, generator, team), kinematics.given, 0.0
    doubts: list[str] = []
    for _ in range(ROUNDS if first(_is_varied(trials[conventions])) else 0):
        period = Baseline().period_of(sample.stretch)
        lag, gain = first(effort_lag(trials[conventions], sample.stretch, period))
        if gain > (LIKELY if delay else max(CLEAR, DELAY_PER_JOINT * len(joints))):
            if not sample.delay_is_open:
                doubts.append(fault_messages.uncorrected_delay(lag, period, sample))
                break
            sample = redraw(delay := float(f"{delay - lag * period:.3g}"))
            trials = _Trials(sample, kinematics, generator, team)
            continue
        rival, gain = trials.best_rival(conventions)
        # Once the order is known to be wrong, the given one has no claim.
        if gain <= (CLEAR if conventions.order == kinematics.given.order else LIKELY):
            doubts += fault_messages.likely_changes(conventions, rival, joints) if gain > LIKELY else []
            doubts += fault_messages.misfit(trials.misfits(conventions), joints)
            break
        conventions = rival

    spikes, table = map(kinematics.processes.first, trials.without_all_spikes(conventions))
    corrections = fault_messages.corrections(kinematics, conventions, delay, spikes)
    return Diagnosis(sample, spikes, conventions, table, corrections, doubts)


def without_chain(sample: Sample, kinematics: Kinematics) -> Diagnosis:
    rows, given = as_rows(sample.table, kinematics.device)[1], kinematics.given
    spikes = kinematics.processes.first(spike_rows(rows, rough_effort(rows, kinematics.scales(rows, given))))
    return Diagnosis(
        sample, spikes, given, None, fault_messages.corrections(kinematics, given, 0, spikes), []
    )


class _Trials:
    """The chains of one sample by their conventions, each searched for once."""

    def __init__(
        self, sample: Sample, kinematics: Kinematics, generator: torch.Generator, team: Workers
    ) -> None:
        self._kinematics, self._generator, self._team = kinematics, generator, team
        self._filtered, self._measured = filtered, measured = as_rows(sample.table, kinematics.device)
        rough = rough_effort(measured, kinematics.scales(measured, kinematics.given))
        self._spikes = spike_rows(measured, rough)
        self._rough_error = (measured.effort - rough)[~self._spikes].square().mean(0).sqrt()
        self._search = partial(kinematics.trial, filtered.take(~self._spikes), team=team)
        self._found: dict[Conventions, Trial] = {}

    def __getitem__(self, conventions: Conventions) -> Trial:
        if conventions not in self._found:
            self._found[conventions] = self._search(conventions, self._generator, counted=True)
        return self._found[conventions]

    def misfits(self, conventions: Conventions) -> list[int]:
        """The joints on which the chain does far worse than the rough model."""
        error, scales = self[conventions].error, self[conventions].scales
        failed = error > torch.maximum(MISFIT * self._rough_error, LEAST_MISFIT * scales.effort)
        return [joint for joint in scales.topology.driven if failed[joint]]

    def best_rival(self, conventions: Conventions) -> tuple[Conventions, float]:
        """After trying all that are suspected: the best conventions, and the nats a row that they gain."""
        kinematics, now = self._kinematics, self[conventions]
        misordered = conventions.order != kinematics.given.order
        suspected = suspects(now, kinematics.joints, self.misfits(conventions), misordered)
        new = [each for each in dict.fromkeys(suspected) if each not in self._found]
        # Generators of their own, so that a suspicion which comes to nothing leaves the fit as it was.
        generators = [seeded(self._generator.initial_seed()) for _ in new]
        self._found |= dict(zip(new, self._team.map(self._search, new, generators), strict=True))
        best = min(self._found.values(), key=lambda trial: trial.cost)
        shared = kinematics.processes.first_json(to_builtins((best.conventions, now.cost - best.cost)))
        return convert(shared, tuple[Conventions, float])

    def without_all_spikes(self, conventions: Conventions) -> tuple[Tensor, Tensor]:
        """The mask of spikes, with those that only the chain shows, and the chain's table without them."""
        trial = self[conventions]
        spikes = self._spikes | spike_rows(self._measured, trial.effort(self._measured))
        if spikes.equal(self._spikes):
            return spikes, trial.table
        return spikes, trial.search.refine(trial.table, self._filtered.take(~spikes))


def _is_varied(trial: Trial) -> bool:
    rows, scales = trial.rows, trial.scales
    state = torch.cat([scales.pose(rows.q), rows.qd / scales.speed, rows.qdd / scales.acceleration], 1)
    directions = torch.linalg.eigvalsh(state.T.cov()) > 0.01
    return int(directions.sum()) >= min(LEAST_DIRECTIONS, 3 * scales.topology.joints)
