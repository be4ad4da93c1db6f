"""Finding the signals of a file by their names."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from robodyn.joint_names import only_numbered
from robodyn.logs.layout import LayoutNeeded
from robodyn.logs.units import EFFORT_MEASURES, split_unit

_WORDS = {
    "t": "t time times timestamp timestamps stamp tout",
    "episode": "episode episodes",
    "q": "q qpos pos position positions angle angles",
    "qd": "qd dq qdot qvel vel velocity velocities",
    "qdd": "qdd ddq qddot qacc acc accel acceleration accelerations",
    "torque": "tau torque torques effort efforts",
    "current": "current currents",
    "voltage": "voltage voltages volts",
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
_ALSO_IN_JOINT_NAMES = ("angle", "t")  # as in wrist_angle and joint_6_t
_DERIVATIVES = {"dot": "qd", "ddot": "qdd", "dd": "qdd"}  # after a position; q_d is as often a desired one
_FILLERS = {
    *("joint", "joints", "j", "axis", "motor", "actual", "measured", "meas"),
    *("state", "field", "id", "index", "elapsed", "sim", "feedback"),
}
_COMMANDED = {
    *("cmd", "command", "commands", "commanded", "target", "targets", "des", "desired", "d"),
    *("ref", "reference", "setpoint", "goal", "action", "actions", "ff", "feedforward"),
}
_NEVER_TARGETS = {"ff", "feedforward"}
_NOT_JOINTS = {"tcp", "ee", "eef", "tool", "cartesian", "x", "y", "z", "err", "error", "ext", "raw", "next"}
_EPISODE_GROUP = re.compile(
    r"((?:[^/]+/)*?(?:(?:episode|ep|demo|run|trial|traj|trajectory|rollout)[-_ ]?)?)\d+/.+", re.IGNORECASE
)
_JOINT_FOLDER = re.compile(r"(?:(?:joint|axis|\bj)[_ ]?\d+|_joint|joint_states/[^/]+)$", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]+?(?:(?<=[a-z]{3})(?=[A-Z][a-z])|(?![^\W\d_]))|\d+")  # jointPosition, not qDot
_UR_CHAIN = ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")

Shapes = dict[str, tuple[int, ...]]  # of a file's arrays, by name
Family = dict[str, str]  # the arrays of one signal by joint label; one array for all joints has the label ""


class Guess(NamedTuple):
    selectors: dict[str, list[str]]  # array names by signal
    joint_names: list[str] | None
    commanded: list[str]  # efforts that were passed over


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(re.sub("(?i)(time)[_ ]?stamp(?![a-z])", r"\1", name))]


def signal_word(name: str) -> str | None:
    """The one word in a name that says what it holds, such as "pos" in elbow_pos."""
    keywords = [word for word in words(name) if word in _MEANINGS]
    if len(keywords) > 1:
        keywords = [word for word in keywords if word not in _ALSO_IN_JOINT_NAMES]
    return keywords[0] if len(keywords) == 1 else None


def signal_of(name: str) -> str | None:
    """The measured signal that a name speaks of, such as "tau" for motor_current_2."""
    parsed = _parse(name, per_joint=True)
    return None if parsed is None else "tau" if parsed[0] in EFFORT_MEASURES else parsed[0]


def is_clock(name: str) -> bool:
    """Such as time_ms, but not loop_time."""
    return signal_of(name) == "t" and _parse(name, per_joint=False) is not None


def natural_key(name: str) -> list[tuple[str, int]]:
    """Sorts q2 before q10."""
    return [(text, int(number or -1)) for text, number in re.findall(r"(\D*)(\d*)", name.lower())]


def is_commanded(name: str) -> bool:
    return not _COMMANDED.isdisjoint(words(name))


def names_a_position(name: str) -> bool:
    """Such as goal_position or q_des, unlike `action`, which may be anything, and q_d, a velocity to some."""
    return signal_of(_uncommanded(name)) == "q" and "d" not in words(name)


def may_be_target(name: str) -> bool:
    """Whether a name speaks of a command, and of no other signal than a position."""
    commanded = is_commanded(name) and _NEVER_TARGETS.isdisjoint(words(name))
    return commanded and signal_of(_as_position(name)) == "q"


def is_gripper(name: str) -> bool:
    return bool(re.search("finger|gripper|knuckle", name, re.IGNORECASE))


def chain_order(names: Sequence[str]) -> list[int]:
    """The joints from base to tip where their names tell, and otherwise in the order given."""
    columns = list(range(len(names)))
    if len({re.sub(r"\d+", "", name.lower()) for name in names}) == 1:
        return sorted(columns, key=lambda column: natural_key(names[column]))
    ur = [[column for column in columns if link in names[column]] for link in _UR_CHAIN]
    if len(names) == len(ur) and all(len(found) == 1 for found in ur):
        return [found[0] for found in ur]
    return columns


def guess_episodes(names: Collection[str]) -> str | None:
    """The pattern of groups such as run_1, run_2, if the positions are in those."""
    matches = (_EPISODE_GROUP.fullmatch(name) for name in names if "q" in map(_MEANINGS.get, words(name)))
    stems = {match[1] for match in matches if match}
    return f"{stems.pop()}*" if len(stems) == 1 else None


def effort_kind(name: str) -> str | None:
    """Whether a column's name speaks of a torque, a current or a voltage."""
    meanings = set(map(_MEANINGS.get, words(_folder_and_leaf(name)[1])))
    return next((kind for kind in EFFORT_MEASURES if kind in meanings), None)


