"""The flags for limits and the accepted risk."""

from typing import Any

import click

from robodyn.checks.findings import FINDINGS, MAX_RISK
from robodyn.errors import InputError

LIMIT_FILES = (".toml", ".json", ".urdf", ".xml", ".mjcf")
PROBABILITY = click.FloatRange(0, 1, min_open=True, max_open=True)


def parse_limits(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Any:
    """What `robodyn.check` takes as limits."""
    if len(texts) > 1 and not all("=" in text and not text.lower().endswith(LIMIT_FILES) for text in texts):
        raise click.BadParameter("it can be given more than once only with pairs such as elbow=15")
    text = ",".join(texts)
    if not texts or text.lower().endswith(LIMIT_FILES):
        return text or None
    from robodyn.checks.given_limits import named_once

    entries = [entry.rpartition("=") for entry in text.split(",")]
    try:
        numbers = [float(number) for _, _, number in entries]
        if all(sign for _, sign, _ in entries):
            return named_once([(name.strip(), n) for (name, _, _), n in zip(entries, numbers, strict=True)])
        if not any(sign for _, sign, _ in entries):
            return numbers[0] if len(numbers) == 1 else numbers
    except InputError:
        raise
    except ValueError:
        pass
    raise click.BadParameter(
        "give numbers such as 25,20,15, pairs such as elbow=15, or a .toml, .json or .urdf file"
    )


def parse_ranges(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Any:
    """What `robodyn.check` takes as positions."""
    text = ",".join(texts)  # so that a repeated flag adds limits, and never hides some
    if not texts or text.lower().endswith(LIMIT_FILES):
        return text or None
    from robodyn.checks.given_limits import named_once

    entries = [entry.rpartition("=") for entry in text.split(",")]
    try:
        ranges = [(float(low), float(high)) for low, high in (ends.split(":") for _, _, ends in entries)]
    except ValueError:
        ranges = []
    if not ranges or len({sign for _, sign, _ in entries}) > 1:
        raise click.BadParameter("give ranges such as -1:1,0:2.5, pairs such as elbow=0:2.5, or a .urdf file")
    names = [name.strip() for name, _, _ in entries]
    return named_once(list(zip(names, ranges, strict=True))) if entries[0][1] else ranges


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
