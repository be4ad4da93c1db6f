import numpy as np
import physics_baselines
import torch
from tasks import Split

from robodyn import Log

TWO_LINKS = """<robot name="arm"><link name="base"/><link name="upper"/><link name="lower"/>
<joint name="joint1" type="continuous"><parent link="base"/><child link="upper"/><axis xyz="0 -1 0"/></joint>
<joint name="joint2" type="continuous"><parent link="upper"/><child link="lower"/><axis xyz="0 -1 0"/>
<origin xyz="0.5 0 0"/></joint></robot>"""


def test_least_squares_on_the_true_kinematics_leaves_only_the_noise(arm, tmp_path):
    (urdf := tmp_path / "arm.urdf").write_text(TWO_LINKS)
    split = Split(Log(**arm()), Log(**arm(seed=1)))
    prediction = physics_baselines.least_squares(split, urdf)[1]
    assert np.std(prediction.mean - split.test.tau) < 0.07
    assert 0.8 < np.std((prediction.mean - split.test.tau) / prediction.std) < 1.3


def test_the_lagrangian_network_does_as_much_work_as_it_stores_energy():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network, (q, qd, qdd) = physics_baselines.LagrangianNetwork(3).double(), torch.randn(3, 8, 3).double()

    def energy(q, qd):
        lagrangian, momentum = network.lagrangian_and_momentum(q, qd)
        return (momentum * qd).sum(1) - lagrangian

    power = (network(q, qd, qdd, torch.ones(3), torch.ones(3)) * qd).sum(1)
    torch.testing.assert_close(power, torch.func.jvp(energy, (q, qd), (qd, qdd))[1], atol=1e-4, rtol=1e-3)
