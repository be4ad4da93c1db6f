"""A chain, its inertial parameters and its limits from a URDF file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from robodyn.errors import InputError
from robodyn.joint_names import spelled_like
from robodyn.rigid.chain import Chain, Mimic
from robodyn.rigid.description import Description, read_description
from robodyn.rigid.inertia import MassProperties, parameters_of
from robodyn.rigid.urdf_limits import stated_limits
from robodyn.storage.atomic import PathArg

MOVING = ("revolute", "continuous", "prismatic")


class Frame(NamedTuple):
    """One of the file's links."""

    carrier: int  # the chain's link that it is part of, or -1 for the base
    pose: np.ndarray  # (4, 4), in the frame of that link's joint
    body: MassProperties | None  # in its own frame


@dataclass(frozen=True)
class DescribedRobot:
    """The joints asked for, in that order and in float64. Each carries the links up to the next of them.

    The chain and `inertial` go on with the joints that were not asked for, but mimic one that was.
    """

    names: tuple[str, ...]
    link_joints: tuple[str, ...]  # `names`, and then the mimic joints
    frames: dict[str, Frame]  # from base to tip
    chain: Chain
    inertial: Tensor  # (joints, 10), as in `robodyn.rigid.spatial`
    position_limits: np.ndarray  # (joints, 2), infinite where the file has none
    effort_ranges: np.ndarray  # (joints, 2), likewise
    speed_limits: np.ndarray  # (joints,), likewise
    unknown_limits: tuple[dict[str, str], ...]  # per joint, why its "effort" or "position" has a further one

    @property
    def effort_limits(self) -> np.ndarray:
        """(joints,): the effort that a joint has in both directions."""
        return np.minimum(-self.effort_ranges[:, 0], self.effort_ranges[:, 1]) + 0.0


def read_urdf(
    source: PathArg | Description,
    names: Sequence[str] | None = None,
    gravity: Sequence[float] | None = None,
    links: int | None = None,
) -> DescribedRobot:
    """Read the named joints of a URDF or MJCF, by default all moving ones from base to tip. Others are held
    at zero, unless a mimic tag couples them to one of those.

    All is in the log's conventions, if the description has some.
    `gravity` is that of `read_description`. With `links`, coupled joints beyond that many are held too.
    """
    description = source if isinstance(source, Description) else read_description(source, gravity)
    try:
        robot = ElementTree.fromstring(description.logged_urdf())
        return _mechanism(robot, names, description.gravity, links)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"cannot use {source} as a robot's description: {error}") from error


def _mechanism(
    robot: Element, wanted: Sequence[str] | None, gravity: Sequence[float], most_links: int | None
) -> DescribedRobot:
    joints = _base_to_tip(robot.findall("joint"))
    moving = {joint.get("name", ""): joint for joint in joints if joint.get("type") in MOVING}
    names = tuple(moving if wanted is None else spelled_like(wanted, moving))
    if not moving:
        raise InputError("it has no revolute, continuous or prismatic joint")
    if missing := [name for name in names if name not in moving]:
        raise InputError(f"it has no moving joint {', '.join(missing)}; it has {', '.join(moving)}")

    followers = _followers(moving, names)
    links = (*names, *(name for name in followers if name not in names))[:most_links]
    mimics = [
        Mimic(links.index(name), names.index(leader), *line)
        for name, (leader, *line) in followers.items()
        if name in links
    ]
    placements, parents = np.zeros((len(links), 4, 4)), [-1] * len(links)
    # For each link: the joint that carries it, and the link's pose in that joint's frame.
    carried = {_link(joints[0], "parent"): (-1, np.eye(4))}
    for joint in joints:
        carrier, pose = carried[_link(joint, "parent")]
        pose = pose @ _origin(joint)
        if (name := joint.get("name", "")) in links:
            number, onto_axis = links.index(name), _z_onto_axis(joint)
            placements[number], parents[number] = pose @ onto_axis, carrier
            carrier, pose = number, onto_axis.T
        carried[_link(joint, "child")] = carrier, pose

    inertials = {link.get("name"): link.find("inertial") for link in robot.findall("link")}
    bodies = {name: _mass_properties(each) for name, each in inertials.items() if each is not None}
    frames = {name: Frame(*place, bodies.get(name)) for name, place in carried.items()}
    inertial = np.zeros((len(links), 10))
    for carrier, pose, body in frames.values():
        if carrier >= 0 and body is not None:
            inertial[carrier] += parameters_of(pose @ body.pseudo_inertia() @ pose.T)

    prismatic = [moving[name].get("type") == "prismatic" for name in links]
    rotation, translation = torch.tensor(placements[:, :3, :3]), torch.tensor(placements[:, :3, 3])
    chain = Chain(rotation, translation, prismatic, parents, gravity, mimics, len(names))
    limits = [stated_limits(robot, moving[name]) for name in links]
    for mimic in mimics:
        leader, follower = limits[mimic.leader], limits[mimic.link]
        limits[mimic.leader] = leader.with_follower(follower, mimic.multiplier, mimic.offset)
    limits = limits[: len(names)]
    return DescribedRobot(
        names=names,
        link_joints=links,
        frames=frames,
        chain=chain,
        inertial=torch.from_numpy(inertial),
        position_limits=np.array([each.position for each in limits]),
        effort_ranges=np.array([each.effort for each in limits]),
        speed_limits=np.array([min(-each.velocity[0], each.velocity[1]) + 0.0 for each in limits]),
        unknown_limits=tuple(each.unknown for each in limits),
    )


