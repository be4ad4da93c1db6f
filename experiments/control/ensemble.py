"""A probabilistic ensemble as in PETS (Chua et al., 2018), with the interface of the learned dynamics."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu, softplus

from robodyn.forward.dynamics import ForwardDynamics

MEMBERS, HIDDEN = 5, (100, 100, 100)  # PETS has four layers of 200, which take six times as long to plan with
STEPS, BATCH = 1000, 32  # of Adam in each refit, which goes on from the last one


class Ensemble(ForwardDynamics):
    """Each member predicts a Gaussian for the change in state. A particle keeps one member (TS∞)."""

    traceable = False  # its step needs all particles at once

    def __init__(self, state_size: int, action_size: int) -> None:
        super().__init__(state_size, action_size, draw_size=0)
        sizes = list(pairwise([state_size + action_size, *HIDDEN, 2 * state_size]))
        self.weights = nn.ParameterList(torch.randn(MEMBERS, a, b) / (2 * a**0.5) for a, b in sizes)
        self.biases = nn.ParameterList(torch.zeros(MEMBERS, 1, b) for _, b in sizes)
        self.bounds = nn.Parameter(torch.tensor([[-10.0], [0.5]]).repeat(1, state_size))  # of log variances
        for name, size in (("x", sizes[0][0]), ("y", state_size)):
            self.register_buffer(f"{name}_mean", torch.zeros(size))
            self.register_buffer(f"{name}_scale", torch.ones(size))

    def network(self, x: Tensor) -> tuple[Tensor, ...]:
        """The standardised mean and the raw log variance, for x (members, rows, inputs)."""
        hidden = (x - self.x_mean) / self.x_scale
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = torch.baddbmm(bias, silu(hidden) if layer else hidden, weight)
        return hidden.chunk(2, -1)

    def _step(
        self, state: Tensor, action: Tensor, sample: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        x = torch.cat([state, action], -1)
        if sample is None:
            change = self.network(x.flatten(0, 1).expand(MEMBERS, -1, -1))[0].mean(0).view_as(state)
        else:
            change = self.network(x)[0]
        return state + self.y_mean + self.y_scale * change

    @torch.enable_grad()
    def refit(self, states: np.ndarray, actions: np.ndarray, next_states: np.ndarray, seed: int) -> None:
        x, y = (torch.tensor(values).float() for values in (np.c_[states, actions], next_states - states))
        self.x_mean, self.x_scale = x.mean(0), torch.where(x.std(0) < 1e-6, 1.0, x.std(0))
        self.y_mean, self.y_scale = y.mean(0), y.std(0).clamp_min(1e-6)
        y, generator = (y - self.y_mean) / self.y_scale, torch.Generator().manual_seed(seed)
        bootstrap = torch.randint(len(x), (MEMBERS, len(x)), generator=generator)
        optimiser = torch.optim.AdamW(self.parameters(), 1e-3, weight_decay=1e-2, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min(1, 2 - 2 * step / STEPS))
        for _ in range(STEPS):
            rows = bootstrap[:, torch.randint(len(x), (BATCH,), generator=generator)]
            (mean, raw), (least, most) = self.network(x[rows]), self.bounds
            log_variance = least + softplus(most - softplus(most - raw) - least)
            loss = ((mean - y[rows]).square() / log_variance.exp() + log_variance).mean()
            optimiser.zero_grad()
            (loss + 0.01 * (most - least).mean()).backward()
            optimiser.step()
            schedule.step()
