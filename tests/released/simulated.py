"""The simulated robots behind the pinned files. They use nothing of robodyn, so they never change."""

import gymnasium
import numpy as np
from scipy import signal

PERIOD = 0.04  # s
TREE_URDF = """<robot name="tree">
  <link name="base"/> <link name="torso"/> <link name="left_arm"/> <link name="right_arm"/>
  <joint name="waist" type="revolute"><parent link="base"/><child link="torso"/><axis xyz="0 1 0"/>
    <limit lower="-3" upper="3" effort="50" velocity="20"/></joint>
  <joint name="left" type="revolute"><parent link="torso"/><child link="left_arm"/><axis xyz="0 1 0"/>
    <origin xyz="0.5 0 0"/><limit lower="-3" upper="3" effort="50" velocity="20"/></joint>
  <joint name="right" type="revolute"><parent link="torso"/><child link="right_arm"/><axis xyz="0 1 0"/>
    <origin xyz="0.5 0 0"/><limit lower="-3" upper="3" effort="50" velocity="20"/></joint>
</robot>
"""


def arm_effort(q, qd, qdd, tip=1.0):
    """Point masses of 2 kg and `tip` kg on links of 0.5 and 0.4 m, in a vertical plane."""
    (a, b), (va, vb), (aa, ab) = q.T, qd.T, qdd.T
    elbow = tip * (0.16 * (aa + ab) + 0.2 * (np.cos(b) * aa + np.sin(b) * va**2) + 3.924 * np.cos(a + b))
    shoulder = elbow + (2 + tip) * (0.25 * aa + 4.905 * np.cos(a))
    shoulder += 0.2 * tip * (np.cos(b) * (aa + ab) - np.sin(b) * (va + vb) ** 2)
    return np.c_[shoulder, elbow] + 0.3 * qd + 0.4 * np.tanh(qd / 0.03)


def tree_effort(q, qd, qdd, payload=0.0):
    """Two such forearms on one waist. The right one carries the payload."""
    left = -arm_effort(*(-x[:, [0, 1]] for x in (q, qd, qdd)))
    right = -arm_effort(*(-x[:, [0, 2]] for x in (q, qd, qdd)), tip=0.6 + payload)
    return np.c_[left[:, 0] + right[:, 0], left[:, 1], right[:, 1]]


def cartpole_effort(q, qd, qdd):
    """A cart of 0.7 kg, and 0.2 kg on a pole of 0.3 m that hangs at zero."""
    angle, (speed, spin), (ax, aa) = q[:, 1], qd.T, qdd.T
    cart = 0.9 * ax + 0.06 * (np.cos(angle) * aa - np.sin(angle) * spin**2) + 0.5 * np.tanh(speed / 0.02)
    pole = 0.018 * aa + 0.06 * (np.cos(angle) * ax + 9.81 * np.sin(angle))
    return np.c_[cart + 2 * speed, pole + 0.0005 * spin]


def record(effort, actuated, reach, rng, rows, hertz=0.4, centre=0.0, rest=0.0, spin=0.0):
    """t, q, qd, qdd and noiseless tau. Driven joints rest for `rest` seconds, then ease into waves.

    A passive joint starts with the speed `spin`, and moves so that its effort is zero.
    """
    free = ~np.array(actuated)
    omega = 2 * np.pi * hertz * rng.uniform(0.3, 1, (3, len(free)))
    phase = rng.uniform(0, 2 * np.pi, omega.shape)

    def state(t, passive):
        s = max(t - rest, 0)
        e = np.tanh(s) if rest else 1.0
        clock, rate, change = s - e - e**3 / 3, e**4, 4 * e**3 * (1 - e**2)
        sine, cosine = (reach / 2 * wave(omega * clock + phase) for wave in (np.sin, np.cos))
        speed = (omega * cosine).sum(0)
        x = np.array(
            [centre + sine.sum(0), speed * rate, speed * change - (omega**2 * sine).sum(0) * rate**2]
        )
        x[:2, free] = passive
        for _ in range(3 * free.any()):  # Newton's method
            here, there = effort(*np.stack([x, x + np.outer([0, 0, 1], free)], 1))[:, free]
            x[2, free] -= here / (there - here)
        return x

    passive, states, step = np.outer([0.3, spin], free[free]), [], PERIOD / 8
    for number in range(8 * rows):
        if number % 8 == 0:
            states.append(state(number * step, passive))
        if free.any():
            halfway = passive + step / 2 * state(number * step, passive)[1:, free]
            passive = passive + step * state((number + 0.5) * step, halfway)[1:, free]
    q, qd, qdd = np.stack(states, 1)
    return {"t": PERIOD * np.arange(rows), "q": q, "qd": qd, "qdd": qdd, "tau": effort(q, qd, qdd) * ~free}


def noise(shape, rng):
    """Standard normal, with a correlation of 0.6 from row to row."""
    return signal.lfilter([0.8], [1, -0.6], rng.standard_normal(shape), axis=0)


class Drift(gymnasium.Env):
    """A point that a current carries away from the origin."""

    observation_space, action_space = gymnasium.spaces.Box(-99, 99, (1,)), gymnasium.spaces.Box(-1, 1, (1,))
    length = 15

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = self.np_random.uniform(0.5, 1, 1), 0
        return self.x, {}

    def step(self, action):
        self.x, self.steps = self.x + 0.1 * np.sin(self.x) + 0.4 * action, self.steps + 1
        return self.x, -(self.x[0] ** 2), False, self.steps == self.length, {}


class ShortDrift(Drift):
    length = 4


def squared(state, action):
    return state[:, 0] ** 2
