"""A chain, its inertial parameters and its limits from a URDF file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from robodyn.errors import InputError
from robodyn.joint_names import spelled_like
from robodyn.rigid.chain import DOWNWARD, Chain, Mimic
from robodyn.storage.atomic import PathArg

MOVING = ("revolute", "continuous", "prismatic")
LARGEST_FILE = 20_000_000  # bytes


@dataclass(frozen=True)
class Mechanism:
    """The joints asked for, in that order and in float64. Each carries the links up to the next of them.

    The chain and `inertial` go on with the joints that were not asked for, but mimic one that was.
    """

    names: tuple[str, ...]
    chain: Chain
    inertial: Tensor  # (joints, 10), as in `robodyn.rigid.spatial`
    position_limits: np.ndarray  # (joints, 2), infinite where the file has none
    effort_limits: np.ndarray  # (joints,), likewise
    speed_limits: np.ndarray  # (joints,), likewise


def read_urdf(
    path: PathArg,
    names: Sequence[str] | None = None,
    gravity: Sequence[float] = DOWNWARD,
) -> Mechanism:
    """Read the named joints, by default all moving ones from base to tip. Others are held at zero,
    unless they mimic one of those.

    `gravity` is in the frame of the root link, in m/s².
    """
    if np.shape(gravity) != (3,) or not np.isfinite(gravity).all():
        raise InputError(f"gravity must be three finite numbers, such as (0, 0, -9.81), not {gravity}")
    try:
        if Path(path).stat().st_size > LARGEST_FILE:
            raise InputError(f"it is larger than {LARGEST_FILE // 10**6} MB")
        return _mechanism(ElementTree.parse(path).getroot(), names, gravity)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"cannot use {path} as a URDF: {error}") from error


def _mechanism(robot: Element, wanted: Sequence[str] | None, gravity: Sequence[float]) -> Mechanism:
    if any("xacro" in element.tag for element in robot.iter()):
        raise InputError("it holds xacro macros; expand them with xacro first")
    joints = _base_to_tip(robot.findall("joint"))
    moving = {joint.get("name", ""): joint for joint in joints if joint.get("type") in MOVING}
    names = tuple(moving if wanted is None else spelled_like(wanted, moving))
    if not moving:
        raise InputError("it has no revolute, continuous or prismatic joint")
    if missing := [name for name in names if name not in moving]:
        raise InputError(f"it has no moving joint {', '.join(missing)}; it has {', '.join(moving)}")

    followers = {name: found for name in moving if (found := _leader(name, moving, names))[0] != name}
    links = (*names, *(name for name in followers if name not in names))
    mimics = [
        Mimic(links.index(name), names.index(leader), *line) for name, (leader, *line) in followers.items()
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

    inertial = np.zeros((len(links), 10))
    for link in robot.findall("link"):
        carrier, pose = carried.get(link.get("name", ""), (-1, np.eye(4)))
        if carrier >= 0 and (body := link.find("inertial")) is not None:
            inertial[carrier] += _inertial_parameters(body, pose @ _origin(body))

    prismatic = [moving[name].get("type") == "prismatic" for name in links]
    frames = torch.from_numpy(placements)
    chain = Chain(
        frames[:, :3, :3].contiguous(),
        frames[:, :3, 3].contiguous(),
        prismatic,
        parents,
        gravity,
        mimics,
        len(names),
    )
    limits = np.array([_limits(moving[name]) for name in names])
    return Mechanism(names, chain, torch.from_numpy(inertial), limits[:, :2], limits[:, 2], limits[:, 3])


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
    if len(values) != len(default) or (text is not None and tag != "limit" and not np.isfinite(values).all()):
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


def _inertial_parameters(body: Element, pose: np.ndarray) -> np.ndarray:
    """The ten parameters of a body whose centre of mass has this pose."""
    (mass,), rotation, centre = _numbers(body, "mass", "value", (0,)), pose[:3, :3], pose[:3, 3]
    entries = [
        [_numbers(body, "inertia", "i" + "".join(sorted(a + b)), (0,))[0] for b in "xyz"] for a in "xyz"
    ]
    inertia = rotation @ entries @ rotation.T + mass * (
        centre @ centre * np.eye(3) - np.outer(centre, centre)
    )
    return np.r_[mass, mass * centre, inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]]


def _limits(joint: Element) -> np.ndarray:
    """The lower and the upper end, the effort and the speed."""
    defaults = {"lower": -math.inf, "upper": math.inf, "effort": math.inf, "velocity": math.inf}
    limits = np.concatenate([_numbers(joint, "limit", name, (value,)) for name, value in defaults.items()])
    if joint.get("type") == "continuous":
        limits[:2] = -math.inf, math.inf
    return limits
