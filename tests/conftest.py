import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import robodyn
from robodyn.models.fit import recipe
from robodyn.sim.motion import random_waves

torch.set_num_threads(1)  # small matrices, perhaps on a busy machine

QUICK = recipe.Recipe(schedule=lambda own: replace(own, warm_start_steps=own.warm_start_steps // 11, steps=3))


def pytest_configure(config):
    os.environ["XDG_CACHE_HOME"] = str(config.rootpath / "build" / "cache")  # for compiled models


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def real_data():
    if "ROBODYN_DATA" not in os.environ:
        pytest.skip("ROBODYN_DATA does not name a folder of real logs")
    return Path(os.environ["ROBODYN_DATA"])


@pytest.fixture
def quick(monkeypatch):
    """Train the networks briefly. Kinematics, physics and calibration run in full."""
    monkeypatch.setattr(recipe, "DEFAULT_RECIPE", QUICK)


@pytest.fixture
def linear_terms_only(monkeypatch):
    monkeypatch.setattr(recipe, "DEFAULT_RECIPE", recipe.Recipe().without("joint_residual", "robot_residual"))


def two_link_effort(q, qd, qdd):
    """A textbook arm in a vertical plane, with point masses of 2 and 1 kg on links of 0.5 and 0.4 m."""
    (a, b), (va, vb), (aa, ab) = q.T, qd.T, qdd.T
    coupling, outer = 0.2 * np.cos(b), 0.16
    weight = 0.4 * 9.81 * np.cos(a + b)
    shoulder = (0.75 + outer + 2 * coupling) * aa + (outer + coupling) * ab + 1.5 * 9.81 * np.cos(a) + weight
    shoulder -= 0.2 * np.sin(b) * (2 * va * vb + vb**2)
    elbow = (outer + coupling) * aa + outer * ab + 0.2 * np.sin(b) * va**2 + weight
    return np.c_[shoulder, elbow] + 0.3 * qd + 0.4 * np.tanh(qd / 0.03)


@pytest.fixture(scope="session")
def arm():
    """Simulated signals of the two-link arm, with 0.05 N m of noise on the effort."""

    def simulate(rows=800, hertz=0.4, reach=0.5, seed=0, noise=0.05):
        rng, t = np.random.default_rng(seed), np.arange(rows) / 25
        q, qd, qdd = random_waves(np.array([[-3.0, 3.0]] * 2), reach, hertz, rng)(t)
        tau = rng.normal(two_link_effort(q, qd, qdd), noise)
        return {"t": t, "q": q, "qd": qd, "qdd": qdd, "tau": tau}

    return simulate


@pytest.fixture(scope="session")
def model(arm):
    """Of the two-link arm. Shared, so tests must not change it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipe, "DEFAULT_RECIPE", QUICK)
        return robodyn.fit(robodyn.Log(**arm(), joint_names=["shoulder", "elbow"]))


@pytest.fixture(scope="session")
def linkage(tmp_path_factory):
    """The URDF of a made-up arm, whose middle joint mimics the first."""
    parts = "".join(
        f'<link name="{i + 1}"><inertial><origin xyz="0.2 0 0.05"/><mass value="{3 - i}"/>'
        '<inertia ixx="0.02" iyy="0.03" izz="0.02" ixy="0" ixz="0" iyz="0"/></inertial></link>'
        f'<joint name="{name}" type="revolute"><parent link="{i}"/><child link="{i + 1}"/>'
        '<origin xyz="0.4 0 0"/>'
        f'<axis xyz="0 1 0"/><limit effort="99" velocity="9" lower="-3" upper="3"/>{mimic}</joint>'
        for i, (name, mimic) in enumerate(
            [("lift", ""), ("level", '<mimic joint="lift" multiplier="-0.5" offset="0.3"/>'), ("wrist", "")]
        )
    )
    path = tmp_path_factory.mktemp("linkage") / "linkage.urdf"
    path.write_text(f'<robot name="linkage"><link name="0"/>{parts}</robot>')
    return path


@pytest.fixture(scope="session")
def described(tmp_path_factory):
    """Of the MuJoCo arm, fitted with an MJCF whose links are a fifth too light, saved and loaded."""
    from tests import mujoco_arm

    path = tmp_path_factory.mktemp("described") / "arm.xml"
    path.write_text(mujoco_arm.TEXT.replace('contype="0"', 'contype="0" density="800"'))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipe, "DEFAULT_RECIPE", QUICK)
        robodyn.fit(mujoco_arm.record(mujoco_arm.arm()), urdf=path).save(path.with_suffix(".h5"))
    return robodyn.load(path.with_suffix(".h5"))
