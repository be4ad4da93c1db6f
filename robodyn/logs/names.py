"""Finding the signals of a file by their names."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from robodyn.logs.layout import LayoutNeeded
from robodyn.logs.units import split_unit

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
_EFFORTS = ("torque", "current", "voltage")  # in order of preference
_DERIVATIVES = {"dot": "qd", "ddot": "qdd", "dd": "qdd"}  # after a position; q_d is as often a desired one
_FILLERS = {
    *("joint", "joints", "j", "axis", "motor", "actual", "measured", "meas"),
    *("state", "field", "id", "index", "elapsed", "sim"),
}
_COMMANDED = {
    *("cmd", "command", "commands", "commanded", "target", "targets", "des", "desired", "d"),
    *("ref", "reference", "setpoint", "goal", "action", "actions", "ff", "feedforward"),
}
_NOT_JOINTS = {"tcp", "ee", "eef", "tool", "cartesian", "x", "y", "z", "err", "error", "ext", "raw", "next"}
_EPISODE_GROUP = re.compile(
    r"((?:[^/]+/)*?(?:(?:episode|ep|demo|run|trial|traj|trajectory|rollout)[-_ ]?)?)\d+/.+", re.IGNORECASE
)
_JOINT_FOLDER = re.compile(r"(?:(?:joint|axis|\bj)[_ ]?\d+|_joint|joint_states/[^/]+)$", re.IGNORECASE)
_UR_CHAIN = ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")

Family = dict[str, str]  # the arrays of one signal by joint label; one array for all joints has the label ""


class Guess(NamedTuple):
    selectors: dict[str, list[str]]  # array names by signal
    joint_names: list[str] | None
    commanded: list[str]  # efforts that were passed over


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z])", " ", name)  # jointPosition, but not qDot
    return re.findall(r"[^\W\d_]+|\d+", re.sub("time[_ ]stamp", "time", spaced.lower()))


def natural_key(name: str) -> list[tuple[str, int]]:
    """Sorts q2 before q10."""
    return [(text, int(number or -1)) for text, number in re.findall(r"(\D*)(\d*)", name.lower())]


def is_commanded(name: str) -> bool:
    return not _COMMANDED.isdisjoint(words(name))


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
    meanings = set(map(_MEANINGS.get, words(name.rpartition("/")[2])))
    return next((kind for kind in _EFFORTS if kind in meanings), None)


def guess_signals(shapes: dict[str, tuple[int, ...]], wanted: Collection[str]) -> Guess:
    """The arrays whose names say that they are the wanted signals. Two candidates for one are an error."""
    families = _families(shapes)
    families["tau"] = next((families[kind] for kind in _EFFORTS if families[kind]), [])
    positions = _only("q", families["q"]) if "q" in wanted else {}
    labels = _in_chain_order(positions)
    selectors = {}
    for signal in wanted:
        if signal in ("t", "episode"):
            found = _only(signal, [family for family in families[signal] if "" in family])
            selectors[signal] = list(found.values())
        elif labels:
            fitting = [
                family for family in families[signal] if labels == [""] or family.keys() & {*labels, ""}
            ]
            selectors[signal] = _in_order(signal, _only(signal, fitting), labels)
    named = any(label and not label.isdecimal() for label in labels)
    return Guess(
        {signal: names for signal, names in selectors.items() if names},
        [_joint_name(positions[label]) for label in labels] if named else None,
        [name for name in shapes if is_commanded(name) and effort_kind(name)],
    )


def _parse(name: str, per_joint: bool) -> tuple[str, str, str] | None:
    """The meaning of a measured array, the spelling that it shares with its siblings, and its joint."""
    folder, _, leaf = split_unit(name.partition(" #")[0])[0].rpartition("/")
    parts = words(leaf)
    keywords = [word for word in parts if word in _MEANINGS]
    if len(keywords) != 1 or is_commanded(name) or _NOT_JOINTS & {*parts, *words(folder)}:
        return None
    meaning, common = _MEANINGS[keywords[0]], {*keywords, *_FILLERS, *_DERIVATIVES}
    if meaning == "q":
        meaning = next((_DERIVATIVES[word] for word in parts if word in _DERIVATIVES), meaning)
    if per_joint and _JOINT_FOLDER.search(folder) and meaning not in ("t", "episode"):
        folder, _, joint = folder.rpartition("/")
        parts = words(joint) + parts
    label = "_".join(word.lstrip("0") or word[-1] for word in parts if word not in common)
    if label and not per_joint:
        return None  # such as base_position: an array of something other than the joints
    return meaning, " ".join([folder, *(word for word in parts if word in common)]), label


def _families(shapes: dict[str, tuple[int, ...]]) -> dict[str, list[Family]]:
    """The measured arrays by meaning, grouped by the way they are spelled."""
    spellings: dict[tuple[str, str, str], Family] = defaultdict(dict)
    for name, shape in shapes.items():
        if len(shape) in (1, 2) and (parsed := _parse(name, per_joint=len(shape) == 1 or min(shape) == 1)):
            meaning, spelling, label = parsed
            family = spellings[
                meaning, spelling, "numbered" if label.isdecimal() else "named" if label else ""
            ]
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


def _joint_name(name: str) -> str:
    """Such as elbow_joint, from Elbow_Joint_Position or joint_states/elbow_joint/position."""
    folder, _, leaf = split_unit(name)[0].rpartition("/")
    joint = "_".join(word for word in words(leaf) if word not in _MEANINGS)
    return joint or folder.rpartition("/")[2].lower()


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
