"""Forward dynamics learned from transitions."""

from copy import deepcopy
from typing import Any, cast

import msgspec
import numpy as np
import torch
from torch import Tensor

from robodyn.bayes.arrays import as_tensor, module_arrays, seeded
from robodyn.bayes.prediction import Array, Prediction
from robodyn.errors import InputError
from robodyn.forward.dynamics import ForwardDynamics, as_given, shock_filter
from robodyn.forward.learned_file import DYNAMICS_FILE, DynamicsSpec, Failure
from robodyn.forward.mechanism.fitting import fit_mechanism, refit_residual
from robodyn.forward.mechanism.model import MechanismModel
from robodyn.forward.mechanism.observation import Transitions
from robodyn.forward.mechanism.refinement import refine
from robodyn.forward.mechanism.structure import MOST_DELAY, stated_structure
from robodyn.forward.mechanism.summary import describe
from robodyn.forward.regression import DEFAULT_SPEC, Regression, RegressionSpec
from robodyn.forward.stepping import LARGEST
from robodyn.rigid.description import Description
from robodyn.storage.atomic import PathArg
from robodyn.storage.versioned import Arrays

LEAST_ROWS = 10
HISTORY = MOST_DELAY  # rows that tell the hidden state of the next
MOST_INPUTS = 512


