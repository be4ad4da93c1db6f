"""Whether a mechanism is kept: the black box must not predict held-out rows clearly better."""

import torch
from torch import Tensor

from robodyn.forward.mechanism.model import MechanismModel
from robodyn.forward.regression import Regression

FEWEST_BLOCKS, BLOCK = 5, 12  # unbroken runs of rows, because neighbouring transitions are alike
SHARE, SHARE_OF_MANY, MANY = 0.15, 0.08, 1000
DECISIVE = 0.1  # of each entry's change: a mechanism that misses less needs no rival
CLEARLY = 2.0  # standard errors


def held_out_rows(rows: int) -> Tensor:
    """(rows,), true in the middle of each of some equal parts."""
    count = max(2, round(rows * (SHARE if rows < MANY else SHARE_OF_MANY)))
    place = (torch.arange(rows, dtype=torch.float64) + 0.5) * max(FEWEST_BLOCKS, count // BLOCK) / rows % 1
    return (place - 0.5).abs().argsort(stable=True).argsort() < count


@torch.no_grad()
def black_box_wins(
    model: MechanismModel, transitions: list[Tensor], held_out: Tensor, generator: torch.Generator
) -> bool:
    """For states, actions, previous actions and next states. The model must not have seen those `held_out`.

    Velocities and unexplained entries count. Positions do not: a mechanism would win those by integrating
    alone.
    """
    states, actions, previous, next_states = transitions
    judged = model.observation.velocities + model.observation.others
    x, change = torch.cat([states, actions], 1), (next_states - states)[:, judged]
    following = model(*(values[None, held_out] for values in (states, actions, previous)))[0]
    own = (following - next_states[held_out])[:, judged].abs().nan_to_num(torch.inf)
    if (own.quantile(0.75, 0) <= DECISIVE * change.abs().mean(0)).all():
        return False
    rival = Regression(x.shape[1], states.shape[1]).to(x)
    rival.fit(x[~held_out], (next_states - states)[~held_out], generator)
    other = (rival(x[held_out])[:, judged] - change[held_out]).abs()
    # A Cauchy likelihood, so that neither an impact nor an entry that both get exactly decides it.
    scale = torch.cat([own, other]).median(0).values + 0.01 * change.abs().mean(0) + 1e-12
    lead = ((own / scale).square().clamp_max(1e12).log1p() - (other / scale).square().log1p()).sum(1)
    return bool(lead.mean() > CLEARLY * lead.std() / len(lead) ** 0.5)
