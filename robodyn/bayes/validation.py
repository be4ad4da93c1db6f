"""Held-out rows against overconfidence: they choose the best features, or the noise variance.

The marginal likelihood integrates over the last layer only. The network below it is a point estimate, which
can learn the noise by heart and leave the model far too sure of itself.
"""

from copy import deepcopy

import torch
from torch import Tensor

from robodyn.bayes.last_layer import BayesianLastLayer
from robodyn.bayes.posterior import Posterior
from robodyn.bayes.prediction import Prediction
from robodyn.bayes.training import Training, train

USES = ("step", "noise")
BLOCKS = 10  # held out as unbroken runs of rows, because the data may be a time series
CHECK_EVERY = 10  # steps
CHECKED_ROWS = 4096

Data = tuple[Tensor, Tensor]  # x (rows, inputs) and y (rows, outputs)


def held_out_blocks(rows: int, share: float, phase: int = 0) -> Tensor:
    """A mask of that share of the rows, or of none if too few would be on a side. `phase` shifts it."""
    enough = rows * min(share, 1 - share) >= BLOCKS
    return ((torch.arange(rows) * BLOCKS + phase) % rows < share * rows) & enough


def train_with_validation(
    layer: BayesianLastLayer,
    x: Tensor,
    y: Tensor,
    training: Training,
    generator: torch.Generator,
    share: float,
    use: str,
) -> Posterior:
    """Train on all but a share of x (rows, inputs) and y (rows, outputs), and condition on all of them."""
    held_out = held_out_blocks(len(x), share).to(x.device)
    seen, unseen = (x[~held_out], y[~held_out]), (x[held_out], y[held_out])
    least_noise = torch.zeros_like(layer.noise)
    if not held_out.any():
        train(layer, x, y, training, generator)
    elif use == "step":
        _keep_best_step(layer, seen, unseen, training, generator)
    else:
        train(layer, *seen, training, generator)
        layer.condition(layer.statistics(*seen))
        unseen_x, unseen_y = _thinned(unseen)
        mean, leverage = layer(unseen_x)
        least_noise = ((unseen_y - mean).square() / (1 + leverage)).mean(0)
    belief = layer.condition(layer.statistics(x, y))
    belief = belief._replace(noise=belief.noise.maximum(least_noise))
    layer.noise.copy_(belief.noise)
    return belief


def _keep_best_step(
    layer: BayesianLastLayer, seen: Data, unseen: Data, training: Training, generator: torch.Generator
) -> None:
    (seen_x, seen_y), (unseen_x, unseen_y) = _thinned(seen), _thinned(unseen)
    step = 0
    best_score = -torch.inf
    best_state = deepcopy(layer.state_dict())

    @torch.no_grad()
    def check() -> None:
        nonlocal step, best_score, best_state
        step += 1
        if step % CHECK_EVERY and step < training.steps:
            return
        dof = layer.condition(layer.statistics(seen_x, seen_y)).dof
        mean, leverage = layer(unseen_x)
        noise = layer.noise.sqrt()
        score = Prediction(mean, noise * leverage.sqrt(), noise, (dof,)).log_prob(unseen_y).mean().item()
        if score > best_score:
            best_score = score
            best_state = deepcopy(layer.state_dict())

    train(layer, *seen, training, generator, check)
    layer.load_state_dict(best_state)


def _thinned(data: Data) -> Data:
    stride = 1 + len(data[0]) // CHECKED_ROWS
    return data[0][::stride], data[1][::stride]
