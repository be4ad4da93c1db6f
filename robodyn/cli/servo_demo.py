"""`robodyn demo --servos`: the files of the tutorial on servos."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from robodyn.cli.demo_files import plan_text, write_unless_edited
from robodyn.cli.outputs import files_in_folder, make_folder
from robodyn.errors import InputError
from robodyn.logs.log import Log
from robodyn.sim.servo_arm import ServoArm
from robodyn.storage.atomic import atomic_path

FILES = {
    "train": "servo-train",
    "test": "servo-test",
    "bumped": "servo-bumped",
    "urdf": "servo-arm.urdf",
    "plan": "servo-plan.csv",
}
NEXT_COMMAND = f"robodyn fit {FILES['train']} --urdf {FILES['urdf']} -o twin.h5"
ROBOT_TYPE = "robodyn's simulated arm, with the encoders of an SO-101"
PUSH = 0.6  # N m, at the elbow from 5 to 6 s


def write_servo_demo(folder: str, seed: int, force: bool) -> dict[str, str]:
    """Three LeRobot data sets of a simulated arm, its URDF and a plan. Returns their paths by role."""
    paths = files_in_folder(folder, FILES)
    arm = ServoArm()
    rng = np.random.default_rng(seed)
    _write_data_set(paths["train"], [arm.record(arm.random_targets(15, rng)) for _ in range(4)], force)
    _write_data_set(paths["test"], [arm.record(arm.random_targets(12, rng))], force)

    targets = arm.random_targets(12, rng)
    pushes = np.zeros_like(targets)
    pushes[round(5 / arm.period) : round(6 / arm.period), arm.names.index("elbow")] = PUSH
    _write_data_set(paths["bumped"], [arm.record(targets, pushes)], force)

    t = np.arange(round(4 / arm.period)) * arm.period
    q = np.outer(np.cos(np.pi * t / 2), [-0.3, -0.2, 0.2])
    write_unless_edited(paths["plan"], plan_text(t, q, arm.names), force)
    write_unless_edited(paths["urdf"], arm.urdf.read_text(encoding="utf-8"), force)
    return paths


def _write_data_set(folder: str, episodes: Sequence[Log], force: bool) -> None:
    """As much of LeRobot's version 3 as holds the motion, in degrees."""
    info = Path(folder, "meta/info.json")
    data = Path(folder, "data/chunk-000/file-000.parquet")
    ours = info.is_file() and ROBOT_TYPE.encode() in info.read_bytes()
    if (info.exists() or data.exists()) and not ours and not force:
        raise InputError(
            f"{folder} holds another data set: choose another folder, or replace it with --force"
        )
    table = pd.concat(map(_frames, episodes, range(len(episodes))))
    joints = {"dtype": "float32", "names": [f"{name}.pos" for name in episodes[0].joint_names]}
    description = {
        "codebase_version": "v3.0",
        "robot_type": ROBOT_TYPE,
        "fps": round(1 / table["timestamp"].iloc[1]),
        "total_frames": len(table),
        "features": {"action": joints, "observation.state": joints},
    }
    make_folder(info.parent)
    make_folder(data.parent)
    with atomic_path(info) as scratch:
        scratch.write_text(json.dumps(description, indent=2), encoding="utf-8")
    try:
        with atomic_path(data) as scratch:
            table.to_parquet(scratch, index=False)
    except ImportError as error:
        raise InputError("LeRobot data sets need pyarrow: pip install 'robodyn[parquet]'") from error


def _frames(log: Log, episode: int) -> pd.DataFrame:
    assert log.target is not None
    return pd.DataFrame(
        {
            "action": list(np.degrees(log.target).astype(np.float32)),
            "observation.state": list(np.degrees(log.q).astype(np.float32)),
            "timestamp": log.t,
            "frame_index": np.arange(len(log)),
            "episode_index": episode,
        }
    )
