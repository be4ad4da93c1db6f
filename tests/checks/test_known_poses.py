"""The simulated two-link arm goes round one loop, so it is never slow, and the loop's inside is unknown."""

import numpy as np
import pytest
import torch

import robodyn
from robodyn.models.rows import Rows
from tests.conftest import two_link_effort


def loop(angle, radius=0.8):
    return radius * np.c_[np.cos(angle), np.sin(angle)]


@pytest.mark.filterwarnings("ignore::robodyn.RobodynWarning")
def test_rest_is_familiar_on_the_logged_path_and_novel_off_it(quick):
    t = np.arange(600) / 25
    q, qd, qdd = (2**order * loop(2 * t + order * np.pi / 2) for order in range(3))
    tau = np.random.default_rng(0).normal(two_link_effort(q, qd, qdd), 0.05)
    model = robodyn.fit(robodyn.Log(t=t, q=q, qd=qd, qdd=qdd, tau=tau))

    def parked(poses):
        log = robodyn.Log(q=poses, qd=0 * poses, qdd=0 * poses, episode=np.arange(len(poses)))
        offline, monitor = robodyn.check(model, log).novelty, robodyn.Monitor(model, 0.04)
        live = [monitor.step(pose, 0 * pose, 0 * pose, tau=0 * pose).novelty for pose in poses]
        np.testing.assert_allclose(live, offline, rtol=1e-2)
        return offline

    angles = np.linspace(0, 6, 31)
    poses = torch.tensor(loop(angles)).float()
    assert model.core.novelty(Rows(poses, 0 * poses, 0 * poses)).median() > 1
    assert parked(loop(angles)).max() < 1 < parked(loop(angles, 1.5)).min()
    backwards = robodyn.Log(t=t, q=q[::-1], qd=-qd[::-1], qdd=qdd[::-1])
    assert robodyn.check(model, backwards).reasons == ("novelty",)
