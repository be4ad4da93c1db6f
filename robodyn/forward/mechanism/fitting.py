"""The recipe that finds a mechanism in transitions and fits it.

1. For each tree that the search tries, the geometry, consistent inertias and drives are fitted to the
   accelerations. Trees are ranked by Laplace's approximation of the evidence.
2. The best is fitted again to whole steps, without the rows at a stop. Gains, springs and axis tilts for
   which the data give no evidence are removed.
3. An LDGBLL learns what the physics misses, and is weighted by how much it helps on held-out rows. Its
   posterior is independent of that of the physics.
4. A black box replaces all that if the base floats, or if it predicts the held-out rows clearly better.
5. With many rows, `refinement` then moves the posterior's mean so that whole replays fit.

The search runs on the host in float64, whatever the device.
"""

import torch
from msgspec.structs import replace
from torch import Tensor

from robodyn.errors import InputError
from robodyn.forward.mechanism.contest import Objection, black_box_wins, held_out_rows, objection_to
from robodyn.forward.mechanism.described import as_described
from robodyn.forward.mechanism.entries import find_entries
from robodyn.forward.mechanism.functions import Waves, find_functions
from robodyn.forward.mechanism.identification import FEWEST_ROWS, identify
from robodyn.forward.mechanism.model import MechanismModel
from robodyn.forward.mechanism.observation import UNBOUNDED, Observation, Transitions
from robodyn.forward.mechanism.rows import Rows, size_of
from robodyn.forward.mechanism.structure import MOST_DELAY, MOST_JOINTS, Structure
from robodyn.forward.regression import DEFAULT_SPEC
from robodyn.rigid.description import Description

FUNCTION_ROWS = 400
OUTLIER = 8.0  # times an output's usual residual
NEGLIGIBLE = 1e-3  # of a position's change
MARGIN = 0.25  # of an input's range, by which the residual extrapolates
PROVEN = 2.0  # standard errors by which the residual must help on held-out rows before it counts at all
WINDOW = 8
PRIOR_ROWS = 10  # what the errors on fitted rows weigh, against those on held-out ones


@torch.no_grad()
def fit_mechanism(
    transitions: Transitions,
    stated: Structure,
    description: Description | None,
    earlier: MechanismModel | None,
    generator: torch.Generator,
    like: Tensor,
) -> tuple[MechanismModel | None, str | None]:
    """A model of the type and device of `like`, unless a black box must serve; and why it is not the robot's.

    `transitions` are in float64 on the host. An `earlier` model gives the search a start.
    """
    insisted = bool(stated.joints or description)
    states, actions, next_states = (each.numpy() for each in transitions[:3])
    structure = find_entries(states, actions, next_states, stated)
    if structure is not None and (count := len(structure.joints or ())) > MOST_JOINTS and not insisted:
        return None, f"the state shows {count} joints, and a mechanism may have {MOST_JOINTS}"
    held_out = held_out_rows(len(transitions.states))
    model = None
    if structure is not None:
        model = _fit_physics(transitions, held_out, stated, structure, description, earlier, generator)
    if model is None:
        if stated.joints:
            raise InputError(
                "the positions of the stated joints do not follow their velocities: check the entries"
            )
        if description:
            raise InputError(
                f"no entries of the states move as the joints of {description} would: state them"
            )
        return None, "no entries of the state move as a joint's position does"
    model.to(like).physics.assemble()  # from the rounded numbers, as after loading a file
    transitions = transitions.to(like)
    held_out = held_out.to(like.device)
    rows = _scored_rows(model, transitions, held_out)

    objection = objection_to(model, transitions, rows)
    if objection and objection.fatal and not insisted:
        return None, objection.reason
    _fit_residual(model, transitions, rows, held_out, generator)
    if not insisted and black_box_wins(model, transitions, rows, held_out, generator):
        return None, (objection or Objection("no mechanism explains the transitions better")).reason
    model.update(transitions, rows._replace(scored=rows.scored & held_out))
    return model, objection.reason if objection else None


@torch.no_grad()
def refit_residual(model: MechanismModel, transitions: Transitions, generator: torch.Generator) -> None:
    """Leave the physics as it is. Nothing must then be compiled again."""
    held_out = held_out_rows(len(transitions.states)).to(transitions.states.device)
    rows = _scored_rows(model, transitions, held_out)
    _fit_residual(model, transitions, rows, held_out, generator)
    model.update_residual(transitions, rows._replace(scored=rows.scored & held_out))


def _scored_rows(model: MechanismModel, transitions: Transitions, held_out: Tensor) -> Rows:
    """Where runs are too short to show the hidden state, a guess at it must do."""
    rows = model.rows(transitions)
    if (rows.scored & ~held_out).sum() < max(FEWEST_ROWS, WINDOW):
        return rows._replace(scored=torch.ones_like(held_out))
    return rows


