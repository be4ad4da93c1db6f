import numpy as np
import pinocchio
import pytest
import torch
from scipy.integrate import solve_ivp

from robodyn import InputError
from robodyn.sim.motion import from_rest, random_waves
from robodyn.sim.robot import SimulatedRobot


def friction(drive, q, qd):
    sticking = (drive["breakaway"] - drive["coulomb"]) * np.exp(-((qd / drive["stribeck_speed"]) ** 2))
    dry = (drive["coulomb"] + sticking) * np.tanh(qd / drive["presliding_speed"])
    return dry + drive["viscous"] * qd + drive["cogging"] * np.sin(drive["cogging_order"] * q)


def assert_steps_like(robot, slope, states, commands, tolerance):
    """Against a stiff solver, with the first of each two commands acting during the delay."""
    plant, expected = robot.plant, []
    for state, pair in zip(states, commands, strict=True):
        for command, seconds in zip(pair, (plant.delay, plant.period - plant.delay), strict=True):
            state = solve_ivp(slope, (0, seconds), state, "LSODA", args=(command,), rtol=1e-6).y[:, -1]
        expected.append(state)
    found = torch.cat(plant(*torch.tensor(states).chunk(2, 1), *torch.tensor(commands).unbind(1)), 1).numpy()
    assert np.all(np.std(found - expected, 0) < tolerance * np.std(expected - states, 0))


def test_the_wam_moves_as_pinocchio_says_also_from_rest():
    robot, rng = SimulatedRobot("wam"), np.random.default_rng(0)
    model = pinocchio.buildModelFromUrdf(str(robot.urdf))
    model.armature, data = robot.drive["rotor_inertia"], model.createData()
    q, qd, qdd = random_waves(robot.mechanism.position_limits, 0.5, 0.4, rng)(np.arange(20.0))
    qd[::2] = 0

    def slope(t, state, torque):
        q, qd = np.split(state, 2)
        return np.r_[qd, pinocchio.aba(model, data, q, qd, torque - friction(robot.drive, q, qd))]

    commands = robot.effort(q, qd, qdd)[:, None] + rng.normal(0, 1, (20, 2, 4))
    assert_steps_like(robot, slope, np.c_[q, qd], commands, 0.06)


def test_the_cartpole_follows_the_textbook_equations_with_quansers_figures():
    robot, rng = SimulatedRobot("quanser-cartpole"), np.random.default_rng(0)
    moment, inertia = 0.23 * 0.3302, 7.8838e-3 + 0.23 * 0.3302**2

    def slope(t, state, volts):
        _, angle, speed, spin = state
        force = np.clip(1.7235 * volts[0] - 7.7236 * speed, -17.92, 17.92)
        mass = [[0.57 + 0.133 + 0.23, -moment * np.cos(angle)], [-moment * np.cos(angle), inertia]]
        net = [force, 0] + moment * np.sin(angle) * np.array([-(spin**2), 9.81])
        return np.r_[speed, spin, np.linalg.solve(mass, net - friction(robot.drive, state[:2], state[2:]))]

    states = rng.uniform(-1, 1, (20, 4)) * [0.3, np.pi, 1, 8]
    assert_steps_like(robot, slope, states, rng.uniform(-10, 10, (20, 2, 1)), 0.03)


def test_full_torque_ends_at_rest_against_the_end_stops():
    plant = SimulatedRobot("sarcos-stand-in").plant
    highest = plant.robot.highest
    q, qd = highest - 0.2, torch.zeros_like(highest)
    for _ in range(30):
        q, qd = plant(q, qd, plant.command_limit, plant.command_limit)
    torch.testing.assert_close(q, highest, atol=1e-4, rtol=0)
    assert qd.abs().max() < 0.01


def test_eased_waves_start_at_rest_and_have_exact_derivatives():
    t = np.arange(0, 5, 1e-3)
    q, qd, qdd = from_rest(random_waves(np.array([[-1.0, 2.0]]), 0.6, 0.5, np.random.default_rng(0)))(t)
    assert qd[0] == 0
    np.testing.assert_allclose(np.gradient(q, t, axis=0, edge_order=2), qd, atol=1e-4)
    np.testing.assert_allclose(np.gradient(qd, t, axis=0, edge_order=2), qdd, atol=1e-4)


@pytest.mark.parametrize(("name", "payload", "cause"), [("wam", -1, "payload"), ("puma", 0, "choose from")])
def test_a_bad_robot_is_refused(name, payload, cause):
    with pytest.raises(InputError, match=cause):
        SimulatedRobot(name, payload)
