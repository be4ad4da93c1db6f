"""Takes out of an MJCF what MuJoCo would add to the identified dynamics, or put in their place.

That is another gravity, fluid forces, `gravcomp`, springs, `springdamper`, the damping, friction and armature
of tendons and actuators, bounds on inertias, flags that turn forces off, welds that hold the joints, and
contacts between parts that overlap in every pose. Joints that the log lacks keep their settings.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from xml.dom.minidom import Element

import numpy as np

from robodyn.rigid.compiled_mjcf import CompiledMjcf
from robodyn.rigid.elements import attribute_text, children, last_child, set_values
from robodyn.rigid.mjcf_actuator import Actuator
from robodyn.rigid.mjcf_linkage import actuator_moments, tendon_jacobian

NEEDED_FLAGS = ("gravity", "damper", "passive", "constraint", "frictionloss", "equality")
ALWAYS = 0.9  # the share of poses in which two bodies touch whose shapes merely overlap


def neutralise(
    mjcf: CompiledMjcf, joints: Sequence[str], q: np.ndarray, gravity: Sequence[float]
) -> list[str]:
    """For these joints, at positions (rows, joints) like the log's. Returns what was changed, in words."""
    numbers, poses = mjcf.numbers_of(joints), mjcf.poses(joints, q)
    dofs = mjcf.model.jnt_dofadr[numbers]
    changes = [
        *_options(mjcf, gravity),
        *_passive_forces(mjcf, numbers, poses[:3]),
        *_welds(mjcf, dofs),
        *_overlaps(mjcf, numbers, poses),
    ]
    return list(dict.fromkeys(changes))


def exclude_contacts(mjcf: CompiledMjcf, pairs: Sequence[tuple[int, int]]) -> None:
    for first, second in pairs:
        contact = (children(mjcf.root, "contact") or [last_child(mjcf.root, "contact")])[0]
        exclude = last_child(contact, "exclude")
        set_values(exclude, body1=mjcf.named_body(first), body2=mjcf.named_body(second))


def moved_bodies(mjcf: CompiledMjcf, joints: np.ndarray) -> list[int]:
    model = mjcf.model
    moved: list[int] = []
    for body in mjcf.bodies:
        if body in model.jnt_bodyid[joints] or model.body_parentid[body] in moved:
            moved.append(body)
    return moved


def _options(mjcf: CompiledMjcf, gravity: Sequence[float]) -> Iterator[str]:
    options = mjcf.model.opt
    for name, value in {"gravity": gravity, "density": [0.0], "viscosity": [0.0]}.items():
        if not np.allclose(getattr(options, name), value, rtol=0, atol=1e-5):
            set_values(mjcf.option(), **{name: value})
            yield f'{name} is now "{attribute_text(value)}"'
    wanted = dict.fromkeys(NEEDED_FLAGS, "enable") | {"invdiscrete": "disable"}
    for flag in (each for option in children(mjcf.root, "option") for each in children(option, "flag")):
        for name, state in wanted.items():
            if flag.getAttribute(name) not in ("", state):
                flag.setAttribute(name, state)
                yield f"the flag {name} is {state}d"


