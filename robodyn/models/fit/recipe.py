"""`robodyn.fit`: from a log to a calibrated model, in the steps of docs/method/model.md."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch

from robodyn.bayes.arrays import seeded, usable_device
from robodyn.bayes.training import Training
from robodyn.errors import FitError, InputError, RobodynWarning
from robodyn.evaluation.regions import outer_regions
from robodyn.logs.log import Log
from robodyn.models.baseline import Baseline
from robodyn.models.fit.all_rows import ROWS_PER_STEP, absorb_all_rows
from robodyn.models.fit.calibrate import calibrate
from robodyn.models.fit.diagnosis import diagnose, without_chain
from robodyn.models.fit.healthy import measure_baseline, position_ranges
from robodyn.models.fit.identifiability import widen_if_unidentified
from robodyn.models.fit.kinematics import SEARCH_STEPS, Kinematics, install_chain
from robodyn.models.fit.linear import fit_linear_terms
from robodyn.models.fit.processes import Processes
from robodyn.models.fit.residuals import train_residuals
from robodyn.models.fit.sample import Reading, Sample, all_tables, as_rows, draw_sample
from robodyn.models.fit.workers import workers
from robodyn.models.inverse import InverseDynamics
from robodyn.models.model import Model
from robodyn.models.rows import Rows
from robodyn.models.scales import Scales
from robodyn.models.spec import CalibrationSpec, ModelSpec, TermSpec
from robodyn.models.summary import FitSummary, poor_coverage
from robodyn.models.term_sum import TermSum
from robodyn.models.terms import DEFAULT_TERMS
from robodyn.models.terms.base import TERM_CLASSES
from robodyn.models.terms.residual import ResidualTerm
from robodyn.rigid.description import read_description
from robodyn.storage.atomic import PathArg


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of a fit. They are the same for every robot; only ablations and tests change them."""

    terms: tuple[TermSpec, ...] = DEFAULT_TERMS
    calibration: CalibrationSpec = field(default_factory=CalibrationSpec)
    schedule: Callable[[Training], Training] = replace  # adjusts each residual's own
    tempered: bool = True

    def without(self, *names: str) -> "Recipe":
        return replace(self, terms=tuple(term for term in self.terms if term.name not in names))


DEFAULT_RECIPE = Recipe()


def fit(
    log: Log | Iterable[Log],
    seed: int = 0,
    *,
    urdf: PathArg | None = None,
    gravity: Sequence[float] | None = None,
    physics: bool = True,
    device: str | torch.device = "cpu",
    progress: bool = False,
    distributed: bool = False,
) -> InverseDynamics:
    """Learn a robot's inverse dynamics, with error bars that are calibrated on held-out regions of the log.

    Args:
        log: with efforts. Without a URDF, its joints should be in order from base to tip. Several logs, in a
            list or from `stream_logs`, are read twice, and only one of them is in memory at a time.
        seed: the same seed gives the same model on the same machine.
        urdf: a URDF or MJCF file to take the geometry from. Joints are matched by name, and others are held
            at zero. The model keeps its text.
        gravity: free fall in the frame of the URDF's root link, in m/s²; (0, 0, -9.81) by default.
            Without a URDF its direction is learned. (0, 0, 0) says that the efforts leave it out.
        physics: False leaves the rigid-body chain out, for a robot that is no chain.
        device: where to fit, and where the model is afterwards.
        progress: whether to show a progress bar on standard error.
        distributed: whether every process of `torch.distributed` makes this call, each with its own logs.
    """
    if urdf is not None and not physics:
        raise InputError("a URDF describes the rigid-body chain, so it cannot go with the physics left out")
    recipe = DEFAULT_RECIPE if physics else DEFAULT_RECIPE.without("rigid_body")
    with torch.inference_mode(False):  # or the model could never give gradients
        return fit_recipe(recipe, log, seed, urdf, gravity, device, progress, distributed)