def _followers(moving: dict[str, Element], names: Sequence[str]) -> dict[str, tuple[str, float, float]]:
    """The joints that move with one of `names`, each with that one, a multiplier and an offset."""
    followers = {name: found for name in moving if (found := _leader(name, moving, names))[0] != name}
    # A coupling holds both ways: a named joint also moves the joint that it mimics, and all others that do.
    heads = {name: _leader(name, moving, list(moving)) for name in moving}
    for name in (name for name in names if name not in followers):
        head, own_multiplier, own_offset = heads[name]
        for other, (its_head, multiplier, offset) in heads.items():
            if its_head == head and own_multiplier and other not in (*names, *followers):
                ratio = multiplier / own_multiplier
                followers[other] = name, ratio, offset - ratio * own_offset
    return followers


def _leader(name: str, moving: dict[str, Element], names: Sequence[str]) -> tuple[str, float, float]:
    """The last of `names` along a joint's mimic tags, or itself, and its multiplier and offset from that."""
    found, multiplier, offset = (name, 1.0, 0.0), 1.0, 0.0
    for _ in moving:
        if name not in moving or (tag := moving[name].find("mimic")) is None:
            return found
        offset += multiplier * float(_numbers(moving[name], "mimic", "offset", (0,))[0])
        multiplier *= float(_numbers(moving[name], "mimic", "multiplier", (1,))[0])
        if (name := tag.get("joint", "")) in names:
            found = name, multiplier, offset
    raise InputError(f"its mimic joints follow each other in a circle through {name}")


def _base_to_tip(joints: list[Element]) -> list[Element]:
    """Depth first, so that a joint comes after the one that carries it."""
    children = [_link(joint, "child") for joint in joints]
    roots = {_link(joint, "parent") for joint in joints} - set(children)
    below: dict[str, list[Element]] = {}
    for joint in reversed(joints):
        below.setdefault(_link(joint, "parent"), []).append(joint)
    ordered, pending = [], below.pop(roots.pop()) if len(roots) == 1 else []
    while pending:
        ordered.append(pending.pop())
        pending += below.pop(_link(ordered[-1], "child"), [])
    if len(ordered) != len(set(children)) or len(ordered) != len(joints):
        raise InputError("its links do not form one tree")
    return ordered


def _link(joint: Element, role: str) -> str:
    element = joint.find(role)
    if element is None or "link" not in element.attrib:
        raise InputError(f"the joint {joint.get('name')} names no {role} link")
    return element.attrib["link"]


def _numbers(owner: Element, tag: str, attribute: str, default: Sequence[float]) -> np.ndarray:
    element = owner.find(tag)
    text = None if element is None else element.get(attribute)
    values = np.array(default if text is None else text.split(), dtype=float)
    if len(values) != len(default) or not np.isfinite(values).all():
        raise InputError(f'<{tag} {attribute}="{text}"> must hold {len(default)} finite numbers')
    return values


def _origin(owner: Element) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xyz", _numbers(owner, "origin", "rpy", (0, 0, 0))).as_matrix()
    pose[:3, 3] = _numbers(owner, "origin", "xyz", (0, 0, 0))
    return pose


def _z_onto_axis(joint: Element) -> np.ndarray:
    axis = _numbers(joint, "axis", "xyz", (1, 0, 0))
    if not axis.any():
        raise InputError(f"the axis of {joint.get('name')} has no length")
    z = axis / np.linalg.norm(axis)
    y = np.cross(z, np.eye(3)[np.abs(z).argmin()])
    y /= np.linalg.norm(y)
    turn = np.eye(4)
    turn[:3, :3] = np.column_stack([np.cross(y, z), y, z])
    return turn


def _mass_properties(inertial: Element) -> MassProperties:
    (mass,), pose = _numbers(inertial, "mass", "value", (0,)), _origin(inertial)
    entries = [
        [_numbers(inertial, "inertia", "i" + "".join(sorted(a + b)), (0,))[0] for b in "xyz"] for a in "xyz"
    ]
    return MassProperties(mass, pose[:3, 3], pose[:3, :3] @ entries @ pose[:3, :3].T)
