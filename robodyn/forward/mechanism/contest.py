"""Whether a mechanism is kept: it must explain the motion, and no black box may predict clearly better."""

from typing import NamedTuple

import torch
from torch import Tensor

from robodyn.forward.mechanism.model import MechanismModel
from robodyn.forward.mechanism.observation import Transitions
from robodyn.forward.mechanism.physics import Physics
from robodyn.forward.mechanism.rows import Rows, size_of
from robodyn.forward.regression import Regression

FEWEST_BLOCKS = 5
BLOCK = 12  # unbroken runs of rows, because neighbouring transitions are alike
SHARE = 0.15
SHARE_OF_MANY = 0.08
MANY = 1000
WINDOW = 4  # steps
GOOD_PART = 0.75  # the quantile of the errors: rarer ones, such as impacts, may be of any size
MOST_ROWS = 100_000
DECISIVE = 0.1  # of each entry's change: a mechanism that misses less needs no rival
CLEARLY = 2.0  # standard errors
MISFIT = 0.3  # of a joint's acceleration. A mechanism that misses more is not the robot's.
FLOATING_MISFIT = 0.1  # likewise, beside a velocity that belongs to no joint
COUPLED = 0.6  # the share of such a velocity's jerks that the joints' jerks explain
SUDDEN = 0.05  # its jerks' variance over that of its accelerations, in steps. A moving goal has less.


class Objection(NamedTuple):
    """Why the best mechanism is not the robot's. Unless that is `fatal`, it may still help to predict."""

    reason: str
    fatal: bool = True


def held_out_rows(rows: int) -> Tensor:
    """(rows,), true in the middle of each of some equal parts."""
    count = max(2, round(rows * (SHARE if rows < MANY else SHARE_OF_MANY)))
    place = (torch.arange(rows, dtype=torch.float64) + 0.5) * max(FEWEST_BLOCKS, count // BLOCK) / rows % 1
    return (place - 0.5).abs().argsort(stable=True).argsort() < count


def objection_to(model: MechanismModel, transitions: Transitions, rows: Rows) -> Objection | None:
    missed = _misfit(model.physics, rows)
    reason = (
        "no mechanism explains the transitions. "
        f"The best one on a fixed base misses {min(missed, 1):.0%} of a joint's acceleration"
    )
    if missed > FLOATING_MISFIT and (loose := _loose_velocities(model, transitions, rows)):
        reason += f", and state{loose} behaves as the velocity of a floating base"
        return Objection(reason, fatal=missed > MISFIT)
    if missed > MISFIT:
        causes = "contacts, a closed loop, state that no entry shows, or too few rows for so many joints"
        return Objection(f"{reason}, as it would with {causes}", fatal=False)
    return None


def _misfit(physics: Physics, rows: Rows) -> float:
    """The largest share of a joint's acceleration that the physics misses in a good part of the rows.

    A sensor's noise does not count. In a measured velocity it is no larger over several steps than over one,
    and in an observer's corrections it adds up as white noise does.
    """
    missed = (rows.dqd - physics.advance_rows(rows).dqd)[rows.scored][:MOST_ROWS].nan_to_num(0, 0, 0)
    single = missed.abs().quantile(GOOD_PART, 0)
    summed = missed.unfold(0, WINDOW, 1).sum(-1).abs().quantile(GOOD_PART, 0)
    noise = single.square() * torch.where(physics.observer.is_unseen, WINDOW, 1)
    shares = (summed.square() - noise).relu().sqrt() / WINDOW / size_of(rows.dqd[rows.scored])
    return float(shares.max())


def _loose_velocities(model: MechanismModel, transitions: Transitions, rows: Rows) -> list[int]:
    """The entries without a meaning that are jolted whenever the joints are."""
    others = model.observation.others
    if not others or rows.follows.sum() < 2 * rows.dqd.shape[1]:
        return []
    change = (transitions.next_states - transitions.states)[:, others]
    own, joints = (each.diff(dim=0)[rows.follows[1:]].double().cpu() for each in (change, rows.dqd))
    left = own - joints @ (torch.linalg.pinv(joints) @ own)
    unexplained = left.square().sum(0) / (len(own) - joints.shape[1]) / own.square().mean(0)
    loose = (unexplained < 1 - COUPLED) & (own.var(0) > SUDDEN * change.var(0).cpu())
    return [entry for entry, is_loose in zip(others, loose.tolist(), strict=True) if is_loose]


@torch.no_grad()
def black_box_wins(
    model: MechanismModel, transitions: Transitions, rows: Rows, held_out: Tensor, generator: torch.Generator
) -> bool:
    """The model must not have seen the rows that are `held_out`.

    Velocities and unexplained entries count. Positions that have a velocity do not: a mechanism would win
    those by integrating alone.
    """
    states, actions, next_states, _ = transitions
    seen = model.observation
    alone = [seen.positions[joint] for joint in model.physics.observer.unseen]
    judged = [*seen.measured, *sum(alone, ()), *seen.others]
    tested = held_out & rows.scored
    if tested.sum() < 2:
        return False
    change = seen.difference(next_states, states)[:, judged]
    following = model(model.whole_states(states, rows)[None, tested], actions[None, tested])[0]
    missed = seen.difference(following[:, : states.shape[1]], next_states[tested])
    own = missed[:, judged].abs().nan_to_num(torch.inf)
    if (own.quantile(0.75, 0) <= DECISIVE * change.abs().mean(0)).all():
        return False
    x = torch.cat([states, actions], 1)
    rival = Regression(x.shape[1], states.shape[1]).to(x)
    rival.fit(x[~held_out], (next_states - states)[~held_out], generator)
    other = (rival(x[tested]) - (next_states - states)[tested])[:, judged].abs()
    # A Cauchy likelihood, so that neither an impact nor an entry that both get exactly decides it.
    scale = torch.cat([own, other]).median(0).values + 0.01 * change.abs().mean(0) + 1e-12
    lead = ((own / scale).square().clamp_max(1e12).log1p() - (other / scale).square().log1p()).sum(1)
    return bool(lead.mean() > CLEARLY * lead.std() / len(lead) ** 0.5)
