import copy
import re
import shutil
import struct
import warnings
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pinocchio
import pytest
import torch

import robodyn
from robodyn import InputError, RobodynWarning
from robodyn.checks.joint_limits import JointLimits
from robodyn.deploy.description_export import accuracy_lost
from robodyn.rigid.conventions import JointConvention
from robodyn.rigid.description import read_description
from robodyn.rigid.dynamics import torques
from robodyn.rigid.urdf import read_urdf
from tests import mujoco_arm

pytestmark = pytest.mark.filterwarnings("ignore::robodyn.RobodynWarning")

STATE = np.random.default_rng(0).normal(size=(3, 4, 4))


def effort(arm, q, qd, qdd):
    return (
        (arm.mass_matrix(q) @ qdd[..., None])[..., 0]
        + arm.coriolis(q, qd)
        + arm.gravity(q)
        + arm.friction(qd)
    )


def write_tetrahedron(path, size=0.1):
    corners, faces = size * np.eye(4, 3), [(0, 1, 2), (1, 0, 3), (2, 1, 3), (0, 2, 3)]
    path.parent.mkdir(parents=True, exist_ok=True)
    triangles = (struct.pack("<12fH", 0, 0, 0, *corners[list(face)].ravel(), 0) for face in faces)
    path.write_bytes(bytes(80) + struct.pack("<I", 4) + b"".join(triangles))


def with_description(model, path, text, conventions=()):
    """The same kinematics and inertias, with other shapes or settings."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    model = copy.copy(model)
    model.description = replace(read_description(path, model.description.gravity), conventions=conventions)
    return model


def exported(model, path):
    """The loaded MJCF, or else the URDF's text, and all that the export said."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        robodyn.export(model, path)
    written = mujoco.MjModel.from_xml_path(str(path)) if path.suffix == ".xml" else path.read_text()
    return written, " ".join(str(each.message) for each in caught)


def stated_ratio(model, path):
    sentence = accuracy_lost(model, path)
    assert sentence.partition("(")[0] in path.read_text()
    return float(re.search(r"is ([\d.]+) times", sentence)[1])


@pytest.fixture(scope="module")
def described(described):
    assert described.mechanism  # once, for all copies
    return described


@pytest.fixture(scope="module")
def plain_urdf(described):
    """The arm as a URDF, with gravity in the frame of its root as in the MJCF."""
    return described.description.urdf.replace("-inf", "-9").replace("inf", "9")


def test_an_mjcf_changes_only_in_its_inertials_and_joint_dynamics(described, tmp_path):
    (path,) = robodyn.export(described, tmp_path / "out.xml")
    found = mujoco_arm.torques(mujoco.MjModel.from_xml_path(str(path)), *STATE)
    np.testing.assert_allclose(found, effort(described.mechanism, *STATE), atol=1e-5)

    def rest(text):
        changed = ("damping", "frictionloss", "armature", "inertiafromgeom")
        elements = (each for each in ElementTree.fromstring(text).iter() if each.tag != "inertial")
        return [(each.tag, {k: v for k, v in each.items() if k not in changed}) for each in elements]

    assert rest(path.read_text()) == rest(described.description.mjcf)
    assert "<!-- A licence. -->" in path.read_text() and "times the model's" in path.read_text()


def test_a_urdf_gives_pinocchio_the_mechanism_without_its_rotors(described, tmp_path):
    robodyn.export(described, tmp_path / "out.urdf")
    oracle, (q, qd, qdd) = pinocchio.buildModelFromUrdf(str(tmp_path / "out.urdf")), STATE
    oracle.gravity.linear = np.array([0, 0, -np.linalg.norm(described.description.gravity)])
    assert list(oracle.names)[1:] == mujoco_arm.NAMES
    rigid = [pinocchio.rnea(oracle, oracle.createData(), *row).copy() for row in zip(*STATE, strict=True)]
    rotors = described.mechanism.parameters.xs("rotor_inertia", level="parameter")["value"].to_numpy()
    found = rigid + oracle.damping * qd + oracle.friction * np.sign(qd) + rotors * qdd
    np.testing.assert_allclose(found, effort(described.mechanism, q, qd, qdd), atol=1e-5)


def test_meshes_are_kept_followed_or_left_out_with_a_warning(described, plain_urdf, tmp_path):
    for folder in ("visual", "collision"):
        write_tetrahedron(tmp_path / "pkg" / folder / "part.stl")
    files = "package://pkg/visual/part.stl", "collision/part.stl", "gone.stl"
    shapes = "".join(f'<visual><geometry><mesh filename="{name}"/></geometry></visual>' for name in files)
    text = plain_urdf.replace('<link name="hand">', f'<link name="hand">{shapes}')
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
    assert (tmp_path / visual.find("geometry/mesh").get("filename")).is_file()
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
    source = tmp_path / "arm.xml"
    described = with_description(described, source, mujoco_arm.TEXT)
    (earlier,) = robodyn.export(described, tmp_path / "earlier.xml")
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


