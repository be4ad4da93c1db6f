"""Predictions as a table with a row per sample: CSV, HDF5 or plain data. See docs/model-format.md."""

import csv
from pathlib import Path
from typing import TextIO

import numpy as np

from robodyn.bayes.prediction import Prediction
from robodyn.errors import InputError
from robodyn.files import PathArg, atomic_path, create_versioned, refuse_other_kind
from robodyn.logs.joints import Joints
from robodyn.logs.prepare import Prepared

FORMAT_VERSION = 1


class PredictionTable:
    """`row` is each sample's index in the log as it was read; preparation may have left some out."""

    def __init__(self, prepared: Prepared, prediction: Prediction, level: float) -> None:
        self.joints: Joints = prepared.log.joints
        self.level = level
        clock = {} if prepared.log.t is None else {"t": prepared.log.t}
        self.per_row = {"row": prepared.rows, "episode": prepared.log.episode, **clock}
        self.per_joint = {
            name: getattr(prediction, name) for name in ("mean", "std", "epistemic_std", "aleatoric_std")
        }
        self.per_joint["low"], self.per_joint["high"] = prediction.interval(level)

    @property
    def description(self) -> dict:
        return {
            "joint_names": self.joints.names,
            "effort_units": self.joints.effort_units,
            "level": self.level,
        }

    def as_dict(self) -> dict:
        return self.description | {
            name: values.tolist() for name, values in (self.per_row | self.per_joint).items()
        }

    def write_csv(self, stream: TextIO) -> None:
        # The quantity comes first, so that no joint's name can start a formula in a spreadsheet.
        names = [f"{quantity}_{joint}" for quantity in self.per_joint for joint in self.joints.names]
        csv.writer(stream, lineterminator="\n").writerow([*self.per_row, *names])
        formats = ["%.6f" if name == "t" else "%d" for name in self.per_row] + ["%.7g"] * len(names)
        np.savetxt(stream, np.column_stack([*self.per_row.values(), *self.per_joint.values()]), formats, ",")

    def save(self, path: PathArg) -> None:
        suffix = Path(path).suffix.lower()
        if suffix == ".csv":
            with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8") as stream:
                self.write_csv(stream)
        elif suffix in (".h5", ".hdf5"):
            refuse_other_kind(path, "prediction")
            with create_versioned(path, "prediction", FORMAT_VERSION) as file:
                file.attrs.update(self.description)
                file.update(self.per_row | self.per_joint)
        else:
            raise InputError(f"the output's name must end in .csv, .h5 or .hdf5, and {path} does not")
