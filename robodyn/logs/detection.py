"""Completing a layout for one file, from the file itself, a built-in layout and obvious names."""

import re
import warnings
from collections import defaultdict

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.formats.source import Source
from robodyn.logs.layout import SIGNALS, Layout, LayoutNeeded, built_in_layouts
from robodyn.logs.names import guess_episodes, guess_signals, natural_key
from robodyn.logs.selectors import matching, wildcards

Shapes = dict[str, tuple[int, ...]]


def detect_layout(source: Source) -> str | None:
    """The name of the built-in layout whose `detect` arrays the file has. The one with the most wins."""
    fitting = {
        name: len(layout.detect)
        for name, layout in built_in_layouts().items()
        if layout.detect and all(_has(source.shapes, expected) for expected in layout.detect)
    }
    return max(fitting, key=lambda name: fitting[name], default=None)


def _has(shapes: Shapes, expected: str) -> bool:
    """Is there an array that fits "name" or "name 12000x21"?"""
    pattern, _, size = expected.partition(" ")
    return any(size in ("", "x".join(map(str, shapes[name]))) for name in matching(pattern, shapes))


def complete_layout(source: Source, asked: Layout) -> Layout:
    """`asked`, with what it leaves open filled in."""
    layout = Layout().updated(source.settings).updated(asked.given())
    if layout.q is None and layout.episodes is None:
        layout = layout.updated({"episodes": guess_episodes(source.shapes)})
    # Whoever names the positions knows the file, so only the clock is then still looked for.
    unset = [name for name in (SIGNALS if layout.q is None else ["t"]) if getattr(layout, name) is None]
    guess = guess_signals(next(iter(episode_groups(source.shapes, layout.episodes).values())), unset)
    guessed = Layout().updated(guess.selectors | {"joint_names": guess.joint_names})
    layout = guessed.updated(layout.given())
    if not layout.q:
        raise LayoutNeeded("no column or array is named like a joint position (q1, elbow_pos)")
    if "tau" in unset and not layout.tau and guess.commanded:
        message = f"{guess.commanded[0]} looks commanded, not measured, so it is not read as the effort"
        warnings.warn(f"{message}: to use it, name it with --tau", RobodynWarning, stacklevel=2)
    return layout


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