def with_sections(text):
    return "</mujoco>", f"{text}</mujoco>"


OVERRULING = {
    "gravity": ('gravity="0 0.5 -9.7"', 'gravity="0 0 0"'),
    "flag": (
        '-9.7"/>',
        '-9.7"><flag gravity="disable" frictionloss="disable" invdiscrete="enable"/></option>',
    ),
    "viscosity": ("<option", '<option density="900" viscosity="3"'),
    "gravcomp": ('<body name="camera"', '<body gravcomp="1" name="camera"'),
    "stiffness": ('<joint damping="0.8"', '<joint stiffness="5" damping="0.8"'),
    "springdamper": ('<joint damping="0.8"', '<joint springdamper="0.2 1" damping="0.8"'),
    "polynomial damping": ('damping="0.8"', 'damping="0.8 2 1" stiffness="0 0 4"'),
    "boundmass": ("<compiler", '<compiler boundmass="3" boundinertia="0.05"'),
    "settotalmass": ("<compiler", '<compiler settotalmass="50"'),
    "actuator armature": ('gear="10"', 'gear="10" armature="0.01" damping="0.02"'),
    "tendon frictionloss": with_sections(
        '<tendon><fixed stiffness="3" damping="2" frictionloss="1" armature="0.1">'
        '<joint joint="pan" coef="1"/><joint joint="wrist" coef="-2"/></fixed></tendon>'
    ),
    "weld": with_sections('<equality><weld body1="hand"/></equality>'),
}


@pytest.mark.parametrize("setting", OVERRULING)
def test_what_would_overrule_the_fit_is_taken_out_and_named(described, setting, tmp_path):
    model = with_description(described, tmp_path / "arm.xml", mujoco_arm.TEXT.replace(*OVERRULING[setting]))
    loaded, said = exported(model, tmp_path / "out.xml")
    assert (
        not loaded.opt.disableflags and not loaded.eq_active0.any() and not loaded.tendon_frictionloss.any()
    )
    np.testing.assert_allclose(mujoco_arm.torques(loaded, *STATE), effort(model.mechanism, *STATE), atol=1e-5)
    assert setting in said.partition("overrules the fit,")[2] and "differ" not in said


def test_the_stated_error_is_that_of_the_written_file(described, tmp_path):
    _, said = exported(described, tmp_path / "plain.xml")
    ratios = described.mechanism.rmse["mechanism"] / described.mechanism.rmse["model"]
    best = np.exp(np.log(ratios).mean())
    assert not said and stated_ratio(described, tmp_path / "plain.xml") == pytest.approx(best, abs=0.01)

    ratios = described.mechanism.rmse["without rotor inertia"] / described.mechanism.rmse["model"]
    robodyn.export(described, tmp_path / "plain.urdf")
    assert stated_ratio(described, tmp_path / "plain.urdf") == pytest.approx(
        np.exp(np.log(ratios).mean()), rel=0.05
    )

    locked = mujoco_arm.TEXT.replace(*with_sections('<equality><joint joint1="elbow"/></equality>'))
    model = with_description(described, tmp_path / "arm.xml", locked)
    _, said = exported(model, tmp_path / "locked.xml")
    assert "differ from the mechanism's" in said and stated_ratio(model, tmp_path / "locked.xml") > 3 * best


@pytest.mark.parametrize("source", ["urdf", "xml"])
def test_the_first_link_does_not_collide_with_its_base(described, plain_urdf, source, tmp_path):
    box = '<collision><geometry><box size="0.02 0.02 0.02"/></geometry></collision>'
    text = re.sub("(?s)<collision>.*?</collision>", "", plain_urdf)
    text = re.sub('<link name="(stand|turret)">', rf"\g<0>{box}", text)
    if source == "xml":
        text = re.sub(
            '<body name="(stand|turret)".*?>',
            r'\g<0><geom type="sphere" size="0.01" contype="2" conaffinity="2" mass="0"/>',
            mujoco_arm.TEXT,
        )
    loaded, _ = exported(with_description(described, tmp_path / f"arm.{source}", text), tmp_path / "out.xml")
    mujoco.mj_forward(loaded, data := mujoco.MjData(loaded))
    assert data.ncon == 0 and loaded.nexclude == 1 and np.count_nonzero(loaded.geom_contype) == 2