def guess_signals(shapes: Shapes, wanted: Collection[str]) -> Guess:
    """The arrays whose names say that they are the wanted signals. Two candidates for one are an error."""
    if "q" in wanted and (plan := _planned_motion(list(shapes), wanted)):
        return plan
    filled = {name: shape for name, shape in shapes.items() if 0 not in shape}
    families = _families(filled if "q" in map(signal_of, filled) else shapes)
    families["tau"] = next((families[kind] for kind in EFFORT_MEASURES if families[kind]), [])
    positions = _only("q", families["q"]) if "q" in wanted else {}
    labels = _in_chain_order(positions)
    selectors = {}
    for signal in wanted:
        if signal in ("t", "episode"):
            found = _only(signal, [family for family in families[signal] if "" in family])
            selectors[signal] = list(found.values())
        elif signal == "target":
            selectors[signal] = _targets(filled, labels) if labels else []
        elif labels:
            fitting = [each for each in families[signal] if labels == [""] or each.keys() & {*labels, ""}]
            selectors[signal] = _in_order(signal, _only(signal, fitting), labels)
    names = [joint_name(positions[label]) for label in labels]
    named = any(label and not label.isdecimal() for label in labels)
    as_written = all(name in positions[label] for name, label in zip(names, labels, strict=True))
    named |= only_numbered(names) and as_written
    return Guess(
        {signal: names for signal, names in selectors.items() if names},
        names if named and names else None,
        [name for name in shapes if is_commanded(name) and effort_kind(name)],
    )


def unread_joint_signal(unread: Shapes, joints: Sequence[str]) -> list[str]:
    """Among arrays that were not read, some with a column for each joint, which may be the efforts."""
    own = {word for joint in joints for word in words(joint)}
    families = defaultdict(list)
    for name, shape in unread.items():
        parts = words(split_unit(name)[0])
        other_signal = signal_word(name) and not effort_kind(name)
        if other_signal or is_commanded(name) or _NOT_JOINTS & ({*parts} - own):
            continue
        if len(shape) == 2 and min(shape) == len(joints) > 1:
            return [name]
        if len(shape) == 1 and (own & {*parts} or any(map(str.isdecimal, parts))):
            families[tuple(word for word in parts if word not in own and not word.isdecimal())].append(name)
    return next((names for names in families.values() if len(names) == len(joints)), [])


def _uncommanded(name: str) -> str:
    return _WORD.sub(lambda word: "" if word[0].lower() in _COMMANDED else word[0], name)


def _as_position(name: str) -> str:
    """What the measured position would be called: 2_pos for target2, and elbow_pos for elbow_pos_cmd."""
    plain = _uncommanded(split_unit(name)[0])
    return plain if signal_of(plain) else f"{plain}_pos"


def _targets(shapes: Shapes, labels: list[str]) -> list[str]:
    """The commanded arrays for these joints, if one set stands out. A doubt never stops the reading."""
    spellings: dict[frozenset, dict[str, str]] = defaultdict(dict)
    for name in filter(may_be_target, shapes):
        spellings[frozenset(_COMMANDED & {*words(name)})][_as_position(name)] = name
    found = []
    for names in spellings.values():
        with suppress(LayoutNeeded):
            for family in _families({plain: shapes[name] for plain, name in names.items()})["q"]:
                if "" in family or {*labels} <= family.keys() or (labels == [""] and len(family) > 1):
                    found.append([names[plain] for plain in _in_order("target", family, labels)])
    found = [names for names in found if names_a_position(names[0])] or found
    return found[0] if len(found) == 1 else []


def _planned_motion(columns: list[str], wanted: Collection[str]) -> Guess | None:
    """The table that `robodyn excite` writes, in which a joint may have any name."""
    joints = [name.removeprefix("q_") for name in columns if name.startswith("q_")]
    if columns != ["t", *(f"{signal}_{joint}" for signal in ("q", "qd", "qdd") for joint in joints)]:
        return None
    if not joints or any(joint.isdecimal() or split_unit(f"q_{joint}")[1] for joint in joints):
        return None
    joints = [joints[column] for column in chain_order(joints)]
    selectors = {signal: [f"{signal}_{joint}" for joint in joints] for signal in ("q", "qd", "qdd")}
    selectors["t"] = ["t"]
    return Guess({signal: selectors[signal] for signal in wanted if signal in selectors}, joints, [])


