"""The settings of the learning loop."""

from dataclasses import dataclass
from typing import Any

from robodyn import defaults
from robodyn.bayes.arrays import seeded
from robodyn.control.cem import CEM
from robodyn.control.ilqr import ILQR
from robodyn.control.mppi import MPPI
from robodyn.control.risk import CVaR, Epistemic, Mean, Risk
from robodyn.errors import InputError
from robodyn.forward.arguments import require_counts

PLANNERS: dict[str, type[ILQR | MPPI | CEM]] = {"ilqr": ILQR, "mppi": MPPI, "cem": CEM}
RISKS: dict[str, Risk] = {"mean": Mean(), "cvar": CVaR(), "penalty": Epistemic(1.0), "bonus": Epistemic(-1.0)}
OWN = "own "  # starts the recorded name of an object that the user has passed


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that a run depends on besides its environment and its cost. One default serves every robot."""

    planner: str = defaults.PLANNER
    risk: str = defaults.RISK
    dynamics: str = "learned"
    horizon: int = defaults.HORIZON
    samples: int = defaults.SAMPLES
    particles: int = defaults.PARTICLES
    random_steps: int = defaults.RANDOM_STEPS  # actions are random until there are this many transitions
    max_steps: int = defaults.MAX_STEPS  # ends an episode that the environment does not
    terminal_weight: float = 10.0  # without a terminal cost, for how many steps a plan's last state counts
    mechanism: bool | dict[str, Any] = True  # as for `fit_forward`
    explore: bool = True  # plan each episode on one posterior sample of the physics
    avoid_failure: bool = True  # learn where episodes terminate
    refit_in_episodes: bool = True  # whenever the transitions have doubled, which makes the environment wait
    seed: int = 0

    def __post_init__(self) -> None:
        for kind, name, known in (("planner", self.planner, PLANNERS), ("risk", self.risk, RISKS)):
            if not isinstance(name, str) or not (name in known or name.startswith(OWN)):
                raise InputError(f"unknown {kind} {name!r}: choose from {', '.join(known)}")
        counts = "horizon", "samples", "particles", "random_steps", "max_steps"
        require_counts(**{name: getattr(self, name) for name in counts})
        for name in ("explore", "avoid_failure", "refit_in_episodes"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if not (isinstance(self.terminal_weight, int | float) and 0 <= self.terminal_weight < 1e6):
            raise InputError(f"terminal_weight must be a number of at least 0, not {self.terminal_weight!r}")
        seeded(self.seed)
