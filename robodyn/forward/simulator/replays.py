"""Replays of a log's recorded efforts, each by a simulator whose residual has not seen that stretch."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from robodyn.errors import InputError
from robodyn.evaluation.regions import OUTER_SHARE, outer_regions
from robodyn.forward.simulator.dynamics import LONGEST_SUBSTEP, Simulator
from robodyn.forward.stepping import run_steps
from robodyn.forward.transitions import logged_transitions
from robodyn.logs.clock import sample_period
from robodyn.logs.log import Log, episode_slices
from robodyn.models.inverse import InverseDynamics, screened
from robodyn.models.model import Model
from robodyn.models.rows import Rows

HORIZONS = (0.05, 0.1, 0.2, 0.5, 1.0)  # s, at which positions are compared
SHORTEST_STEP = 0.005  # s: shorter ones would only take longer
MOST_STRETCHES, LEAST_STRETCHES = 32, 8
STARTS = 64  # in each region
REFITTED_ROWS = 3000


class Region(NamedTuple):
    model: Model  # refitted without the region
    starts: Tensor  # (starts, state size)
    actions: Tensor  # (starts, steps, action size)
    positions: Tensor  # (starts, horizons, joints), as logged
    speeds: Tensor  # likewise: the root mean square until then


class HeldOutReplays:
    """A float32 copy of a simulator to tune, and the regions to replay with it.

    The log is cut into stretches. A region is the quarter of them that lies furthest out in one direction.

    Attributes:
        steps: after which positions are compared.
        whole: all of the log, with the model as it was fitted.
        seconds: its length.
    """

    def __init__(self, simulator: Simulator, model: InverseDynamics, log: Log) -> None:
        log = screened(model, log).sound_part()[0].log
        if log.t is None:
            raise InputError("replays need a log with a clock or a period: give it one, or leave out `log`")
        period = sample_period(log)
        self.simulator = deepcopy(simulator).float()
        self.simulator.set_step(max(period, float(np.clip(simulator.dt, SHORTEST_STEP, LONGEST_SUBSTEP))))
        stretches = _stretches(log, round(2 * HORIZONS[-1] / period))
        longest = int(np.median([len(rows) for rows in stretches]) * period / self.simulator.dt / 2)
        if len(stretches) < LEAST_STRETCHES or longest < 2:
            raise InputError("the log has too little unbroken motion to be replayed: leave out `log`")
        self.steps = np.unique(np.round(np.array(HORIZONS) / self.simulator.dt).clip(1, longest)).astype(int)
        stretches = [
            rows for rows in stretches if len(rows) * period > (self.steps[-1] + 2) * self.simulator.dt
        ]

        core = deepcopy(model.core).to("cpu", torch.float32)
        rows, scales = Rows.of(log, core.anchor), core.scales
        self.whole = Region(core, *self._windows(log, 4 * STARTS))
        self.seconds = len(log) * period
        self.regions = []
        standardised = scales.pose(rows.q), rows.qd / scales.speed, rows.qdd / scales.acceleration
        for region in outer_regions(*standardised).values():
            outer = (region.held_out & ~region.familiar).numpy()
            order = np.argsort([-outer[each].mean() for each in stretches], kind="stable")
            held_out = np.zeros(len(log), bool)
            for stretch in order[: round(OUTER_SHARE * len(stretches))]:
                held_out[stretches[stretch]] = True
            kept = rows.take(torch.from_numpy(~held_out))
            refit = core.refitted(kept.at_most(REFITTED_ROWS), kept.size / rows.size)
            self.regions.append(Region(refit, *self._windows(log.select(held_out), STARTS)))

    def errors(self, particles: Tensor, regions: list[Region]) -> Tensor:
        """Of the positions without noise, (particles, starts, horizons, joints), for packed particles."""
        errors = []
        for region in regions:
            self.simulator.residual.model = region.model
            (states,) = run_steps(
                self.simulator, region.starts[None, :, None], region.actions[None], particles
            )
            errors.append(self._errors(states, region))
        return torch.cat(errors, 1)

    def sampled_errors(self, particles: int, noise: bool) -> Tensor:
        """The same for the simulator's own rollouts. Every call has the same random numbers."""
        errors = []
        for seed, region in enumerate(self.regions):
            self.simulator.residual.model = region.model
            states = self.simulator.rollout(region.starts, region.actions, particles, noise=noise, seed=seed)
            errors.append(self._errors(states, region))
        return torch.cat(errors, 1)

    def typical_speeds(self) -> Tensor:
        return torch.cat([region.speeds for region in self.regions])

    def hand_back(self, simulator: Simulator) -> None:
        """Give the original all that was tuned."""
        tuned = self.simulator.own_arrays()
        for name, values in simulator.own_arrays().items():
            values.copy_(tuned[name])

    def _errors(self, states: Tensor, region: Region) -> Tensor:
        return states[:, :, self.steps - 1, : self.simulator.robot.joints] - region.positions

    def _windows(self, log: Log, count: int) -> list[Tensor]:
        """Evenly spaced starts, with the actions and the positions that follow."""
        states, actions, following = logged_transitions(log, self.simulator.dt)
        run, length = np.r_[0, (following[:-1] != states[1:]).any(1).cumsum()], self.steps[-1]
        possible = np.flatnonzero(run[: len(run) - length + 1] == run[length - 1 :])
        starts = possible[np.unique(np.linspace(0, len(possible) - 1, count).astype(int))]
        rows = starts[:, None] + np.arange(length)
        q, qd = np.split(following[rows], 2, -1)
        speeds = np.sqrt(np.square(qd).cumsum(1)[:, self.steps - 1] / self.steps[:, None])
        arrays = states[starts], actions[rows], q[:, self.steps - 1], speeds
        return [torch.tensor(array, dtype=torch.float32) for array in arrays]


def _stretches(log: Log, wanted_rows: int) -> list[np.ndarray]:
    """The rows of unbroken pieces, as long as wanted if the log has enough of them."""
    length = np.clip(wanted_rows, len(log) // MOST_STRETCHES, max(len(log) // (2 * LEAST_STRETCHES), 1))
    episodes = [np.arange(run.start, run.stop) for run in episode_slices(log.episode)]
    return [piece for rows in episodes for piece in np.array_split(rows, max(len(rows) // length, 1))]
