"""`robodyn inspect`: what a log holds, how it would be read, and what looks wrong."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import click

from robodyn.cli.log_options import Reader, log_options
from robodyn.cli.options import logs_argument

LISTED_ARRAYS = 40


@click.command()
@logs_argument
@click.option("--json", "as_json", is_flag=True, help="Print a list with a report per file, as JSON.")
@log_options
def inspect(logs: tuple[str, ...], as_json: bool, read: Reader) -> None:
    """Say what is in LOGS, how they would be read, and what looks wrong.

    For a file whose signals are not found, print a layout to start from. The exit code is 2 unless
    every file could be read.
    """
    from robodyn.logs.inspection import inspect_files

    reports = inspect_files(logs, read.layout, read.keys, read.max_gb)
    click.echo(json.dumps(reports) if as_json else "\n\n".join("\n".join(_lines(each)) for each in reports))
    if any(report["status"] != "readable" for report in reports):
        click.get_current_context().exit(2)


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield f"{report['file']}: {report.get('format', report['status'])}"
    if report["status"] == "readable":
        yield from _reading(report)
        yield from _joint_table(report)
    elif report["status"] == "needs a layout":
        yield from _arrays(report["arrays"])
    if report["findings"]:
        yield "\nFindings"
        yield from (f"  - {finding}" for finding in report["findings"])
    elif report["status"] == "readable":
        yield "\nNothing looks wrong."
    if "error" in report:
        yield f"\nNot read: {report['error'].partition('; `robodyn inspect`')[0]}"
    if "suggested_layout" in report:
        from robodyn.logs.layout import built_in_layouts

        named = ", ".join(name for name, layout in built_in_layouts().items() if not layout.detect)
        yield f"\nIf one of these built-in layouts is for this file, pass it as --layout NAME: {named}."
        yield "Otherwise complete this layout, save it as layout.toml, and pass --layout layout.toml:\n"
        yield report["suggested_layout"]


def _reading(report: dict[str, Any]) -> Iterator[str]:
    rate = f"{1 / report['period']:.4g} Hz" if report["period"] else "no clock"
    yield f"  {report['rows']:,} rows, {report['episodes']} episode{'s' * (report['episodes'] > 1)}, {rate}"
    yield f"  layout   {report['layout'] or 'none needed'}"
    for signal, labels in report["columns"].items():
        yield f"  {signal:8} {', '.join(labels if len(labels) < 4 else [labels[0], '...', labels[-1]])}"
    if unread := report["unread"]:
        more = f" and {len(unread) - LISTED_ARRAYS} more, which --json lists" * (len(unread) > LISTED_ARRAYS)
        yield f"  not read {', '.join(unread[:LISTED_ARRAYS])}{more}"
    settings = report.get("preparation", {})
    if settings.get("cutoff"):
        computed = " and ".join(name for name in ("qd", "qdd") if name not in report["columns"])
        text = f"  computed {computed} below {settings['cutoff']:g} Hz, for {settings['rows']:,} rows"
        text += "; a fit may choose another cutoff" * bool(settings["automatic"])
        text += "; each effort is held until the next row" * (settings["hold"] and "tau" in report["columns"])
        yield text + f"; it acts {settings['delay']:g} s late" * bool(settings["delay"])


def _joint_table(report: dict[str, Any]) -> Iterator[str]:
    joints, ranges = report["joints"], report["ranges"]
    table = [["joint", "type", *(joints["effort"] if name == "tau" else name for name in ranges)]]
    for k, name in enumerate(joints["names"]):
        spans = {signal: "{:.3g} to {:.3g}".format(*span[k]) for signal, span in ranges.items()}
        if "tau" in spans:
            unit = "" if joints["effort_units"][k] == "1" else joints["effort_units"][k]
            spans["tau"] = f"{spans['tau']} {unit}" if joints["actuated"][k] else "passive"
        table.append([name, joints["types"][k], *spans.values()])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield ""
    for row in table:
        yield "  " + "   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
    if joints["transmission"]:
        yield "\n  The ranges are the joints'. The motors turn by:"
        for number, ratios in enumerate(joints["transmission"], 1):
            terms = (
                f"{ratio:g} × {name}" for ratio, name in zip(ratios, joints["names"], strict=True) if ratio
            )
            yield f"  motor {number}   {' + '.join(terms)}"
    unnamed = report["columns"].get("tau", [""])[0].startswith("[")
    if unnamed and not report["layout"] and joints["effort"] == "torque":
        yield "\nThe efforts have no names, and count as torques. Currents need --gain or --effort current."


def _arrays(shapes: dict[str, tuple[int, ...]]) -> Iterator[str]:
    for shape, alike in groupby(list(shapes)[:LISTED_ARRAYS], shapes.get):
        size = f"{' × '.join(map(str, shape))} values" if shape else "one number"
        yield f"  {size} in {', '.join(alike)}"
    if len(shapes) > LISTED_ARRAYS:
        yield f"  and {len(shapes) - LISTED_ARRAYS} more, which --json lists"
