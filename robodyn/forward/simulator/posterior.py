"""Other robots that the log allows. Every sample has links and drives that could exist."""

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn

from robodyn.models.physical.estimation import DRIVE_PARAMETERS
from robodyn.rigid.inertia import parameters_of, pseudo_inertia, upper_root
from robodyn.rigid.spatial import LINK_PARAMETERS
from robodyn.robot.robot import Robot

# A link with the pseudo-inertia U Uᵀ becomes U (1 + E) Uᵀ, which is possible while the strain E is under 1.
LARGEST_STRAIN = 0.9
STRAIN_WIDTH = 0.15  # the most that one of its ten entries may vary, so that samples seldom reach that
DRIVE_WIDTH = 0.5  # likewise for a drive's parameter, relative to its value
FRICTION_DRIFT = 0.1  # the share by which friction differs from one recording to the next, as with warmth
DISAGREEMENT = 0.4  # the share of a change from the estimate that is in doubt


class RobotPosterior(nn.Module):
    """A Gaussian around a robot's values. It is linear, so combinations that the log fixed stay fixed."""

    spread: Tensor  # (values, draws): the change of the flattened values for each standard normal draw
    width: Tensor  # (), a factor on the draws
    strains: Tensor  # (10 × links, draws): the links' strains for each draw

    def __init__(self, robot: Robot, links: int) -> None:
        """The first draws are for the estimate's covariance, and the others for `doubt_drives`."""
        super().__init__()
        self.drives = [(name, motor) for motor in range(robot.joints) for name in DRIVE_PARAMETERS]
        self.estimated = LINK_PARAMETERS * links + len(self.drives) if links else 0
        self.draw_size = draws = self.estimated + len(self.drives)
        values = len(robot.flattened(robot.values))
        self.register_buffer("spread", torch.zeros(values, draws, dtype=torch.float64))
        self.register_buffer("width", torch.ones((), dtype=torch.float64))
        self.register_buffer("strains", torch.zeros(LINK_PARAMETERS * links, draws, dtype=torch.float64))

    def set(self, robot: Robot, covariance: np.ndarray) -> None:
        """From the covariance of the links' parameters, and then of each motor's DRIVE_PARAMETERS."""
        values = {name: value.numpy() for name, value in robot.values.items()}
        roots = upper_root(pseudo_inertia(values["inertial"]) + 1e-12 * np.eye(4))[:, None]
        strained = parameters_of(roots @ _unit_strains() @ roots.swapaxes(2, 3)).swapaxes(1, 2)
        sizes = np.array([values[name][motor] for name, motor in self.drives])
        sizes += 0.01 * np.sqrt(covariance.diagonal()[-len(sizes) :]) + 1e-30  # for those that are zero
        widest = block_diag(*STRAIN_WIDTH * strained, *DRIVE_WIDTH * sizes)
        # The product of two Gaussians: the estimate's, and that of the widths.
        narrowing = np.linalg.inv(widest)
        variances, axes = np.linalg.eigh(narrowing @ covariance @ narrowing.T)
        root = axes * np.sqrt(1 - 1 / (1 + variances.clip(0)))
        rows = [*range(len(self.strains)), *self._drive_rows(robot)]
        self.spread[rows, : self.estimated] = torch.tensor(widest @ root)
        self.strains[:, : self.estimated] = torch.tensor(STRAIN_WIDTH * root[: len(self.strains)])

    def doubt_drives(self, robot: Robot, estimated: Tensor) -> None:
        """Add the drift of friction, and some of the drives' difference from those `estimated`."""
        rows, values = self._drive_rows(robot), robot.flattened(robot.values)
        drift = values.new_tensor([FRICTION_DRIFT * name.endswith("friction") for name, _ in self.drives])
        std = torch.hypot(drift * values[rows], DISAGREEMENT * (values - estimated)[rows])
        self.spread[rows, self.estimated :] = std.diag()

    def sample(self, robot: Robot, draws: Tensor) -> dict[str, Tensor]:
        """The values of a robot for each row of standard normal draws (particles, draws)."""
        draws = self.width * draws
        if len(self.strains):
            strain = (draws @ self.strains.T).unflatten(1, (-1, LINK_PARAMETERS)).norm(dim=2).amax(1, True)
            draws = draws * (LARGEST_STRAIN / strain.clamp_min(LARGEST_STRAIN))
        values, changes = robot.values, robot.named(draws @ self.spread.T)
        drives = {each.name: each.possible(values[each.name], changes[each.name]) for each in robot.declared}
        return {"inertial": values["inertial"] + changes["inertial"], **drives}

    def effort_spread(self, robot: Robot, q: Tensor, qd: Tensor, qdd: Tensor) -> Tensor:
        """(rows, joints, draws): the change of the effort for each draw."""
        values, changes = robot.values, robot.named(self.width * self.spread.T)
        spread = robot.links.regressor(q, qd, qdd) @ changes["inertial"].flatten(1).T
        effort = robot.actuator_effort(values, q, qd, qdd)
        for name in (parameter.name for parameter in robot.declared if parameter.prior):
            slope = robot.actuator_effort({**values, name: values[name] + 1}, q, qd, qdd) - effort
            spread = spread + robot.at_joints(slope[:, None] * changes[name]).mT
        return spread

    def _drive_rows(self, robot: Robot) -> list[int]:
        places = robot.named(torch.arange(len(self.spread)))
        return [int(places[name][motor]) for name, motor in self.drives]


def _unit_strains() -> np.ndarray:
    """An orthonormal basis (10, 4, 4) of the symmetric matrices."""
    basis = np.zeros((LINK_PARAMETERS, 4, 4))
    for unit, row, column in zip(basis, *np.triu_indices(4), strict=True):
        unit[row, column] = unit[column, row] = 1 if row == column else 0.5**0.5
    return basis
