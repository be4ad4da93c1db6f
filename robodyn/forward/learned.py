"""Forward dynamics learned from transitions."""

from dataclasses import dataclass

import torch
from torch import Tensor

from robodyn.bayes.arrays import module_arrays, seeded, usable_device
from robodyn.bayes.prediction import Array, Prediction
from robodyn.errors import InputError
from robodyn.forward.dynamics import ForwardDynamics
from robodyn.forward.regression import DEFAULT_SPEC, Regression, RegressionSpec
from robodyn.forward.transitions import checked_transitions as checked_transitions
from robodyn.storage.atomic import PathArg
from robodyn.storage.versioned import Arrays, FileFormat

LEAST_ROWS, MOST_INPUTS = 10, 512


@dataclass(frozen=True)
class DynamicsSpec:
    """The header of a dynamics file. See docs/control.md for the format."""

    state_size: int
    action_size: int
    change: RegressionSpec


def dynamics_to_version_2(header: dict, arrays: Arrays) -> tuple[dict, Arrays]:
    """Version 1 left these constants to the source code, and stored scalars as arrays of one."""
    scalars = {name: values.reshape(()) for name, values in arrays.items() if name.endswith(".log_precision")}
    change = {"hidden": [64, 64], "activation": "silu", "noise_floor": 0.01}
    return header | {"change": change}, arrays | scalars


DYNAMICS_FILE = FileFormat("dynamics", DynamicsSpec, [dynamics_to_version_2], sha256_since=2)


class LearnedDynamics(ForwardDynamics):
    """An LDGBLL of the change in state. Made by `robodyn.fit_forward` or `robodyn.load_forward`."""

    def __init__(self, state_size: int, action_size: int, spec: RegressionSpec = DEFAULT_SPEC) -> None:
        if state_size + action_size > MOST_INPUTS:
            raise InputError(
                f"state and action may have {MOST_INPUTS} entries together, not {state_size + action_size}"
            )
        change = Regression(state_size + action_size, state_size, spec)
        super().__init__(state_size, action_size, change.draw_size)
        self.change, self.spec = change, DynamicsSpec(state_size, action_size, spec)

    @classmethod
    def restored(cls, spec: DynamicsSpec, arrays: Arrays) -> "LearnedDynamics":
        """The model that a dynamics file or a checkpoint holds."""
        dynamics = cls(spec.state_size, spec.action_size, spec.change)
        dynamics.change.restore(arrays, "change.")
        return dynamics

    def update(self, states: Array, actions: Array, next_states: Array) -> None:
        """Add transitions (rows, size) to the last layer's posterior, at a cost that does not grow."""
        self.change.update(*self._examples(states, actions, next_states))

    def refit(self, states: Array, actions: Array, next_states: Array, seed: int = 0) -> None:
        """Train the features further on these transitions, which replace all earlier ones."""
        x, y = self._examples(states, actions, next_states)
        if len(x) < LEAST_ROWS:
            raise InputError(f"a fit needs at least {LEAST_ROWS} transitions, not {len(x)}")
        self.change.fit(x, y, seeded(seed))

    def save(self, path: PathArg) -> None:
        """Write a dynamics file. An existing file is replaced only by a complete one."""
        DYNAMICS_FILE.write(path, self.spec, module_arrays(self))

    def _step(
        self, state: Tensor, action: Tensor, sample: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        state = state + self.change(torch.cat([state, action], -1), sample)
        return state if noise is None else state + self.change.noise() * noise

    def _posterior_sample(self, draws: Tensor) -> Tensor:
        return self.change.sampled_weights(draws)

    def _predict(self, state: Tensor, action: Tensor) -> Prediction:
        change = self.change.predict(torch.cat([state, action], -1))
        return Prediction(state + change.mean, change.epistemic_std, change.aleatoric_std, change.dof)

    def _examples(self, *transitions: Array) -> tuple[Tensor, Tensor]:
        states, actions, next_states = self._transitions(*transitions)
        return torch.cat([states, actions], 1).to(self.anchor), (next_states - states).to(self.anchor)


def load_forward(path: PathArg, *, device: str | torch.device = "cpu") -> LearnedDynamics:
    """Read a dynamics file."""
    with DYNAMICS_FILE.read(path) as (spec, arrays):
        dynamics = LearnedDynamics.restored(spec, arrays)
    return dynamics.to(usable_device(device))
