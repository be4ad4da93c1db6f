"""The default model with one part taken out at a time."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from tasks import Split
from torch import Tensor

from robodyn import Prediction
from robodyn.models.calibration import Calibration
from robodyn.models.fit.recipe import Recipe, fit_recipe
from robodyn.models.rows import Rows
from robodyn.models.spec import CalibrationSpec
from robodyn.models.terms.drive import DriveSpec
from robodyn.models.terms.joint_residual import JointResidual, JointResidualSpec
from robodyn.models.terms.residual import ResidualTerm
from robodyn.models.terms.rigid_body import RigidBodySpec
from robodyn.models.terms.robot_residual import RobotResidual, RobotResidualSpec


class Unfading(ResidualTerm):
    """A residual whose variance ratio is 1 everywhere."""

    def mean_and_ratio(self, output: Tensor) -> tuple[Tensor, Tensor]:
        mean, ratio = super().mean_and_ratio(output)
        return mean, torch.zeros_like(ratio) + 1


class UnfadingJointSpec(JointResidualSpec, tag="unfading_joint", frozen=True): ...


class UnfadingRobotSpec(RobotResidualSpec, tag="unfading_robot", frozen=True): ...


class UnfadingJoint(Unfading, JointResidual, spec=UnfadingJointSpec): ...


class UnfadingRobot(Unfading, RobotResidual, spec=UnfadingRobotSpec): ...


RECIPES = {
    "nothing": Recipe(),
    "the joints' LDGBLLs": Recipe().without("joint_residual"),
    "the robot's LDGBLL": Recipe().without("robot_residual"),
    "both LDGBLLs": Recipe().without("joint_residual", "robot_residual"),
    "their variance (no fading)": Recipe(
        terms=(RigidBodySpec(), DriveSpec(), UnfadingJointSpec(), UnfadingRobotSpec())
    ),
    "static friction at rest": Recipe(
        terms=(RigidBodySpec(), DriveSpec(breakaway_speed=0), JointResidualSpec(), RobotResidualSpec())
    ),
    "caution in new poses": Recipe(calibration=CalibrationSpec(new_pose_factor=1)),
    "the LD prior": Recipe(schedule=lambda schedule: replace(schedule, derivative_prior=None)),
    "tempering": Recipe(tempered=False),
    "the rigid-body chain": Recipe().without("rigid_body"),
}
IN_SAMPLE, UNFITTED = "held-out regions (calibrated on training rows)", "calibration (its priors alone)"
NAMES = (*RECIPES, IN_SAMPLE, UNFITTED)


def predictions(split: Split, seed: int, device: str) -> Iterator[tuple[str, Prediction]]:
    """For each of NAMES, the prediction of the model without it."""
    models = {name: fit_recipe(recipe, split.train, seed, device=device) for name, recipe in RECIPES.items()}
    whole = models["nothing"].core
    train, test = (Rows.of(log, whole.anchor) for log in (split.train, split.test))
    for name, model in models.items():
        yield name, model.core(test)
    calibration, parts = Calibration(whole.spec).to(device), whole.term_sum(test)
    yield UNFITTED, calibration(parts)
    yield IN_SAMPLE, calibration.fit([(whole.term_sum(train), train.effort)], range(test.q.shape[1]))(parts)
