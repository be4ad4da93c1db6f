"""`robodyn.fit`: from a log to a calibrated model, in the steps of docs/method.md."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial

import torch

from robodyn.bayes.arrays import seeded, usable_device
from robodyn.bayes.training import Training
from robodyn.errors import FitError, InputError, RobodynWarning
from robodyn.evaluation.regions import outer_regions
from robodyn.logs.joints import Joints
from robodyn.logs.log import Log
from robodyn.models.baseline import Baseline
from robodyn.models.fit.all_rows import ROWS_PER_STEP, absorb_all_rows
from robodyn.models.fit.calibrate import calibrate
from robodyn.models.fit.chain_search import ChainSearch
from robodyn.models.fit.healthy import measure_baseline, position_ranges
from robodyn.models.fit.kinematics import SEARCH_STEPS, fit_kinematics, known_chain
from robodyn.models.fit.linear import fit_linear_terms
from robodyn.models.fit.processes import Processes
from robodyn.models.fit.residuals import train_residuals
from robodyn.models.fit.sample import all_tables, as_rows, draw_sample
from robodyn.models.fit.workers import workers
from robodyn.models.inverse import InverseDynamics
from robodyn.models.model import Model
from robodyn.models.rows import Rows
from robodyn.models.scales import Scales, continuous_joints
from robodyn.models.spec import CalibrationSpec, ModelSpec, TermSpec, Topology
from robodyn.models.summary import FitSummary, poor_coverage
from robodyn.models.term_sum import TermSum
from robodyn.models.terms import DEFAULT_TERMS
from robodyn.rigid.chain import Chain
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
        log: with efforts. Without a URDF, its joints must be in order from base to tip. Several logs, in a
            list or from `stream_logs`, are read twice, and only one of them is in memory at a time.
        seed: the same seed gives the same model on the same machine.
        urdf: a URDF or MJCF file to take the geometry from. Joints are matched by name, and others are held
            at zero. The model keeps its text.
        gravity: free fall in the frame of the URDF's root link, in m/s²; (0, 0, -9.81) by default.
            Without a URDF its direction is learned.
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
    generator, device = seeded(seed), usable_device(device)
    processes = Processes(distributed, device)

    # 1. An even sample of the logs, and the size of its signals.
    sample = draw_sample(logs, processes)
    description = None if urdf is None else read_description(urdf, gravity)
    known, joints = known_chain(description, gravity, sample.joints)
    rows, measured = as_rows(sample.table, device)
    spec = ModelSpec(_topology(joints, rows, known), recipe.terms, recipe.calibration)
    scales = Scales(spec.topology).to(device).measure(rows)
    _warn(sample.notes)

    # 2. Everything is fitted on the whole sample, and again without each of its outer regions.
    regions = outer_regions(scales.pose(rows.q), rows.qd / scales.speed, rows.qdd / scales.acceleration)
    seen = [rows, *(rows.take(~region.held_out) for region in regions.values())]
    whole, *refits = fits = [_blank_fit(spec, scales, own) for own in seen]

    schedules = [recipe.schedule(term.schedule) for term in whole.residuals]
    sampled = sample.rows > rows.size or processes.size > 1
    steps = sum(schedule.warm_start_steps + schedule.steps for schedule in schedules)
    steps += SEARCH_STEPS * (whole.rigid_body is not None and known is None)
    steps += sampled * sample.rows // processes.size // ROWS_PER_STEP
    with workers(device, steps, progress, in_turn=processes.size > 1) as team:
        # 3. The chain's geometry.
        if whole.rigid_body is not None:
            team.stage("Kinematics")
            search = ChainSearch(scales, known, effort_is_torque=joints.effort == "torque")
            fit_kinematics(fits, seen, search, generator, team, processes)

        # 4. The linear terms, the residuals on what they leave over, and the posteriors of both.
        team.stage("Dynamics")
        leftovers = team.map(partial(fit_linear_terms, tempered=recipe.tempered), fits, seen)
        train_residuals(fits, leftovers, schedules, generator, team, processes)
        team.map(TermSum.absorb, fits, seen)
        if sampled:
            team.stage("All rows")
            with warnings.catch_warnings(action="ignore", category=RobodynWarning):  # given in the first pass
                absorb_all_rows(whole, all_tables(logs, processes), sample.rows, team, processes)

        # 5. The error bars, from each refit's errors in its region.
        team.stage("Calibration")
        pairs = dict(zip(regions, zip(refits, regions.values(), strict=True), strict=True))
        unseen = {name: (refit, measured.take(region.held_out)) for name, (refit, region) in pairs.items()}
        calibration, held_out = calibrate(unseen, joints)

        # 6. The baseline of the risk checks.
        core = Model(whole, calibration, Baseline())
        familiar = [(refit, rows.take(region.familiar)) for refit, region in pairs.values()]
        ranges = position_ranges(rows, spec.topology.continuous)
        core.baseline = replace(measure_baseline(core, sample.stretch, familiar), position_ranges=ranges)

    _warn(doubts := poor_coverage(held_out))
    if not all(tensor.isfinite().all() for tensor in core.state_dict().values()):
        raise FitError("the fit broke down numerically: look for extreme values in the log")
    processes.total(torch.ones(1))  # no process returns a model unless all have one
    summary = FitSummary(sample.rows, held_out, (*sample.notes, *doubts))
    return InverseDynamics(joints, sample.preparation, summary, core, description)


def _topology(joints: Joints, rows: Rows, known: Chain | None) -> Topology:
    prismatic = tuple(kind == "prismatic" for kind in joints.types)
    return Topology(
        parents=tuple(range(-1, len(joints) - 1)) if known is None else known.parents,
        prismatic=prismatic if known is None else known.prismatic,
        mimics=() if known is None else known.mimics,
        actuated=joints.actuated,
        continuous=continuous_joints(rows.q, prismatic),
    )


def _blank_fit(spec: ModelSpec, scales: Scales, rows: Rows) -> TermSum:
    """With the scales of the whole sample, but the range of its own rows."""
    fit = TermSum(spec).to(rows.q.device)
    fit.scales = deepcopy(scales)
    fit.scales.measure_range(rows.q)
    return fit


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, RobodynWarning, stacklevel=4)