def _folder_and_leaf(name: str) -> tuple[str, str]:
    """Without a unit. In position/elbow, the signal's word belongs to the leaf."""
    folder, _, leaf = split_unit(name.partition(" #")[0])[0].rpartition("/")
    above, _, last = folder.rpartition("/")
    if not signal_word(leaf) and _MEANINGS.get(last.lower(), "t") not in ("t", "episode"):
        return above, f"{last}_{leaf}"
    return folder, leaf


def _joint_folders(names: Collection[str]) -> set[str]:
    """Folders side by side with one position each, as in lbr_A1/position and lbr_A2/position."""
    siblings = defaultdict(set)
    timed = set()
    for name in names:
        folder, leaf = _folder_and_leaf(name)
        if is_clock(leaf):
            timed.add(folder)  # with a clock of its own, it may be a run
        elif folder and signal_of(leaf) == "q" and _parse(leaf, per_joint=False):
            siblings[folder.rpartition("/")[0]].add(folder)
    return {folder for folders in siblings.values() if len(folders - timed) > 1 for folder in folders}


def _parse(name: str, per_joint: bool, joint_folders: Collection[str] = ()) -> tuple[str, str, str] | None:
    """The meaning of a measured array, the spelling that it shares with its siblings, and its joint."""
    folder, leaf = _folder_and_leaf(name)
    parts = words(leaf)
    keyword = signal_word(leaf)
    if keyword is None or is_commanded(name) or _NOT_JOINTS & {*parts, *words(folder)}:
        return None
    meaning = _MEANINGS[keyword]
    common = {keyword, *_FILLERS, *_DERIVATIVES}
    if meaning == "q":
        meaning = next((_DERIVATIVES[word] for word in parts if word in _DERIVATIVES), meaning)
    in_joint = folder in joint_folders
    if in_joint and not common.issuperset(parts):
        return None  # such as lbr_A1/external_torque
    if per_joint and (in_joint or _JOINT_FOLDER.search(folder)) and meaning not in ("t", "episode"):
        folder, _, joint = folder.rpartition("/")
        parts = words(joint) + parts
    label = "_".join(word.lstrip("0") or word[-1] for word in parts if word not in common)
    if label and not per_joint:
        return None  # such as base_position: an array of something other than the joints
    return meaning, " ".join([folder, *(word for word in parts if word in common)]), label


def _families(shapes: Shapes) -> dict[str, list[Family]]:
    """The measured arrays by meaning, grouped by the way they are spelled."""
    spellings: dict[tuple[str, str, str], Family] = defaultdict(dict)
    single = {
        name for name, shape in shapes.items() if len(shape) == 1 or (len(shape) == 2 and min(shape) == 1)
    }
    folders = _joint_folders(single)
    for name, shape in shapes.items():
        if len(shape) in (1, 2) and (parsed := _parse(name, name in single, folders)):
            meaning, spelling, label = parsed
            kind = "numbered" if label.isdecimal() else "named" if label else ""
            family = spellings[meaning, spelling, kind]
            if label in family:
                raise LayoutNeeded(f"{family[label]} and {name} are two columns for one signal: rename one")
            family[label] = name
    families: dict[str, list[Family]] = defaultdict(list)
    definite = {meaning for meaning, _, kind in spellings if kind == "numbered"}
    definite |= {key[0] for key, family in spellings.items() if "" in family and len(shapes[family[""]]) == 2}
    for (meaning, _, kind), family in spellings.items():
        if kind != "named" or meaning not in definite:  # beside q1 and q2, gripper_pos is no joint
            families[meaning].append(family)
    return families


def joint_name(name: str) -> str:
    """As written: Elbow_Joint from Elbow_Joint_Position, or from joint_states/Elbow_Joint/position."""
    folder, leaf = _folder_and_leaf(name)
    keyword = next(word for word in _WORD.finditer(leaf) if word[0].lower() == signal_word(leaf))
    sides = (side.strip(" _-.:[]()") for side in (leaf[: keyword.start()], leaf[keyword.end() :]))
    own = "_".join(filter(None, sides))
    return folder.rpartition("/")[2] if folder and _FILLERS.issuperset(words(own)) else own


def _in_chain_order(family: Family) -> list[str]:
    labels = list(family)
    return [labels[column] for column in chain_order(labels)]


def _only(signal: str, families: list[Family]) -> Family:
    if len(families) > 1:
        options = " or ".join(next(iter(family.values())) for family in families[:6])
        raise LayoutNeeded(f"{signal} could be {options}: choose with --{signal}, or in a layout")
    return families[0] if families else {}


def _in_order(signal: str, family: Family, labels: list[str]) -> list[str]:
    if not family or "" in family or labels == [""]:
        return [family[label] for label in _in_chain_order(family)]
    if lacking := [label for label in labels if label not in family]:
        raise LayoutNeeded(
            f"{signal} is there for some joints ({', '.join(family.values())}), but not for joint "
            f"{', '.join(lacking)}: say what to read in a layout, with `actuated` for passive joints"
        )
    return [family[label] for label in labels]