def fit_recipe(
    recipe: Recipe,
    logs: Log | Iterable[Log],
    seed: int = 0,
    urdf: PathArg | None = None,
    gravity: Sequence[float] | None = None,
    device: str | torch.device = "cpu",
    progress: bool = False,
    distributed: bool = False,
) -> InverseDynamics:
    generator = seeded(seed)
    device = usable_device(device)
    processes = Processes(distributed, device)

    # 1. An even sample of the logs.
    mounting = gravity if np.any(np.array(gravity)) else None  # none in the efforts is not none on the robot
    description = None if urdf is None else read_description(urdf, mounting)
    sample = draw_sample(logs, processes, Reading(description=description))
    kinematics = Kinematics(sample, description, gravity, device, processes)
    joints = kinematics.joints
    rigid = any(term.name == "rigid_body" for term in recipe.terms)
    _warn(sample.notes)

    def redraw(reading: Reading) -> Sample:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RobodynWarning)  # given the first time
            return draw_sample(logs, processes, reading)

    kinds = [TERM_CLASSES[type(term)] for term in recipe.terms]
    schedules = [recipe.schedule(kind.schedule) for kind in kinds if issubclass(kind, ResidualTerm)]
    steps = sum(schedule.warm_start_steps + schedule.steps for schedule in schedules)
    steps += SEARCH_STEPS * (rigid and urdf is None)
    sampled = sample.rows > len(sample.table) or processes.size > 1
    steps += sampled * sample.rows // processes.size // ROWS_PER_STEP
    with workers(device, steps, progress, in_turn=processes.size > 1) as team:
        # 2. The chain's geometry, and with it the log's spikes, delay, conventions and cutoff.
        team.stage("Kinematics")
        if rigid:
            found = diagnose(sample, redraw, kinematics, generator, team)
        else:
            found = without_chain(sample, redraw, kinematics)
        sample = found.sample
        rows, measured = (each.take(~found.spikes) for each in as_rows(sample.table, device))
        scales = kinematics.scales(rows, found.conventions, found.table)
        spec = ModelSpec(scales.topology, recipe.terms, recipe.calibration)

        # 3. Everything is fitted on the whole sample, and again without each of its outer regions.
        regions = outer_regions(scales.pose(rows.q), rows.qd / scales.speed, rows.qdd / scales.acceleration)
        seen = [rows, *(rows.take(~region.held_out) for region in regions.values())]
        fits = [_blank_fit(spec, scales, own) for own in seen]
        whole = fits[0]
        refits = dict(zip(regions, fits[1:], strict=True))
        if (table := found.table) is not None:
            search = kinematics.search(rows, found.conventions)
            team.map(lambda fit, own: install_chain(fit, own, search, table, fit is not whole), fits, seen)

        # 4. The linear terms, the residuals on what they leave over, and the posteriors of both.
        team.stage("Dynamics")
        leftovers = team.map(partial(fit_linear_terms, tempered=recipe.tempered), fits, seen)
        train_residuals(fits, leftovers, schedules, generator, team, processes)
        team.map(TermSum.absorb, fits, seen)
        if sampled:
            team.stage("All rows")
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RobodynWarning)
                tables = all_tables(logs, processes, sample.reading)
                absorb_all_rows(whole, tables, sample.rows * rows.size / len(sample.table), team, processes)

        # 5. The error bars, from each refit's errors in its region.
        team.stage("Calibration")
        unseen = {name: (refits[name], measured.take(region.held_out)) for name, region in regions.items()}
        calibration, held_out = calibrate(unseen, whole, joints)
        doubts = [*found.doubts, *widen_if_unidentified(whole, rows, joints), *poor_coverage(held_out)]

        # 6. The baseline of the risk checks.
        core = Model(whole, calibration, Baseline())
        familiar = [(refits[name], rows.take(region.familiar)) for name, region in regions.items()]
        ranges = position_ranges(rows, spec.topology.continuous)
        core.baseline = replace(measure_baseline(core, sample, familiar), position_ranges=ranges)

    _warn([*found.corrections, *doubts])
    if not all(tensor.isfinite().all() for tensor in core.state_dict().values()):
        raise FitError("the fit broke down numerically: look for extreme values in the log")
    processes.total(torch.ones(1))  # no process returns a model unless all have one
    notes = (*sample.notes, *found.corrections, *doubts)
    untested = tuple(joints.names[joint] for joint in found.untested)
    summary = FitSummary(sample.rows, held_out, notes, tuple(found.corrections), untested)
    description = kinematics.corrected_description(found.conventions)
    return InverseDynamics(joints, sample.preparation, summary, core, description)


def _blank_fit(spec: ModelSpec, scales: Scales, rows: Rows) -> TermSum:
    """With the scales of the whole sample, but the range of its own rows."""
    fit = TermSum(spec).to(rows.q.device)
    fit.scales = deepcopy(scales)
    fit.scales.measure_range(rows.q)
    return fit


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, RobodynWarning, stacklevel=4)
