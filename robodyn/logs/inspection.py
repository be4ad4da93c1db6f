"""What is in a file, how it would be read and prepared, and what looks wrong."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.clock import sample_period
from robodyn.logs.diagnose import flaws
from robodyn.logs.layout import LayoutNeeded
from robodyn.logs.log import Log, episode_slices, signals_of
from robodyn.logs.prepare import prepare
from robodyn.logs.read import asked_layout, read_source
from robodyn.logs.recordings import Recording, name_of, open_recording, recordings
from robodyn.logs.suggest import suggest_layout
from robodyn.storage.atomic import PathArg


def inspect_files(
    paths: Sequence[PathArg], layout: PathArg | None, keys: dict[str, Any], max_gb: float
) -> list[dict[str, Any]]:
    """A JSON-able report per recording. Its "status" is "readable", "needs a layout" or "unreadable"."""
    found = recordings(paths, asked_layout(layout, keys), max_gb)
    return [_inspect(each, layout, keys, max_gb) for each in found]


def _inspect(
    recording: Recording, layout: PathArg | None, keys: dict[str, Any], max_gb: float
) -> dict[str, Any]:
    path = name_of(recording)
    report: dict[str, Any] = {"file": path, "status": "readable"}
    asked = asked_layout(layout, keys)
    log = None
    findings = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RobodynWarning)
        try:
            with open_recording(recording, asked, max_gb) as source:
                report |= {"format": source.format, "arrays": source.shapes}
                findings += source.remarks
                try:
                    (reading,) = read_source(source, path, layout, keys, max_gb)
                    log, report["layout"], report["columns"], report["unread"] = reading
                except LayoutNeeded as error:
                    report |= {"status": "needs a layout", "error": str(error)}
                    report["suggested_layout"] = suggest_layout(source)
        except InputError as error:
            report |= {"status": "unreadable", "error": str(error)}
        if log is not None:
            report |= summarise(log)
            findings += flaws(log)
            try:
                if log.target is None or log.tau is not None:  # a twin needs no derivatives
                    prepared = prepare(log)
                    report["preparation"] = asdict(prepared.settings) | {"rows": len(prepared.rows)}
            except InputError as error:
                findings.append(str(error))
    own = (str(each.message) for each in caught if each.category is RobodynWarning)
    warned = [message.removeprefix(f"{path}: ") for message in own]
    return report | {"findings": _each_once(warned + findings)}


def _each_once(findings: list[str]) -> list[str]:
    """A flaw that comes back all through the log is listed where it starts."""
    alike = defaultdict(list)
    for text in dict.fromkeys(findings):
        alike[re.sub(r"\b\d[\d.,e+-]*", "", text) if text.startswith("from row") else text].append(text)
    return [first + f" (and {len(rest)} more like it)" * bool(rest) for first, *rest in alike.values()]


def summarise(log: Log) -> dict[str, Any]:
    """The size of a log, and the range of each signal on each joint."""
    signals = signals_of(log)
    signals.pop("t", None)
    period = sample_period(log)
    return {
        "rows": len(log),
        "episodes": len(episode_slices(log.episode)),
        "period": None if np.isnan(period) else period,
        "joints": asdict(log.joints),
        "ranges": {name: np.c_[x.min(axis=0), x.max(axis=0)].tolist() for name, x in signals.items()},
    }
