"""The terms whose efforts add up to a model's. `base` says how to write one."""

from robodyn.models.terms.coupled_drive import CoupledDriveSpec
from robodyn.models.terms.drive import DriveSpec
from robodyn.models.terms.joint_residual import JointResidualSpec
from robodyn.models.terms.rigid_body import RigidBodySpec
from robodyn.models.terms.robot_residual import RobotResidualSpec

DEFAULT_TERMS = RigidBodySpec(), DriveSpec(), CoupledDriveSpec(), JointResidualSpec(), RobotResidualSpec()
