"""The step of a forward model, which is all that rollouts and derivatives need.

A subclass states its step once, in `_step`, as plain torch. Rollouts, feedback and derivatives follow from
that, and are compiled where no gradient is asked for. For that, `_step` must be traceable:

- It does not branch on a tensor's values, or index by them. Use `torch.where`, `maximum` and `clamp`. Python
  loops, such as an integrator's substeps, are unrolled.
- It calls what compiled/tracing.py and compiled/rules.py know: arithmetic, comparisons, the usual functions,
  `@`, sums, Cholesky factors and triangular solves, and whatever only moves entries. Anything else is refused
  with a warning that names it, and torch runs the step.
- Numbers that change with learning are floating-point buffers or parameters, of any submodule. They are read
  at every call, so they never cause a new compilation. All other attributes are structure: see
  compiled/modules.py.
- Whatever depends on those weights alone is computed once a call. A large product of weights with a varying
  vector, such as a network's layer, becomes a fast loop by itself.
- Whatever is drawn once per particle comes from `_posterior_sample`, which may use any torch function.

A model may have hidden state, such as actions that are still on their way. Its `_step` and `_predict` take
and give whole states: the visible entries, and then the hidden ones.
"""

import torch
from torch import Tensor, nn


class StepModel(nn.Module):
    """The base of `ForwardDynamics`.

    Attributes:
        hidden_size: how many entries follow the visible ones in a whole state.
        draw_size: how many standard normal numbers make one posterior sample.
    """

    anchor: Tensor  # empty, with the model's type and device
    substeps = 1  # how often a step runs `_step`, with the action and the noise held

    def __init__(self, state_size: int, action_size: int, draw_size: int, hidden_size: int = 0) -> None:
        super().__init__()
        self.state_size = state_size
        self.action_size = action_size
        self.draw_size = draw_size
        self.hidden_size = hidden_size
        self.register_buffer("anchor", torch.zeros(0), persistent=False)

    @property
    def whole_size(self) -> int:
        return self.state_size + self.hidden_size

    @property
    def wrapping(self) -> list[int]:
        """The entries that hold an angle which jumps by a turn."""
        return []

    def _step(
        self, state: Tensor, action: Tensor, sample: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        """The next whole state, for a whole state and an action (particles, rows, size).

        Args:
            sample: (particles, size), from `_posterior_sample`. Without it, the step is the mean one.
            noise: standard normal, of `state_size` entries, for the aleatoric spread. It only comes with a
                sample.
        """
        raise NotImplementedError

    def _starting_hidden(self, state: Tensor, action: Tensor) -> Tensor:
        """(..., hidden_size), for a visible state and an action with the same leading axes. It is traced."""
        return state.new_zeros(*state.shape[:-1], self.hidden_size)

    def _whole(self, state: Tensor, action: Tensor) -> Tensor:
        if state.shape[-1] == self.whole_size:
            return state
        batch = torch.broadcast_shapes(state.shape[:-1], action.shape[:-1])
        state = state.expand(*batch, -1)
        return torch.cat([state, self._starting_hidden(state, action.expand(*batch, -1))], -1)
