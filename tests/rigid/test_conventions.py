from dataclasses import replace

import numpy as np
import pytest
import torch

from robodyn.rigid.bodies import Bodies
from robodyn.rigid.conventions import JointConvention
from robodyn.rigid.description import read_description
from robodyn.rigid.dynamics import torques
from robodyn.rigid.urdf import read_urdf
from robodyn.sim.robot import ROBOTS


@pytest.mark.parametrize("robot", ["wam", "quanser-cartpole", "linkage"])
@pytest.mark.parametrize("seed", range(3))
def test_a_robot_in_the_logs_conventions_is_the_same_robot(robot, seed, linkage):
    described = read_description(linkage if robot == "linkage" else ROBOTS / robot / "robot.urdf")
    names, rng = ["lift", "wrist"] if robot == "linkage" else None, np.random.default_rng(seed)
    own = read_urdf(described, names)
    directions = rng.choice([-1, 1], len(own.names))
    zeros = rng.choice([0, 0.4, np.pi / 2], len(own.names))
    conventions = tuple(map(JointConvention, own.names, directions.tolist(), zeros.tolist()))
    logged = read_urdf(replace(described, conventions=conventions), names)

    state = torch.tensor(rng.normal(size=(3, 5, len(zeros))))
    own_state = state * torch.tensor(directions)
    own_state[0] += torch.tensor(zeros)
    expected = torques(own.chain, own.inertial, *own_state).numpy() * directions
    np.testing.assert_allclose(torques(logged.chain, logged.inertial, *state), expected, atol=1e-8)
    ends = np.sort(directions[:, None] * logged.position_limits + zeros[:, None])
    np.testing.assert_allclose(ends, own.position_limits, atol=1e-10)

    def poses(robot, q):
        of_links = Bodies(robot.chain, robot.inertial).poses(q).numpy()
        return [of_links[:, link] @ pose for link, pose, _ in robot.frames.values() if link >= 0]

    np.testing.assert_allclose(poses(logged, state[0]), poses(own, own_state[0]), atol=1e-9)
