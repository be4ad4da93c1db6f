"""The settings of the learning loop."""

from dataclasses import dataclass

from robodyn import defaults
from robodyn.bayes.arrays import seeded
from robodyn.control.cem import CEM
from robodyn.control.mppi import MPPI
from robodyn.control.risk import CVaR, Epistemic, Mean, Risk
from robodyn.errors import InputError
from robodyn.forward.dynamics import require_counts

PLANNERS: dict[str, type[MPPI | CEM]] = {"mppi": MPPI, "cem": CEM}
RISKS: dict[str, Risk] = {"mean": Mean(), "cvar": CVaR(), "penalty": Epistemic(1.0), "bonus": Epistemic(-1.0)}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that a run depends on besides its environment and its cost. One default serves every robot."""

    planner: str = defaults.PLANNER
    risk: str = defaults.RISK
    horizon: int = defaults.HORIZON
    samples: int = defaults.SAMPLES
    particles: int = defaults.PARTICLES
    random_steps: int = defaults.RANDOM_STEPS  # episodes are random until there are this many transitions
    max_steps: int = defaults.MAX_STEPS  # ends an episode that the environment does not
    seed: int = 0

    def __post_init__(self) -> None:
        for kind, name, known in (("planner", self.planner, PLANNERS), ("risk", self.risk, RISKS)):
            if name not in known:
                raise InputError(f"unknown {kind} {name!r}: choose from {', '.join(known)}")
        counts = "horizon", "samples", "particles", "random_steps", "max_steps"
        require_counts(**{name: getattr(self, name) for name in counts})
        seeded(self.seed)
