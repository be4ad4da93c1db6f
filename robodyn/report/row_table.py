"""Results with a row per sample: CSV, HDF5 or plain data. See docs/reference/files.md."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from robodyn.bayes.prediction import Prediction
from robodyn.checks.result import CheckResult
from robodyn.logs.log import Log
from robodyn.storage.atomic import PathArg
from robodyn.storage.replacing import result_path
from robodyn.storage.versioned import FileFormat

TABLE_FILES = {kind: FileFormat(kind, dict, plain=True) for kind in ("prediction", "check")}


@dataclass(frozen=True)
class RowTable:
    kind: str
    description: dict  # with the joints' names
    per_row: dict[str, np.ndarray]
    per_joint: dict[str, np.ndarray]

    def as_dict(self) -> dict:
        arrays = self.per_row | self.per_joint
        return self.description | {name: values.tolist() for name, values in arrays.items()}

    def write_csv(self, stream: TextIO) -> None:
        # The quantity comes first, so that no joint's name can start a formula in a spreadsheet.
        joints = self.description["joint_names"]
        names = [f"{quantity}_{joint}" for quantity in self.per_joint for joint in joints]
        columns = self.per_row | dict(zip(names, np.hstack([*self.per_joint.values()]).T, strict=True))
        header = sorted(columns, key=lambda name: name == "source_row")  # it comes last
        csv.writer(stream, lineterminator="\n").writerow(header)
        exact = dict.fromkeys(["row", "episode", "source_row", "plan_row"], "%d") | {"t": "%.6f"}
        formats = [exact.get(name, "%.7g") for name in header]
        if self.kind == "plan":  # a controller's interpolation divides rounding errors by the squared period
            formats = ["%.15f" if name == "t" else exact.get(name, "%s") for name in header]
        np.savetxt(stream, np.column_stack([columns[name] for name in header]), formats, ",")

    def save(self, path: PathArg, overwrite: bool) -> None:
        """As CSV if the name ends in .csv, and otherwise as HDF5."""
        if Path(path).suffix.lower() == ".csv":
            with result_path(path, overwrite) as scratch, scratch.open("w", encoding="utf-8") as stream:
                self.write_csv(stream)
        else:
            TABLE_FILES[self.kind].write(path, self.description, self.per_row | self.per_joint, overwrite)


def prediction_table(
    log: Log, rows: np.ndarray, prediction: Prediction, level: float, of: str = "tau"
) -> RowTable:
    """`rows` are the log's indices in the given one. A twin's prediction is `of` "q"."""
    quantities = ("mean", "std", "epistemic_std", "aleatoric_std")
    per_joint = {name: getattr(prediction, name) for name in quantities}
    per_joint["low"], per_joint["high"] = prediction.interval(level)
    description = _joint_attributes(log, of) | {"level": level}
    return RowTable("prediction", description, _row_columns(log, rows), per_joint)


def check_table(result: CheckResult) -> RowTable:
    log, prediction = result.log, result.prediction
    per_row = _row_columns(log, result.rows) | {"novelty": result.novelty, "novel": result.novel}
    per_joint = {"mean": prediction.mean, "std": prediction.std}
    if np.isfinite(result.limits).any() or result.replay:
        per_joint["risk"] = result.row_risk
    if result.measured is not None:
        per_row["anomalous"] = result.anomalous
        per_joint |= {"error": result.measured - prediction.mean, "alarm": result.anomalous_joints}
    description = _joint_attributes(log, "q" if result.replay else "tau") | {"limits": result.limits}
    return RowTable("check", description, per_row, per_joint)


def _joint_attributes(log: Log, predicted: str) -> dict:
    kind = "position_units" if predicted == "q" else "effort_units"
    return {"joint_names": log.joint_names, kind: getattr(log.joints, kind)}


def _row_columns(log: Log, rows: np.ndarray) -> dict[str, np.ndarray]:
    """`row` counts the rows that were read, and `source_row` those of the file, damaged ones too."""
    clock = {} if log.t is None else {"t": log.t}
    return {"row": rows, "episode": log.episode, **clock, "source_row": log.source_rows}
