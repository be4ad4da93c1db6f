"""From each released version of the model file to the next.

The numbers here are the constants that the older version took from its source. They never change.
"""

import numpy as np

from robodyn.rigid.veiled_paths import veil, veil_in_xml
from robodyn.storage.versioned import Arrays


def _add_baseline_and_payload(header: dict, arrays: Arrays) -> tuple[dict, Arrays]:
    baseline = {"novelty_threshold": 5.0, "period": 0.01, "correlation": None}
    scale = arrays["blocks.physics.inertial_scale"]
    no_payload = np.zeros((len(scale), len(scale)), scale.dtype)
    return header | {"baseline": baseline}, arrays | {"blocks.physics.payload_covariance": no_payload}


def _name_the_terms(header: dict, arrays: Arrays) -> tuple[dict, Arrays]:
    old = header.pop("structure")
    terms = [
        *[{"term": "rigid_body"}] * old["rigid"],
        {"term": "drive", "friction_speeds": [0.01, 0.05, 0.25, 1.0], "lag_speeds": [0.1, 0.5]}
        | {"ripple_orders": [1, 2, 4], "breakaway_speed": 0.3, "rest_speed": 0.01, "reversal_speed": 0.1},
        {"term": "joint_residual", "hidden": old["joint_hidden"], "activation": "tanh"}
        | {"switch_off_ratio": None, "speed_gain": 3.0, "direction_speed": 0.02},
        {"term": "robot_residual", "hidden": old["robot_hidden"], "activation": "silu"}
        | {"switch_off_ratio": 15.0, "unexplained_ratio": 5.0},
    ]
    header["spec"] = {
        "topology": {key: old[key] for key in ("parents", "prismatic", "actuated")}
        | {"continuous": old["free"]},
        "terms": terms,
        "calibration": {
            "ratio_offset": 0.5,
            "new_pose_distance": 0.1,
            "new_pose_factor": 2.25,
            "least_range": 0.01,
        },
        "most_counted_rows": 50_000,
    }
    header["payload_factor"] = [1.0] * len(header["dof"])
    header["baseline"]["lags"] = [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024]

    prefixes = {
        **{f"blocks.physics.{n}": f"terms.rigid_body.{n}" for n in ("chain", "gain", "inertial_scale")},
        "blocks.physics.static_friction": "terms.drive.static_friction",
        "blocks.physics.payload_covariance": "posterior.added_covariance",
        "blocks.physics.": "posterior.",
        "blocks.scales.": "scales.",
        "blocks.joint.": "terms.joint_residual.",
        "blocks.robot.": "terms.robot_residual.",
    }
    renamed = {"moments": arrays["moments"], "scales.sign": np.ones_like(arrays["blocks.scales.load"])}
    renamed["posterior.widening"] = np.ones((), arrays["blocks.scales.load"].dtype)
    for name, values in arrays.items():
        if prefix := next(filter(name.startswith, prefixes), None):
            renamed[prefixes[prefix] + name.removeprefix(prefix)] = values
    if not old["rigid"]:
        del renamed["terms.rigid_body.gain"], renamed["terms.rigid_body.inertial_scale"]
    residuals = "joint_residual robot_residual"
    aleatoric = "noise rest reversal acceleration shaking"
    parts = f"{aleatoric} weights joint_novelty robot_novelty unexplained disagreement"
    tables = [
        ("trust", "trust", residuals),
        ("fading", "fading", residuals),
        ("coefficients", "scale", parts),
    ]
    for table, group, names in tables:
        for name, column in zip(names.split(), arrays[f"calibration.{table}"].T, strict=True):
            renamed[f"calibration.{group}.{name}"] = column
    return header, renamed


def _veil_the_paths(header: dict, arrays: Arrays) -> tuple[dict, Arrays]:
    """Version 3 stored absolute paths. It also took no hard acceleration for a new pose."""
    header["spec"]["calibration"]["hard_acceleration"] = None
    if description := header.get("description"):
        description["path"] = veil(description["path"])
        description["urdf"] = veil_in_xml(description["urdf"])
        description["mjcf"] = description["mjcf"] and veil_in_xml(description["mjcf"])
    return header, arrays


def _complete_the_baseline(header: dict, arrays: Arrays) -> tuple[dict, Arrays]:
    """A model that was first fitted as version 1 or 2 has no ranges, even if it was saved again later."""
    baseline = header["baseline"]
    if baseline.get("position_ranges") is not None:
        return header, arrays
    ends = np.c_[arrays["scales.lowest"], arrays["scales.highest"]]
    one_turn = np.add.outer(arrays["scales.centre"].astype(float), [-np.pi, np.pi])
    continuous = np.array(header["spec"]["topology"]["continuous"])
    baseline["position_ranges"] = np.where(continuous[:, None], one_turn, ends).tolist()
    baseline["guessed_ranges"] = np.flatnonzero(continuous).tolist()
    baseline["guessed_threshold"] = baseline["novelty_threshold"] == 5.0 and baseline["correlation"] is None
    return header, arrays


MIGRATIONS = _add_baseline_and_payload, _name_the_terms, _veil_the_paths, _complete_the_baseline
