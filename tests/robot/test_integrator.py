"""The integrator against MuJoCo and closed forms."""

import mujoco
import numpy as np
import pytest
import torch

from robodyn.rigid.urdf import read_urdf
from robodyn.robot.integrator import State, Step
from robodyn.robot.links import ConstantInertia, RigidLinks
from robodyn.robot.parameters import Parameter
from robodyn.robot.parts.base import Part
from robodyn.robot.parts.friction import CoulombFriction, ViscousFriction
from robodyn.robot.parts.rotor import Rotor
from robodyn.robot.robot import Robot
from robodyn.sim.robot import ROBOTS

PARTS = Rotor(), ViscousFriction(), CoulombFriction()
NO_DRIVE = {"rotor_inertia": 0, "viscous_friction": 0, "coulomb_friction": 0, "presliding_speed": 1e-5}


def run(robot, state, command, dt, steps):
    for _ in range(steps):
        state = Step(
            robot, robot.values, state, torch.tensor(command).double(), dt, lambda q, *_: 0 * q
        ).following
    return state


def at(q, qd, hidden=None):
    return State(torch.tensor(q).double(), torch.tensor(qd).double(), hidden)


def test_an_arm_falls_as_in_mujoco_with_an_error_of_second_order():
    described, oracle = (
        read_urdf(urdf := ROBOTS / "wam" / "robot.urdf"),
        mujoco.MjModel.from_xml_path(str(urdf)),
    )
    oracle.opt.timestep, oracle.opt.integrator = 1e-3, mujoco.mjtIntegrator.mjINT_RK4
    oracle.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    oracle.dof_damping, oracle.dof_armature, data = 0.4, 0.05, mujoco.MjData(oracle)
    q, qd, command = [0.2, 0.5, -0.3, 1.0], [1.0, -1.0, 2.0, 0.5], [1.0, -4.0, 0.3, 0.0]
    data.qpos, data.qvel, data.qfrc_applied = q, qd, command
    mujoco.mj_step(oracle, data, 400)
    values = NO_DRIVE | {"inertial": described.inertial, "rotor_inertia": 0.05, "viscous_friction": 0.4}
    robot = Robot(RigidLinks(described.chain), PARTS, values, 4)
    coarse, fine = (
        np.abs(run(robot, at(q, qd), command, dt, round(0.4 / dt)).q.numpy() - data.qpos).max()
        for dt in (0.02, 0.01)
    )
    assert fine < 2e-3 and coarse > 3 * fine


@pytest.mark.parametrize("dt", [0.001, 0.1])
def test_dry_friction_holds_a_small_push_and_yields_to_a_large_one(dt):
    robot = Robot(ConstantInertia(), PARTS, NO_DRIVE | {"inertial": 2 * np.eye(2), "coulomb_friction": 1}, 2)
    end = run(robot, at([0.0, 0.0], [0.0, 0.0]), [0.9, 3.0], dt, 10)
    np.testing.assert_allclose(end.qd, [0, 10 * dt], rtol=0.01, atol=1e-4)


def test_stiff_friction_on_a_coupled_motor_stops_that_motor_alone():
    values = NO_DRIVE | {"inertial": np.eye(2), "viscous_friction": [0, 1e6]}
    robot = Robot(ConstantInertia(), PARTS, values, 2, coupling=[[1, 0], [1, 1]])
    np.testing.assert_allclose(
        run(robot, at([0.0, 0.0], [1.0, 0.0]), [0.0, 0.0], 0.02, 2).qd, [0.5, -0.5], atol=1e-3
    )


def test_a_stop_is_an_inelastic_impact_and_lets_go():
    mass, stops = np.array([[2.0, 0.5], [0.5, 1.0]]), [[-1, 0.105], [-np.inf, np.inf]]
    robot = Robot(ConstantInertia(), PARTS, NO_DRIVE | {"inertial": mass}, 2, stops=stops)
    end = run(robot, at([0.0, 0.0], [1.0, 0.0]), [0.0, 0.0], 0.02, 10)
    np.testing.assert_allclose(
        [end.q[0], *end.qd], [0.105, 0, 0.5], atol=1e-3
    )  # the other keeps its momentum
    pulled = run(robot, end, [-1.0, 0.0], 0.02, 1)
    np.testing.assert_allclose(pulled.qd - end.qd, np.linalg.solve(mass, [-0.02, 0]), atol=1e-6)
    assert run(robot, at([0.5, 0.0], [0.0, 0.0]), [1.0, 0.0], 0.02, 2).q[0] == 0.5  # from beyond it


class Lag(Part):
    """A toy part with state: the effort follows the command with a time constant."""

    declared = (Parameter("lag", ("s", "s"), (0, 1, -1)),)
    state_size = 1

    def drive(self, values, motors, command):
        return motors.state[..., 0, :]

    def advance(self, values, motors, command, dt):
        return command + (motors.state - command) * (-dt / values["lag"]).exp()


def test_a_part_carries_its_state():
    robot = Robot(ConstantInertia(), [Lag()], {"inertial": np.eye(1), "lag": 0.1}, 1)
    end = run(robot, at([0.0], [0.0], torch.zeros(robot.state_size, 1)), [1.0], 0.002, 100)
    assert end.hidden.item() == pytest.approx(1 - np.exp(-2))
    assert end.qd.item() == pytest.approx(0.2 - 0.1 * (1 - np.exp(-2)), rel=0.02)
