"""Finding the signals of a file by their names."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from robodyn.errors import InputError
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
_FILLERS = {
    "joint",
    "joints",
    "j",
    "axis",
    "actual",
    "measured",
    "meas",
    "state",
    "motor",
    "field",
    "id",
    "index",
}
_COMMANDED = {
    *("cmd", "command", "commands", "commanded", "target", "targets", "des", "desired", "d"),
    *("ref", "reference", "setpoint", "goal", "action", "actions", "ff", "feedforward"),
}
_NOT_JOINTS = {"tcp", "ee", "eef", "tool", "cartesian", "x", "y", "z", "err", "error", "ext", "raw", "next"}
_EPISODE_GROUP = re.compile(
    r"((?:[^/]+/)*?(?:(?:episode|ep|demo|run|trial|traj|trajectory|rollout)[-_ ]?)?)\d+/.+", re.IGNORECASE
)
_UR_CHAIN = ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")

Family = dict[str, str]  # the arrays of one signal by joint label; one array for all joints has the label ""


class Guess(NamedTuple):
    selectors: dict[str, list[str]]  # array names by signal
    effort: str | None
    joint_names: list[str] | None
    commanded: list[str]  # efforts that were passed over


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z])", " ", name)  # jointPosition, but not qDot
    joined = re.sub(r"(?<![a-z])q[_ ](d?dot|dd?)(?![a-z])", _join_derivative, spaced.lower())
    return re.findall(r"[^\W\d_]+|\d+", joined)


def _join_derivative(match: re.Match[str]) -> str:
    return match[0] if match[1] == "d" else f"q{match[1]}"  # q_d is a desired position as often as a velocity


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


def guess_signals(shapes: dict[str, tuple[int, ...]], wanted: Collection[str]) -> Guess:
    """The arrays whose names say that they are the wanted signals. Two candidates for one are an error."""
    families, commanded = _families(shapes)
    effort = next((kind for kind in ("torque", "current", "voltage") if families[kind]), None)
    families["tau"] = families[effort] if effort else []
    positions = _only("q", families["q"]) if "q" in wanted else {}
    labels = list(positions)
    labels = [labels[column] for column in chain_order(labels)]
    selectors = {}
    for signal in wanted:
        if signal in ("t", "episode"):
            found = _only(signal, [{"": family[""]} for family in families[signal] if "" in family])
            selectors[signal] = list(found.values())
        elif labels:
            found = _only(signal, [family for family in families[signal] if set(family) & {*labels, ""}])
            selectors[signal] = _in_order(signal, found, labels)
    named = labels and not all(label.isdecimal() or not label for label in labels)
    return Guess(
        {signal: names for signal, names in selectors.items() if names},
        effort if selectors.get("tau") else None,
        labels if named else None,
        commanded,
    )


def _families(shapes: dict[str, tuple[int, ...]]) -> tuple[dict[str, list[Family]], list[str]]:
    """The measured arrays by meaning, grouped by the way they are spelled; and the commanded efforts."""
    spellings: dict[tuple[str, ...], Family] = defaultdict(dict)
    commanded = []
    for name, shape in shapes.items():
        stem = name.partition(" #")[0]
        folder, _, leaf = split_unit(stem)[0].rpartition("/")
        parts = words(leaf)
        keywords = [word for word in parts if word in _MEANINGS]
        if parts == ["time", "stamp"]:
            parts = keywords = ["time"]
        if len(keywords) != 1 or len(shape) not in (1, 2) or _NOT_JOINTS & {*parts, *words(folder)}:
            continue
        meaning = _MEANINGS[keywords[0]]
        if is_commanded(f"{folder} {leaf}"):
            commanded += [name] * (meaning in ("torque", "current", "voltage"))
            continue
        label = "_".join(word for word in parts if word not in _FILLERS and word != keywords[0])
        place = folder.lower()
        if len(shape) == 2 and min(shape) > 1 and label:
            continue  # such as base_position: an array of something other than the joints
        if not label and (numbered := re.fullmatch(r"(.*(?:joint|axis|j))[_ ]?(\d+)", place)):
            place, label = numbered[1], numbered[2]  # joint_1/position
        style = " ".join(word for word in parts if word in _FILLERS or word == keywords[0])
        kind = "numbered" if label.isdecimal() else "named" if label else "whole"
        family = spellings[meaning, place, style, kind]
        label = str(int(label)) if label.isdecimal() else label
        if label in family:
            raise InputError(f"{family[label]} and {name} are two columns for one signal: rename one")
        family[label] = name
    families: dict[str, list[Family]] = defaultdict(list)
    numbered_meanings = {key[0] for key in spellings if key[3] == "numbered"}
    for (meaning, _, _, kind), family in spellings.items():
        if kind != "named" or meaning not in numbered_meanings:  # q1, q2 and gripper_pos: the joints are q*
            families[meaning].append(family)
    return families, commanded


def _only(signal: str, families: list[Family]) -> Family:
    if len(families) > 1:
        options = " or ".join(next(iter(family.values())) for family in families[:6])
        raise InputError(f"{signal} could be {options}: choose with --{signal}, or in a layout")
    return families[0] if families else {}


def _in_order(signal: str, family: Family, labels: list[str]) -> list[str]:
    if list(family) == [""] or not family:
        return list(family.values())
    if lacking := [label for label in labels if label not in family]:
        raise InputError(
            f"{signal} is there for some joints ({', '.join(family.values())}), but not for joint "
            f"{', '.join(lacking)}: say what to read in a layout, with `actuated` for passive joints"
        )
    return [family[label] for label in labels]
