import numpy as np
import pinocchio
import pytest
import torch

from robodyn.rigid.bodies import Bodies, point_mass
from robodyn.rigid.chain import Chain
from robodyn.rigid.definite import solve_definite
from robodyn.rigid.dynamics import torques
from robodyn.sim.robot import SimulatedRobot


@pytest.mark.parametrize("name", ["wam", "sarcos-stand-in"])
def test_mass_bias_and_tool_match_pinocchio_with_a_payload(name):
    robot = SimulatedRobot(name)
    model = pinocchio.buildModelFromUrdf(str(robot.urdf))
    q, qd = np.random.default_rng(0).normal(size=(2, model.nq))
    data, inertial = model.createData(), robot.mechanism.inertial.clone()
    pinocchio.forwardKinematics(model, data, q)
    last = Bodies(robot.mechanism.chain, inertial).poses(torch.tensor(q))[-1].numpy()
    np.testing.assert_allclose(last[:3, 3], data.oMi[-1].translation, atol=1e-9)
    tool = data.oMi[-1].actInv(last[:3] @ np.r_[robot.tool.numpy(), 1])
    model.inertias[model.nq] += pinocchio.Inertia(0.7, tool, np.zeros((3, 3)))
    inertial[-1] += point_mass(0.7, robot.tool)
    mass, bias = Bodies(robot.mechanism.chain, inertial)(torch.tensor(q), torch.tensor(qd))
    np.testing.assert_allclose(mass, pinocchio.crba(model, data, q), atol=1e-9)
    np.testing.assert_allclose(bias, pinocchio.nonLinearEffects(model, data, q, qd), atol=1e-9)


def test_a_tree_with_sliding_joints_matches_newton_euler():
    torch.manual_seed(0)
    slides = [False, True, False, True, False]
    series = Chain.from_dh(torch.randn(5, 4, dtype=torch.float64), slides)
    chain = Chain(series.rotation, series.translation, slides, parents=[2, 0, -1, 2, 3])
    inertial, (q, qd, qdd) = torch.randn(5, 10).double(), torch.randn(3, 6, 5).double()
    mass, bias = Bodies(chain, inertial)(q, qd)
    torch.testing.assert_close((mass @ qdd[..., None])[..., 0] + bias, torques(chain, inertial, q, qd, qdd))


def test_a_definite_matrix_is_solved():
    random = torch.randn(50, 6, 6, generator=torch.manual_seed(0)).double()
    definite = random @ random.mT + 0.02 * torch.eye(6)
    torch.testing.assert_close(solve_definite(definite, random), torch.linalg.solve(definite, random))
