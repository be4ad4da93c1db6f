"""Reading the joints from a state's entries, and writing the next state's."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from robodyn.forward.mechanism.entries import consecutive
from robodyn.forward.mechanism.functions import Waves
from robodyn.forward.mechanism.hidden import Layout
from robodyn.forward.mechanism.rows import Rows, places
from robodyn.forward.mechanism.structure import Structure, own_positions
from robodyn.rigid.angles import short_way

UNBOUNDED = 1e9


class Transitions(NamedTuple):
    """(rows, size), in the order of time."""

    states: Tensor
    actions: Tensor
    next_states: Tensor
    previous_actions: Tensor | None = None  # if the rows before do not tell them

    def to(self, like: Tensor) -> "Transitions":
        return Transitions._make(None if each is None else each.to(like) for each in self)


class Observation(nn.Module):
    """States are (..., state size), and positions and velocities (..., joints). A hidden velocity reads as 0.

    A *change* is (..., 2 × joints + functions + others): that of the positions, that of the velocities, what
    the waves miss of the functions' entries, and that of the entries that have no meaning.
    """

    to_own: Tensor  # (joints, joints), from the positions in the entries to the joints' own, and back:
    from_own: Tensor
    periodic: Tensor
    centre: Tensor
    velocity_scale: Tensor
    velocity_clip: Tensor
    constant_tables = ("to_own", "from_own")

    def __init__(self, structure: Structure, state_size: int, waves: Waves) -> None:
        super().__init__()
        joints = structure.joints or ()
        self.positions = [joint.position_entries for joint in joints]
        self.velocities = [joint.velocity for joint in joints]
        self.measured = [entry for entry in self.velocities if entry is not None]
        self.functions = list(structure.functions or ())
        self.repeats = dict(structure.previous_actions or ())
        self.state_size = state_size
        self.others = sorted(set(range(state_size)) - set(structure.explained_entries()))
        self.wrapping = [joint.position_entries[0] for joint in joints if joint.wraps]
        self.waves = waves
        self.change_size = 2 * len(joints) + len(self.functions) + len(self.others)
        buffers = {
            "to_own": own_positions(joints),
            "from_own": np.linalg.inv(own_positions(joints)),
            "centre": [joint.centre for joint in joints],
            "velocity_scale": [joint.velocity_scale for joint in joints],
            "velocity_clip": [joint.velocity_clip or UNBOUNDED for joint in joints],
        }
        for name, values in buffers.items():
            self.register_buffer(
                name, torch.tensor(values, dtype=torch.float32), persistent=name not in self.constant_tables
            )
        self.register_buffer("periodic", torch.tensor([joint.periodic for joint in joints]), persistent=False)

    def layout(self, actions: int, pending: int) -> Layout:
        unseen = tuple(entry is None for entry in self.velocities)
        return Layout(self.state_size, actions, unseen, pending, tuple(self.repeats.items()))

    def rows(self, transitions: Transitions, layout: Layout) -> Rows:
        """With the layout's pending actions. Before a run starts, its oldest known action is repeated."""
        states, action, next_states, previous = transitions
        on_host = consecutive(states.numpy(force=True), next_states.numpy(force=True))
        follows = torch.from_numpy(on_host).to(states.device)
        actions = [action]
        for age in range(layout.pending):
            older = actions[-1].roll(1, 0).where(follows[:, None], actions[-1])
            actions.append(
                older if age else layout.previous_action(states, older if previous is None else previous)
            )
        q, qd = self.read(states)
        dq, dqd, _ = self.change(states, next_states).tensor_split([q.shape[1], 2 * q.shape[1]], 1)
        return Rows(
            q=q,
            qd=qd,
            dq=dq,
            dqd=dqd,
            sensor_error=torch.zeros_like(q),
            actions=torch.stack(actions, 1),
            follows=follows,
            known_actions=places(follows) + (previous is not None or layout.shows_previous_action),
            scored=torch.ones_like(follows),
        )

    def read(self, state: Tensor) -> tuple[Tensor, Tensor]:
        q = self._positions(state) @ self.to_own
        return self._wrapped(q, self.centre), _entries(state, self.velocities) * self.velocity_scale

    def write(self, state: Tensor, action: Tensor, change: Tensor) -> Tensor:
        """The next state. A cosine and a sine are those of an angle, so they stay on the circle."""
        joints = len(self.positions)
        entries = list(state.unbind(-1))
        dq, dqd, rest = change.split([joints, joints, self.change_size - 2 * joints], -1)
        positions = self._positions(state) + dq @ self.from_own
        wrapped = self._wrapped(positions, self.centre)
        velocities = _entries(state, self.velocities) + dqd / self.velocity_scale
        velocities = velocities.clamp(-self.velocity_clip, self.velocity_clip)
        for joint, (first, *sine) in enumerate(self.positions):
            entries[first] = (wrapped if first in self.wrapping else positions)[..., joint]
            if sine:
                entries[first], entries[sine[0]] = entries[first].cos(), entries[first].sin()
            if (entry := self.velocities[joint]) is not None:
                entries[entry] = velocities[..., joint]
        rest = rest + self._followed(state, dq)
        for entry, values in zip(self.functions + self.others, rest.unbind(-1), strict=True):
            entries[entry] = entries[entry] + values
        for entry, source in self.repeats.items():
            entries[entry] = action[..., source]
        return torch.stack(entries, -1)

    def change(self, state: Tensor, next_state: Tensor) -> Tensor:
        """What `write` needs to get from one to the other."""
        q, qd = self.read(state)
        next_q, next_qd = self.read(next_state)
        dq = self._wrapped(next_q - q, 0.0)
        changed = [(next_state - state)[..., entry, None] for entry in self.functions + self.others]
        rest = torch.cat([dq[..., :0], *changed], -1) - self._followed(state, dq)
        return torch.cat([dq, next_qd - qd, rest], -1)

    def difference(self, state: Tensor, other: Tensor) -> Tensor:
        """Of the entries, the short way round for an angle that wraps."""
        return short_way(state - other, self.wrapping)

    def clipped(self, state: Tensor) -> Tensor:
        """Whether any velocity is at its clip, (...)."""
        return (_entries(state, self.velocities).abs() >= (1 - 1e-6) * self.velocity_clip).any(-1)

    def clipped_in(self, transitions: Transitions) -> Tensor:
        return self.clipped(transitions.states) | self.clipped(transitions.next_states)

    def _positions(self, state: Tensor) -> Tensor:
        each = [
            torch.atan2(state[..., sine[0]], state[..., first]) if sine else state[..., first]
            for first, *sine in self.positions
        ]
        return torch.stack(each, -1)

    def _wrapped(self, q: Tensor, centre: Tensor | float) -> Tensor:
        return torch.where(self.periodic, q - 2 * math.pi * ((q - centre) / (2 * math.pi) + 0.5).floor(), q)

    def _followed(self, state: Tensor, dq: Tensor) -> Tensor:
        """What the positions' change does to the functions' entries, and nothing for the others."""
        q = self.read(state)[0]
        moved = self.waves(q + dq) - self.waves(q) if self.functions else dq[..., :0]
        return nn.functional.pad(moved, (0, len(self.others)))


def _entries(state: Tensor, entries: list[int | None]) -> Tensor:
    """Without an index tensor, which would have to be copied to the device."""
    zero = torch.zeros_like(state[..., 0])
    return torch.stack([zero if entry is None else state[..., entry] for entry in entries], -1)
