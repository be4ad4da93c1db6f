import copy
import shutil
import struct
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pinocchio
import pytest
import torch

import robodyn
from robodyn import InputError, RobodynWarning
from robodyn.rigid.description import read_description
from robodyn.rigid.dynamics import torques
from robodyn.rigid.urdf import read_urdf
from tests import mujoco_arm

STATE = np.random.default_rng(0).normal(size=(3, 4, 4))


def effort(arm, q, qd, qdd):
    return (
        (arm.mass_matrix(q) @ qdd[..., None])[..., 0]
        + arm.coriolis(q, qd)
        + arm.gravity(q)
        + arm.friction(qd)
    )


def write_tetrahedron(path):
    corners, faces = 0.1 * np.eye(4, 3), [(0, 1, 2), (1, 0, 3), (2, 1, 3), (0, 2, 3)]
    path.parent.mkdir(parents=True, exist_ok=True)
    triangles = (struct.pack("<12fH", 0, 0, 0, *corners[list(face)].ravel(), 0) for face in faces)
    path.write_bytes(bytes(80) + struct.pack("<I", 4) + b"".join(triangles))


def with_description(model, path, text):
    """The same kinematics and inertias, with other shapes."""
    path.write_text(text)
    model = copy.deepcopy(model)
    model.description = read_description(path, model.description.gravity)
    return model


def test_an_mjcf_changes_only_in_its_inertials_and_joint_dynamics(described, tmp_path):
    (path,) = robodyn.export(described, tmp_path / "out.xml")
    found = mujoco_arm.torques(mujoco.MjModel.from_xml_path(str(path)), *STATE)
    np.testing.assert_allclose(found, effort(described.mechanism, *STATE), atol=1e-5)

    def rest(text):
        changed = ("damping", "frictionloss", "armature", "inertiafromgeom")
        elements = (each for each in ElementTree.fromstring(text).iter() if each.tag != "inertial")
        return [(each.tag, {k: v for k, v in each.items() if k not in changed}) for each in elements]

    assert rest(path.read_text()) == rest(Path(described.description.path).read_text())
    assert "<!-- A licence. -->" in path.read_text() and "times the model's" in path.read_text()


def test_a_urdf_gives_pinocchio_the_mechanism_without_its_rotors(described, tmp_path):
    robodyn.export(described, tmp_path / "out.urdf")
    oracle, (q, qd, qdd) = pinocchio.buildModelFromUrdf(str(tmp_path / "out.urdf")), STATE
    oracle.gravity.linear = np.array(described.description.gravity)
    assert list(oracle.names)[1:] == mujoco_arm.NAMES
    rigid = [pinocchio.rnea(oracle, oracle.createData(), *row).copy() for row in zip(*STATE, strict=True)]
    rotors = described.mechanism.parameters.xs("rotor_inertia", level="parameter")["value"].to_numpy()
    found = rigid + oracle.damping * qd + oracle.friction * np.sign(qd) + rotors * qdd
    np.testing.assert_allclose(found, effort(described.mechanism, q, qd, qdd), atol=1e-5)


