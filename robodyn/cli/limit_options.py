"""The flags for limits and the accepted risk."""

from collections.abc import Callable
from typing import Any

import click

from robodyn.checks.findings import FINDINGS, MAX_RISK
from robodyn.cli.options import PROBABILITY

LIMIT_FILES = (".toml", ".json", ".urdf", ".xml", ".mjcf")


def parse_limits(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Any:
    """What `robodyn.check` takes as limits."""
    if len(texts) > 1 and not all("=" in text and not text.lower().endswith(LIMIT_FILES) for text in texts):
        raise click.BadParameter("it can be given more than once only with pairs such as elbow=15")
    advice = "give numbers such as 25,20,15, pairs such as elbow=15, or a .toml, .json or .urdf file"
    limits = _per_joint(texts, float, advice)
    return limits[0] if isinstance(limits, list) and len(limits) == 1 else limits


def parse_ranges(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Any:
    """What `robodyn.check` takes as positions."""
    advice = "give ranges such as -1:1,0:2.5, pairs such as elbow=0:2.5, or a .urdf file"
    return _per_joint(texts, _range, advice)


def _range(text: str) -> tuple[float, float]:
    low, high = text.split(":")
    return float(low), float(high)


def _per_joint(
    texts: tuple[str, ...], convert: Callable[[str], Any], advice: str
) -> str | list | dict | None:
    """A file's name, a list of values, or values by joint name."""
    text = ",".join(texts)  # so that a repeated flag adds limits, and never hides some
    if not texts or text.lower().endswith(LIMIT_FILES):
        return text or None
    from robodyn.checks.given_limits import named_once

    names, signs, written = zip(*(entry.rpartition("=") for entry in text.split(",")), strict=True)
    if any(signs) != all(signs):
        raise click.BadParameter(advice)
    try:
        values = [convert(each) for each in written]
    except ValueError:
        raise click.BadParameter(advice) from None
    return named_once(list(zip(map(str.strip, names), values, strict=True))) if any(signs) else values


def magnitudes_option(name: str, text: str) -> Any:
    """A flag for each joint's largest effort, speed or the like."""
    return click.option(name, metavar="LIMITS", multiple=True, callback=parse_limits, help=text)


def ranges_option(text: str) -> Any:
    return click.option("--positions", metavar="RANGES", multiple=True, callback=parse_ranges, help=text)


limits_option = magnitudes_option(
    "--limits", "The largest |effort|: 25,20,15 or elbow=15,wrist=5, or a .toml, .json or .urdf file."
)
positions_option = ranges_option(
    "In rad or m: -1:1,0:2.5 or elbow=0:2.5, or a file. By default, those of a URDF given as --limits."
)
speeds_option = magnitudes_option(
    "--speeds", "The largest |speed|, given like --limits. By default, those of a URDF given as --limits."
)
warn_only_option = click.option(
    "--warn-only",
    metavar="FINDINGS",
    multiple=True,
    callback=lambda _context, _option, texts: [name.strip() for text in texts for name in text.split(",")],
    help=f"Findings that are shown, but do not fail the check: any of {','.join(FINDINGS)}.",
)
max_risk_option = click.option(
    "--max-risk",
    type=PROBABILITY,
    default=MAX_RISK,
    help="The accepted probability of exceeding any limit at any time.",
)
