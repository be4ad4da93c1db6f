"""A URDF's gravity is along -z, so a robot on a wall or a ceiling needs a joint that tilts it."""

from collections.abc import Sequence
from xml.dom.minidom import Document

import numpy as np
from scipy.spatial.transform import Rotation

from robodyn.rigid.elements import children, last_child, put, root_of, set_values, unused_name
from robodyn.rigid.urdf_writer import roll_pitch_yaw


def mount(urdf: Document, gravity: Sequence[float]) -> str | None:
    """Hang the root link, in whose frame `gravity` is, from a new one. Returns any new joint's name."""
    x, y, z = gravity
    if (tilt := np.arctan2(np.hypot(x, y), 0.0 - z)) < 1e-9:
        return None
    axis = np.array([-y, x, 0]) / np.hypot(x, y) if x or y else np.array([1.0, 0, 0])
    robot = root_of(urdf)
    links, joints = children(robot, "link"), children(robot, "joint")
    taken = {each.getAttribute("name") for each in (*links, *joints)}
    carried = {put(joint, "child").getAttribute("link") for joint in joints}
    (root,) = {put(joint, "parent").getAttribute("link") for joint in joints} - carried
    if root == "world":  # simulators take a link of this name for the root, wherever it is
        root = unused_name("mounting", taken)
        mentions = [(link, "name") for link in links] + [(put(joint, "parent"), "link") for joint in joints]
        for element, attribute in mentions:
            if element.getAttribute(attribute) == "world":
                element.setAttribute(attribute, root)
        taken.discard("world")
    world, name = unused_name("world", taken), unused_name("mounting_joint", taken)
    last_child(robot, "link").setAttribute("name", world)
    joint = last_child(robot, "joint")
    set_values(joint, name=name, type="fixed")
    put(joint, "origin", rpy=roll_pitch_yaw(Rotation.from_rotvec(tilt * axis)))
    put(joint, "child", link=root)
    put(joint, "parent", link=world)
    return name