def test_meshes_are_kept_followed_or_left_out_with_a_warning(described, tmp_path):
    robodyn.export(described, tmp_path / "plain.urdf")
    for folder in ("visual", "collision"):
        write_tetrahedron(tmp_path / "pkg" / folder / "part.stl")
    files = "package://pkg/visual/part.stl", "collision/part.stl", "gone.stl"
    shapes = "".join(f'<visual><geometry><mesh filename="{name}"/></geometry></visual>' for name in files)
    text = (tmp_path / "plain.urdf").read_text().replace('<link name="hand">', f'<link name="hand">{shapes}')
    model = with_description(described, tmp_path / "pkg" / "arm.urdf", text)
    with pytest.warns(RobodynWarning, match="collision/part.stl, are found only from"):
        assert robodyn.export(model, tmp_path / "same.urdf")[0].read_text().count("<mesh") == 3
    with pytest.warns(RobodynWarning, match="left out, such as gone.stl"):
        robodyn.export(model, tmp_path / "other.xml")
    loaded = mujoco.MjModel.from_xml_path(str(tmp_path / "other.xml"))
    assert loaded.nmesh == 2 and loaded.body("tip").id > 0
    np.testing.assert_allclose(mujoco_arm.torques(loaded, *STATE), effort(model.mechanism, *STATE), atol=2e-3)

    meshed = (
        '<asset><mesh file="visual/part.stl"/></asset><worldbody><geom type="mesh" mesh="part" pos="1 2 3"/>'
    )
    model = with_description(
        described, tmp_path / "pkg" / "arm.xml", mujoco_arm.TEXT.replace("<worldbody>", meshed)
    )
    assert mujoco.MjModel.from_xml_path(str(robodyn.export(model, tmp_path / "moved.xml")[0])).nmesh == 1
    visual = ElementTree.parse(robodyn.export(model, tmp_path / "mesh.urdf")[0]).find("link/visual")
    assert Path(visual.find("geometry/mesh").get("filename")).is_file()
    np.testing.assert_allclose(
        np.array(visual.find("origin").get("xyz").split(), float), [1, 2, 3], atol=1e-6
    )


def test_without_a_description_the_learned_chain_is_written(model, tmp_path):
    with pytest.warns(RobodynWarning, match="one of many"):
        robodyn.export(model, tmp_path / "learned.xml")
    loaded, state = mujoco.MjModel.from_xml_path(str(tmp_path / "learned.xml")), STATE[..., :2]
    np.testing.assert_allclose(mujoco_arm.torques(loaded, *state), effort(model.mechanism, *state), atol=1e-3)
    assert not loaded.jnt_limited.any() and loaded.joint(1).name == "elbow"


def test_a_mimic_joint_stays_coupled_and_has_no_friction_of_its_own(linkage, arm, quick, tmp_path):
    signals, truth = arm(rows=300, hertz=1.0), read_urdf(linkage, ["lift", "wrist"])
    rigid = torques(
        truth.chain, truth.inertial, *(torch.tensor(signals[name]) for name in ("q", "qd", "qdd"))
    )
    signals["tau"] = np.random.default_rng(0).normal(rigid.numpy() + 0.5 * signals["qd"], 0.05)
    model = robodyn.fit(robodyn.Log(**signals, joint_names=truth.names), urdf=linkage)
    loaded = mujoco.MjModel.from_xml_path(str(robodyn.export(model, tmp_path / "out.xml")[0]))
    np.testing.assert_allclose(loaded.eq_data[:, :2], [[0.3, -0.5]])
    follow, state = np.array([[1, 0], [-0.5, 0], [0, 1]]), STATE[..., :2]
    full = state @ follow.T + np.array([[[0, 0.3, 0]], [[0, 0, 0]], [[0, 0, 0]]])
    np.testing.assert_allclose(
        mujoco_arm.torques(loaded, *full) @ follow, effort(model.mechanism, *state), atol=1e-4
    )


def test_only_an_earlier_export_is_replaced_and_never_the_source(described, tmp_path):
    source, earlier = Path(described.description.path), robodyn.export(described, tmp_path / "earlier.xml")[0]
    robodyn.export(described, earlier)
    (tmp_path / "link.xml").symlink_to(source)
    (tmp_path / "mine.urdf").write_text("<robot/>")
    refitted = with_description(described, earlier, earlier.read_text())
    for model, path, message in [
        (described, source, "was fitted with"),
        (described, tmp_path / "link.xml", "was fitted with"),
        (refitted, Path(shutil.copy(earlier, tmp_path / "moved.xml")), "was fitted with"),
        (described, tmp_path / "mine.urdf", "not a robodyn export"),
    ]:
        before = path.read_bytes()
        with pytest.raises(InputError, match=message):
            robodyn.export(model, path)
        assert path.read_bytes() == before