@pytest.mark.parametrize("suffix", [".urdf", ".xml"])
@pytest.mark.parametrize("source", [".urdf", ".xml"])
def test_an_export_and_its_limits_are_in_the_logs_conventions(described, source, suffix, tmp_path):
    text = mujoco_arm.TEXT.replace('axis="0 0 1" range="-170 170"', 'axis="0 0 -1" ref="20" range="-40 90"')
    text = text.replace('ctrlrange="-2 2"', 'ctrlrange="-1 3"').replace('ref="30"', 'ref="45" range="0 60"')
    if source == ".urdf":
        text = with_description(described, tmp_path / "first.xml", text).description.urdf
    conventions = (
        JointConvention("pan", -1, np.radians(20)),
        JointConvention(mujoco_arm.NAMES[1], 1, np.radians(15)),
    )
    model = with_description(described, makers := tmp_path / f"arm{source}", text, conventions)
    written, said = exported(model, path := tmp_path / f"out{suffix}")
    assert "It counts pan, lift" in said and "differ" not in said
    if suffix == ".xml":
        found = mujoco_arm.torques(written, *STATE)
        np.testing.assert_allclose(found, effort(model.mechanism, *STATE), atol=2e-3)
    else:
        oracle = pinocchio.buildModelFromUrdf(str(path))
        oracle.gravity.linear = np.array([0, 0, -np.linalg.norm(model.description.gravity)])
        found = [pinocchio.computeGeneralizedGravity(oracle, oracle.createData(), q).copy() for q in STATE[0]]
        np.testing.assert_allclose(found, model.mechanism.gravity(STATE[0]), atol=1e-5)
    (tmp_path / f"unsigned{suffix}").write_text(re.sub("(?s)<!-- Inertials.*? -->", "", path.read_text()))
    for file in (makers, path, tmp_path / f"unsigned{suffix}"):
        limits = JointLimits(model, file, None, None)
        np.testing.assert_allclose(np.degrees(limits.positions[:2]), [[-70, 60], [-15, 45]], atol=1e-3)
        assert limits.efforts[0].tolist() == [-30, 10]


@pytest.fixture
def with_a_hand(described, tmp_path):
    """Fitted with a description in a private folder, saved and loaded. Two of its meshes share a name."""
    home = tmp_path / "ada lovelace" / "secret"
    write_tetrahedron(home / "hand" / "assets" / "part.stl")
    write_tetrahedron(tmp_path / "ada lovelace" / "part.stl", size=0.2)
    (home / "hand" / "hand.xml").write_text(
        '<mujoco><compiler meshdir="assets"/><asset><mesh file="part.stl"/></asset><worldbody>'
        '<body name="palm"><geom type="mesh" mesh="part" density="1e-3"/></body></worldbody></mujoco>'
    )
    assets = f'<asset><model name="hand" file="hand/hand.xml"/><mesh file="{home.parent}/part.stl"/></asset>'
    text = mujoco_arm.TEXT.replace("<site", '<attach model="hand" body="palm" prefix="hand_"/><site')
    text = text.replace("<worldbody>", f'{assets}<worldbody><geom type="mesh" mesh="part"/>')
    text = f"<!-- Made from {tmp_path}/secret/arm.xacro -->{text}"
    with_description(described, home / "arm.xml", text).save(tmp_path / "model.h5")
    (tmp_path / "out").mkdir()
    return robodyn.load(tmp_path / "model.h5")


def test_no_file_names_the_users_folders_and_meshes_are_still_found(with_a_hand, tmp_path):
    loaded, said = exported(with_a_hand, tmp_path / "out" / "arm.xml")
    assert "copied into the folder arm_assets" in said and "left out" not in said and "differ" not in said
    assert loaded.mesh_vert[:4].max() == pytest.approx(2 * loaded.mesh_vert[4:].max())
    text, _ = exported(with_a_hand, tmp_path / "out" / "arm.urdf")
    meshes = {mesh.get("filename") for mesh in ElementTree.fromstring(text).iter("mesh")}
    assert len(meshes) == 2 and all((tmp_path / "out" / name).is_file() for name in meshes)
    for file in (tmp_path / "model.h5", tmp_path / "out" / "arm.xml", tmp_path / "out" / "arm.urdf"):
        assert not re.search(f"lovelace|secret|{tmp_path.name}".encode(), file.read_bytes())

    (tmp_path / "ada lovelace" / "secret").rename(tmp_path / "out" / "secret")
    loaded, said = exported(with_a_hand, tmp_path / "out" / "moved.xml")
    assert (
        "left out" not in said
        and '"secret/hand/assets/part.stl"' in (tmp_path / "out" / "moved.xml").read_text()
    )
    shutil.rmtree(tmp_path / "out" / "secret")
    loaded, said = exported(with_a_hand, tmp_path / "out" / "lost.xml")
    assert "1 meshes are left out" in said
    np.testing.assert_allclose(
        mujoco_arm.torques(loaded, *STATE), effort(with_a_hand.mechanism, *STATE), atol=2e-3
    )


