"""Completing a layout for one file, from the file itself, a built-in layout and obvious names."""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection
from fnmatch import fnmatchcase

import numpy as np

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.formats.source import Source
from robodyn.logs.layout import SIGNALS, Layout, LayoutNeeded, built_in_layouts
from robodyn.logs.names import Shapes, effort_kind, guess_episodes, guess_signals, natural_key
from robodyn.logs.selectors import matching, resolve, wildcards

MOST_LISTED = 12


def detect_layout(source: Source, family: str = "") -> str | None:
    """The name of the built-in layout whose `detect` arrays the file has. The one with the most wins.

    Only names that begin with `family` count.
    """
    fitting = {
        name: len(layout.detect)
        for name, layout in built_in_layouts().items()
        if name.startswith(family)
        and layout.detect
        and all(_has(source.shapes, expected) for expected in layout.detect)
    }
    return max(fitting, key=lambda name: fitting[name], default=None)


def _has(shapes: Shapes, expected: str) -> bool:
    """Is there an array that fits "name", "name 12000x21" or "name *x7"?"""
    pattern, _, size = expected.partition(" ")
    return any(
        fnmatchcase("x".join(map(str, shapes[name])), size or "*") for name in matching(pattern, shapes)
    )


def complete_layout(source: Source, asked: Layout, given: Collection[str]) -> Layout:
    """`asked`, with what it leaves open filled in. `given` holds the keys that are the user's own."""
    layout = Layout().updated(source.settings).updated(asked.given())
    if layout.q is None and layout.episodes is None:
        layout = layout.updated({"episodes": guess_episodes(source.shapes)})
    # Whoever names the positions knows the file, so only the clock is then still looked for.
    unset = [name for name in (SIGNALS if layout.q is None else ["t"]) if getattr(layout, name) is None]
    shapes = next(iter(episode_groups(source.shapes, layout.episodes).values()))
    guess = guess_signals(shapes, unset)
    guessed = Layout().updated(guess.selectors | {"joint_names": guess.joint_names})
    layout = guessed.updated(layout.given())
    if not layout.q:
        raise LayoutNeeded(
            f"nothing is named like a joint position (q1, elbow_pos) among {listed(shapes) or 'none'}"
        )
    layout = _with_ur_torques(shapes, layout, given)
    if "tau" in unset and not layout.tau and guess.commanded:
        message = f"{guess.commanded[0]} looks commanded, not measured, so it is not read as the effort"
        warnings.warn(f"{message}: to use it, name it with --tau", RobodynWarning, stacklevel=2)
    return layout


def _with_ur_torques(shapes: Shapes, layout: Layout, given: Collection[str]) -> Layout:
    """A UR can log its currents as torques too. Those are read, unless the user asks for the currents."""
    torques = sorted((name for name in shapes if "current_as_torque" in name.lower()), key=natural_key)
    if not torques or (not layout.tau and ("tau" in given or "q" in given)):
        return layout
    try:
        named = [pick.array for pick in resolve(layout.tau or [], shapes, table=True)]
    except LayoutNeeded:
        named = []
    expects_current = layout.gain is not None or ("effort" in given and layout.effort == "current")
    if "tau" not in given:
        if named and (expects_current or "tau" in (layout.scale or {}) or effort_kind(named[0]) != "current"):
            return layout
        layout = layout.updated({"tau": torques})
    elif not named or not set(named) <= set(torques):
        return layout
    if expects_current and (layout.gain is None or np.any(np.abs(layout.gain) != 1)):
        raise InputError(f"{torques[0]} is already a torque in N m: leave out --gain and --effort")
    return layout.updated({"effort": "torque"})


def listed(names: Collection[str]) -> str:
    more = len(names) - MOST_LISTED
    return ", ".join(list(names)[:MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def episode_groups(shapes: Shapes, pattern: str | None) -> dict[str, Shapes]:
    """The arrays under each group that fits the pattern, by the prefix of their full names."""
    if not pattern:
        return {"": shapes}
    prefix = re.compile(wildcards(pattern.strip("/") + "/"))
    groups: dict[str, Shapes] = defaultdict(dict)
    for name, shape in shapes.items():
        if match := prefix.match(name):
            groups[match[0]][name[match.end() :]] = shape
    if not groups:
        raise InputError(f"it has no group {pattern} to take episodes from")
    return {name: groups[name] for name in sorted(groups, key=natural_key)}