class LearnedDynamics(ForwardDynamics):
    """A mechanism with a learned residual, or else a black box: an LDGBLL of the change in state.

    Made by `robodyn.fit_forward` or `robodyn.load_forward`.
    """

    untraced = ("stated", "description", "failure")

    def __init__(
        self,
        state_size: int,
        action_size: int,
        spec: RegressionSpec = DEFAULT_SPEC,
        *,
        mechanism: bool | dict[str, Any] = True,
        description: Description | None = None,
    ) -> None:
        if state_size + action_size > MOST_INPUTS:
            raise InputError(
                f"state and action may have {MOST_INPUTS} entries together, not {state_size + action_size}"
            )
        change = Regression(state_size + action_size, state_size, spec)
        super().__init__(state_size, action_size, change.draw_size)
        self.change = change
        self.mechanism = cast(MechanismModel | None, None)
        self.stated = stated_structure(mechanism, state_size, action_size)
        self.description = description
        self.failure: Failure | None = None
        if description is not None and self.stated is None:
            raise InputError("a black box has no use for a description: leave out urdf or mechanism=False")

    @classmethod
    def restored(cls, spec: DynamicsSpec, arrays: Arrays) -> "LearnedDynamics":
        """The model that a dynamics file or a checkpoint holds."""
        stated = spec.stated is not None and msgspec.to_builtins(spec.stated)
        dynamics = cls(
            spec.state_size, spec.action_size, spec.change, mechanism=stated, description=spec.description
        )
        dynamics.failure = spec.failure
        dynamics.change.restore(arrays, "change.")
        if spec.mechanism is not None:
            sizes = spec.state_size, spec.action_size
            dynamics._use(MechanismModel.restored(spec.mechanism, *sizes, arrays, "mechanism."))
        return dynamics

    @property
    def spec(self) -> DynamicsSpec:
        mechanism = None if self.mechanism is None else self.mechanism.spec
        return DynamicsSpec(
            self.state_size,
            self.action_size,
            self.change.spec,
            self.stated,
            mechanism,
            self.description,
            self.failure,
        )

    @property
    def structure(self) -> dict[str, Any] | None:
        """The mechanism as plain data, which `fit_forward` takes as `mechanism`. None if none was found."""
        if self.mechanism is None or self._approximate:
            return None
        return msgspec.to_builtins(self.mechanism.structure)

    @property
    def circles(self) -> list[tuple[int, int]]:
        pairs = [] if self.mechanism is None else self.mechanism.observation.positions
        return [(pair[0], pair[1]) for pair in pairs if len(pair) == 2]

    @property
    def wrapping(self) -> list[int]:
        return [] if self.mechanism is None else self.mechanism.observation.wrapping

    @property
    def rows(self) -> int:
        """How many transitions the model has learned from."""
        regression = self.change if self.mechanism is None else self.mechanism.residual
        return round(float(regression.moments[regression.size - 1, regression.size - 1]))

    def summary(self) -> str:
        """What the fit has found."""
        reason = self.failure and self.failure.reason
        if self.mechanism is None:
            usual = "was asked for" if self.stated is None else "explains the transitions better"
            return f"A black box of the change in state: {reason or f'no mechanism {usual}'}"
        if self._approximate:
            return f"An approximation, whose links and joints mean nothing: {reason}"
        return describe(self.mechanism) + f"\nBut {reason}" * bool(reason)

    def whole_states(self, states: Array, actions: Array, next_states: Array) -> Array:
        """(rows, whole_size): each of the states with the hidden part that the rows before it imply."""
        transitions = self._checked(states, actions, next_states).to(self.anchor)
        whole = transitions.states
        if self.mechanism is not None and self.hidden_size and len(whole):
            whole = self.mechanism.whole_states(whole, self.mechanism.rows(transitions))
        return as_given(whole, states, actions, next_states)

    def update(
        self,
        states: Array,
        actions: Array,
        next_states: Array,
        *,
        previous_actions: Array | None = None,
        known: int = 0,
    ) -> None:
        """Add transitions (rows, size) to the posterior, at a cost that does not grow.

        The first `known` rows are not added again: they only tell the hidden state of the others.
        """
        transitions = self._checked(states, actions, next_states, previous_actions)
        if not isinstance(known, int | np.integer) or known < 0:
            raise InputError(f"known must be a number of rows, not {known!r}")
        if self.mechanism is None:
            self.change.update(*(each[known:] for each in self._examples(transitions)))
        elif len(transitions.states) > known:
            transitions = transitions.to(self.anchor)
            rows = self.mechanism.rows(transitions)
            rows.scored[:known] = False
            self.mechanism.update(transitions, rows)

    def refit(
        self,
        states: Array,
        actions: Array,
        next_states: Array,
        seed: int = 0,
        *,
        previous_actions: Array | None = None,
        search: bool = True,
    ) -> None:
        """Fit again, starting from the present model. These transitions replace all earlier ones.

        Without `search`, only the networks are trained, which is quicker and needs no new compilation.
        """
        transitions = self._checked(states, actions, next_states, previous_actions)
        if (rows := len(transitions.states)) < LEAST_ROWS:
            raise InputError(f"a fit needs at least {LEAST_ROWS} transitions, not {rows}")
        if self.stated is not None and search:
            found, reason = fit_mechanism(
                transitions, self.stated, self.description, self.mechanism, seeded(seed), self.anchor
            )
            self.failure = None if reason is None else Failure(reason, rows)
            self._use(found)
        elif self.mechanism is not None:
            refit_residual(self.mechanism, transitions.to(self.anchor), seeded(seed))
        if self.mechanism is None:
            self.change.fit(*self._examples(transitions), seeded(seed))
        elif search:
            refine(self, self.mechanism, transitions.to(self.anchor))

    def guess(self, seed: int) -> "LearnedDynamics":
        """A copy whose physics is one posterior sample, to explore with. A black box stays as it is."""
        if self.mechanism is None:
            return self
        guess, physics = deepcopy(self), self.mechanism.physics
        assert guess.mechanism is not None
        draw = torch.randn(len(physics.spread), generator=seeded(seed)).to(physics.spread)
        guess.mechanism.physics.correction += physics.spread @ draw
        return guess

    def save(self, path: PathArg, *, overwrite: bool = False) -> None:
        """Write a dynamics file. Only `overwrite` replaces a file that is no earlier one."""
        DYNAMICS_FILE.write(path, self.spec, module_arrays(self), overwrite)

    def _forecast_starts(
        self, states: np.ndarray, actions: np.ndarray, next_states: np.ndarray
    ) -> np.ndarray:
        return np.c_[states, self.whole_states(states, actions, next_states)[:, self.state_size :]]

    def _starting_hidden(self, state: Tensor, action: Tensor) -> Tensor:
        return state[..., :0] if self.mechanism is None else self.mechanism.layout.start(state, action)

    def _observe(self, expected: Tensor, measured: Tensor) -> Tensor:
        if self.mechanism is None or not self.mechanism.physics.observer.unseen:
            return super()._observe(expected, measured)
        return self.mechanism.observe(expected, measured)

    def _step(
        self, state: Tensor, action: Tensor, sample: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        if self.mechanism is not None:
            return self.mechanism(state, action, sample, noise)
        state = state + self.change(torch.cat([state, action], -1), sample)
        return state if noise is None else state + self.change.noise() * noise

    def _posterior_sample(self, draws: Tensor) -> Tensor:
        if self.mechanism is None:
            return self.change.sampled_weights(draws)
        return self.mechanism.posterior_sample(draws)

    def _shocks(self, shape: tuple[int, int, int], generator: torch.Generator | None) -> Tensor:
        if self.mechanism is None:
            return super()._shocks(shape, generator)
        return self.mechanism.shocks(self._normal(generator, shape[0] + 1, *shape[1:], self.state_size))

    def _shock_filter(self) -> Tensor:
        if self.mechanism is None:
            return super()._shock_filter()
        correlation = self.mechanism.correlation
        correlation = torch.nn.functional.pad(correlation, (0, self.state_size - len(correlation)))
        return shock_filter(correlation, lasting=False)

    def _predict(self, state: Tensor, action: Tensor) -> Prediction:
        if self.mechanism is not None:
            return self.mechanism.predict(state, action)
        change = self.change.predict(torch.cat([state, action], -1))
        return Prediction(state + change.mean, change.epistemic_std, change.aleatoric_std, change.dof)

    @property
    def _approximate(self) -> bool:
        """Whether the mechanism is kept only because it helps to predict."""
        insisted = self.description or (self.stated and self.stated.joints)
        return self.failure is not None and not insisted

    def _use(self, mechanism: MechanismModel | None) -> None:
        self.mechanism = mechanism
        self.draw_size = (mechanism or self.change).draw_size
        self.hidden_size = 0 if mechanism is None else mechanism.layout.size

    def _checked(
        self, states: Array, actions: Array, next_states: Array, previous_actions: Array | None = None
    ) -> Transitions:
        """In float64 on the host."""
        transitions = Transitions(*self._transitions(states, actions, next_states))
        if previous_actions is None:
            return transitions
        previous = as_tensor("previous_actions", previous_actions, transitions.actions, LARGEST).detach()
        if previous.shape != (shape := transitions.actions.shape) or not previous.isfinite().all():
            raise InputError(f"previous_actions must be finite and {tuple(shape)}, like the actions")
        return transitions._replace(previous_actions=previous)

    def _examples(self, transitions: Transitions) -> tuple[Tensor, Tensor]:
        """The black box's inputs and targets."""
        states, actions, next_states, _ = transitions
        return torch.cat([states, actions], 1).to(self.anchor), (next_states - states).to(self.anchor)


def read_learned(path: PathArg) -> LearnedDynamics:
    with DYNAMICS_FILE.read(path) as (spec, arrays):
        return LearnedDynamics.restored(spec, arrays)