def test_a_mesh_with_an_absolute_path_gets_its_packages_address(described, plain_urdf, tmp_path):
    write_tetrahedron(mesh := tmp_path / "install" / "share" / "arm" / "meshes" / "part.stl")
    (mesh.parents[1] / "package.xml").touch()
    shape = f'<visual><geometry><mesh filename="file://{mesh}"/></geometry></visual>'
    plugin = f"<gazebo><parameters>{tmp_path}/arm.yaml</parameters><topic>/arm/state</topic></gazebo></robot>"
    text = plain_urdf.replace('<link name="hand">', f'<link name="hand">{shape}').replace("</robot>", plugin)
    text, said = exported(with_description(described, tmp_path / "arm.urdf", text), tmp_path / "out.urdf")
    assert '"package://arm/meshes/part.stl"' in text and ">/arm/state<" in text
    assert tmp_path.name not in text and "Absolute paths in its text are hidden" in said


def test_a_released_model_is_saved_again_without_its_folders(tmp_path):
    released = Path(__file__).parents[1] / "released" / "59015a6" / "model-v3-tree.h5"
    robodyn.load(released).save(tmp_path / "again.h5")
    assert (
        b"/released/" in released.read_bytes() and b"/released/" not in (tmp_path / "again.h5").read_bytes()
    )


def test_coupled_motors_become_tendons_and_a_urdf_states_what_it_loses(quick, tmp_path):
    parts = '<joint joint="elbow" coef="1"/><joint joint="wrist" coef="1"/>'
    motor = f'<tendon><fixed damping="0.9" frictionloss="0.5" armature="0.06">{parts}</fixed></tendon>'
    text = mujoco_arm.TEXT.replace('name="wrist"', 'name="wrist" damping="0" frictionloss="0" armature="0"')
    (tmp_path / "arm.xml").write_text(text := text.replace(*with_sections(motor)))
    log = mujoco_arm.record(robot := mujoco.MjModel.from_xml_string(text), seconds=15)

    def with_tendon_friction(robot, efforts, qd):
        shares = np.array([0, 0, 1, 1])
        return efforts + robot.tendon_frictionloss.sum() * np.outer(np.sign(qd @ shares), shares)

    gears = 50 * np.eye(4)
    gears[3, 2] = 50
    signals = {"t": log.t, "q": log.q, "qd": log.qd, "qdd": log.qdd}
    log = robodyn.Log(
        **signals,
        tau=with_tendon_friction(robot, log.tau, log.qd),
        joint_names=log.joint_names,
        transmission=gears,
    )
    model = robodyn.fit(log, urdf=tmp_path / "arm.xml")
    loaded, said = exported(model, tmp_path / "out.xml")
    found = with_tendon_friction(loaded, mujoco_arm.torques(loaded, *STATE), STATE[1])
    np.testing.assert_allclose(found, effort(model.mechanism, *STATE), atol=1e-5)
    assert (
        loaded.tendon_armature[loaded.tendon("wrist_motor").id] == pytest.approx(0.06, rel=0.2)
        and "differ" not in said
    )

    robodyn.export(model, tmp_path / "out.urdf")
    oracle = pinocchio.buildModelFromUrdf(str(tmp_path / "out.urdf"))
    oracle.gravity.linear = np.array([0, 0, -np.linalg.norm(model.description.gravity)])
    rigid = [
        pinocchio.rnea(oracle, oracle.createData(), *row).copy()
        for row in zip(log.q, log.qd, log.qdd, strict=True)
    ]
    errors = rigid + oracle.damping * log.qd + oracle.friction * np.sign(log.qd) - log.tau
    ratios = np.sqrt(np.mean(errors**2, axis=0)) / model.mechanism.rmse["model"]
    assert stated_ratio(model, tmp_path / "out.urdf") == pytest.approx(
        np.exp(np.log(ratios).mean()), rel=0.15
    )


def test_a_joint_whose_logged_effort_leaves_gravity_out_is_exported_with_its_weight(described, tmp_path):
    model = copy.deepcopy(described)
    model.mechanism.chain.weightless = (2,)
    model.mechanism.chain.relieved[2] = 1
    assert not model.mechanism.gravity(STATE[0])[:, 2].any()
    loaded, said = exported(model, tmp_path / "out.xml")
    np.testing.assert_allclose(
        mujoco_arm.torques(loaded, *STATE), effort(described.mechanism, *STATE), atol=1e-5
    )
    assert not said