def _passive_forces(mjcf: CompiledMjcf, joints: np.ndarray, poses: np.ndarray) -> Iterator[str]:
    model, dofs = mjcf.model, mjcf.model.jnt_dofadr[joints]

    def zeroed(element: Element, table: str, row: int, *attributes: str) -> Iterator[str]:
        for attribute in attributes:
            # Later versions of MuJoCo have more tables, and polynomials of three terms in some.
            linear, higher = (getattr(model, f"{table}_{attribute}{end}", None) for end in ("", "poly"))
            terms = 3 if higher is not None and higher[row].any() else 1
            if terms > 1 or (linear is not None and linear[row]):
                set_values(element, **{attribute: np.zeros(terms)})
                yield f"{table.replace('jnt', 'joint')} {attribute} is removed"

    for body in moved_bodies(mjcf, joints):
        yield from zeroed(mjcf.bodies[body], "body", body, "gravcomp")
    springdampers = {each.id for each in mjcf.spec.joints if each.springdamper.any()}
    for joint, dof in zip(joints, dofs, strict=True):
        element = mjcf.joints[joint]
        if joint in springdampers:
            set_values(element, springdamper=(0, 0))
            yield "springdamper is removed"
        yield from zeroed(element, "jnt", joint, "stiffness")
        if hasattr(model, "dof_dampingpoly") and model.dof_dampingpoly[dof].any():
            element.setAttribute("damping", f"{element.getAttribute('damping')} 0 0")
            yield "polynomial damping is removed"
    pulled = np.any([tendon_jacobian(model, pose)[:, dofs] for pose in poses], axis=(0, 2))
    for tendon, element in enumerate(mjcf.section("tendon")):
        if pulled[tendon]:
            yield from zeroed(element, "tendon", tendon, "stiffness", "damping", "frictionloss", "armature")
    driving = np.any([actuator_moments(model, pose)[:, dofs] for pose in poses], axis=(0, 2))
    for actuator, element in zip(Actuator.all_of(model), mjcf.section("actuator"), strict=True):
        if driving[actuator.output]:
            yield from zeroed(element, "actuator", actuator.number, "damping", "armature")


def _welds(mjcf: CompiledMjcf, dofs: np.ndarray) -> Iterator[str]:
    """Such as one that drags the hand to a mocap body. A loop that is closed through other joints stays."""
    model = mjcf.model

    def dofs_above(body: int) -> set[int]:
        own = set(np.flatnonzero(model.dof_bodyid == body).tolist())
        return own | dofs_above(model.body_parentid[body]) if body else own

    for number, element in enumerate(mjcf.section("equality")):
        if element.tagName in ("weld", "connect") and model.eq_active0[number]:
            ends = [model.eq_obj1id[number], model.eq_obj2id[number]]
            bodies = model.site_bodyid[ends] if element.hasAttribute("site1") else ends
            first, second = map(dofs_above, bodies)
            if first != second and first ^ second <= set(dofs.tolist()):
                element.setAttribute("active", "false")
                yield f"a {element.tagName} equality that held the joints is inactive"


def _overlaps(mjcf: CompiledMjcf, joints: np.ndarray, poses: np.ndarray) -> Iterator[str]:
    """Parts of the robot that touch wherever it was logged, such as a first link inside its base."""
    model, mujoco, moved = mjcf.model, mjcf.mujoco, moved_bodies(mjcf, joints)
    ground = np.isin(model.geom_type, [int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_HFIELD)])
    data, touching = mujoco.MjData(model), Counter[tuple[int, int]]()
    for data.qpos[:] in poses:
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        geoms = data.contact.geom[(data.contact.geom >= 0).all(axis=1)]
        geoms = geoms[~ground[geoms].any(axis=1)]
        touching.update({(min(pair), max(pair)) for pair in model.geom_bodyid[geoms].tolist()})
    pairs = [
        (first, second)
        for (first, second), count in touching.items()
        if count >= ALWAYS * len(poses)
        and second in moved
        and (model.body_rootid[first] == model.body_rootid[second] or is_first_link(mjcf, first, second))
    ]
    exclude_contacts(mjcf, pairs)
    for first, second in pairs:
        yield f"{mjcf.named_body(first)} and {mjcf.named_body(second)}, which overlap, no longer collide"


def is_first_link(mjcf: CompiledMjcf, base: int, link: int) -> bool:
    """MuJoCo lets no link collide with its parent, unless that is fixed to the world."""
    model = mjcf.model
    welded = model.body_weldid[link]
    hinged = welded and model.jnt_type[model.body_jntadr[welded]] != int(mjcf.mujoco.mjtJoint.mjJNT_FREE)
    return bool(hinged and model.body_weldid[base] == model.body_weldid[model.body_parentid[welded]] == 0)