def _fit_physics(
    transitions: Transitions,
    held_out: Tensor,
    stated: Structure,
    structure: Structure,
    description: Description | None,
    earlier: MechanismModel | None,
    generator: torch.Generator,
) -> MechanismModel | None:
    """All but the residual. `structure` is what is stated, with the entries that were found."""
    states, actions, next_states, _ = transitions
    described = None
    if description is not None:
        structure, described = as_described(structure, description)
    joints = structure.joints or ()
    observation = Observation(replace(structure, functions=None), states.shape[1], Waves(len(joints), 0, 0))
    rows = observation.double().rows(transitions, observation.layout(actions.shape[1], MOST_DELAY))
    rows = rows._replace(scored=~(held_out | observation.clipped_in(transitions)))
    if earlier is not None and _entries(earlier.entries) != _entries(structure):
        earlier = None
    physics = identify(rows, structure, described, generator, earlier.physics if earlier else None)
    if physics is None:
        return None

    entries = observation.others if stated.functions is None else list(stated.functions)
    some = torch.linspace(0, len(states) - 1, min(len(states), FUNCTION_ROWS)).long()
    changes = (next_states - states)[some][:, entries]
    found, waves = find_functions(
        rows.q[some],
        (rows.q + rows.dq)[some],
        changes,
        physics.topology.prismatic,
        stated.functions is not None,
    )
    structure = replace(
        structure,
        functions=tuple(entries[i] for i in found),
        delay=float(physics.delay.float()),
        dt=float(physics.dt) if observation.measured else stated.dt,
    )
    return MechanismModel(structure, Observation(structure, states.shape[1], waves), physics, DEFAULT_SPEC)


def _entries(structure: Structure) -> list[tuple[int, ...]]:
    return [joint.entries for joint in structure.joints or ()]


def _fit_residual(
    model: MechanismModel, transitions: Transitions, rows: Rows, held_out: Tensor, generator: torch.Generator
) -> None:
    """Train the LDGBLL on what the physics misses, and trust it as far as it helps on the held-out rows.

    From seconds of data it mostly learns noise, and would spoil what the physics extrapolates. As data
    arrive, it takes over.
    """
    residual = model.residual
    others = len(model.observation.others)
    model.input_range.copy_(model.share.new_tensor([[-UNBOUNDED], [UNBOUNDED]]))
    x, y, held_out = (each[rows.scored] for each in (*model.examples(transitions, rows), held_out))
    low, high = x.aminmax(dim=0)
    if not others:  # whose own trend must go on
        model.input_range.copy_(torch.stack([low - MARGIN * (high - low), high + MARGIN * (high - low)]))
    model.largest.copy_(OUTLIER * y[:: 1 + len(y) // 10_000].abs().quantile(0.7, 0) + 1e-9)
    # Velocities that are differences of the positions leave only rounding, which would distract the network.
    travelled = size_of(rows.dq)
    model.largest[: len(travelled)] *= model.largest[: len(travelled)] > NEGLIGIBLE * travelled
    model.largest[len(model.largest) - others :] = UNBOUNDED
    targets = y.clamp(-model.largest, model.largest)
    residual.fit(x[~held_out], targets[~held_out], generator)

    model.share.copy_(_proven_share(residual(x[held_out]), targets[held_out]))
    errors = (y - model.share * residual(x)).clamp(-2 * model.largest, 2 * model.largest)
    fitted = errors[~held_out].square().mean(0)
    variance = (errors[held_out].square().sum(0) + PRIOR_ROWS * fitted) / (held_out.sum() + PRIOR_ROWS)
    residual.widening *= (variance.sqrt() + 1e-9) / residual.noise()
    model.correlation.copy_(_correlation(errors))


def _proven_share(predicted: Tensor, wanted: Tensor) -> Tensor:
    """(outputs,): the least-squares factor on predictions (rows, outputs), shrunk by its standard error."""
    size = predicted.square().sum(0) + 1e-30
    gain = (predicted * wanted).sum(0) / size
    doubt = ((wanted - gain * predicted).square().sum(0) / max(len(wanted) - 1, 1) / size).sqrt()
    return (gain.clamp(0, 1) * (1 - (PROVEN * doubt / gain).square()).relu()).nan_to_num(0)


def _correlation(errors: Tensor) -> Tensor:
    """Of a moving average that adds up over WINDOW steps as these errors (rows, outputs) do."""
    growth = errors.unfold(0, WINDOW, 1).sum(-1).square().mean(0) / (WINDOW * errors.square().mean(0) + 1e-30)
    return ((growth - 1) * WINDOW / (2 * WINDOW - 2)).clamp(-0.5, 0.5)
