"""Tracking on the simulated WAM: learned feed-forward against exact gravity compensation, at equal gains."""

from functools import partial

import gymnasium
import numpy as np
import torch
from runs import SEEDS, kept, print_table

from control.wam import KD, KP, LEAD, RANGES, ROBOT, slow_model
from robodyn.control import ComputedTorque
from robodyn.sim.motion import from_rest, random_waves

SECONDS = 10


def with_gravity(
    q: np.ndarray, qd: np.ndarray, q_ref: np.ndarray, qd_ref: np.ndarray, _: np.ndarray
) -> np.ndarray:
    weight = ROBOT.plant.robot.bias(torch.from_numpy(q), torch.zeros(4, dtype=torch.float64)).numpy()
    return weight + KP * (q_ref - q) + KD * (qd_ref - qd)


def errors(seed: int) -> dict[str, float]:
    """The root mean square over time and joints, in rad, on motion 2.5 times as fast as the model's log."""
    model, env = slow_model(seed), gymnasium.make("robodyn/WAMTrack-v0").unwrapped
    motion = from_rest(random_waves(RANGES, reach=0.6, hertz=0.5, rng=np.random.default_rng(100 + seed)))
    reference = np.stack(motion(np.arange(0, SECONDS, env.dt)), 1)
    controllers = {
        "PD, exact gravity compensation": with_gravity,
        "PD, learned feed-forward": ComputedTorque(model, KP, KD, lead=LEAD, max_gain=1),
        "The same, with gains that rise with uncertainty": ComputedTorque(model, KP, KD, lead=LEAD),
    }
    found = {}
    for name, controller in controllers.items():
        info, misses = env.reset(seed=seed, options={"q": reference[0, 0]})[1], []
        for target in reference:
            misses.append(info["q"] - target[0])
            info = env.step(controller(info["q"], info["qd"], *target))[4]
        found[name] = np.sqrt(np.mean(np.square(misses)))
    return found


def main() -> None:
    torch.set_num_threads(1)
    found = [kept(f"tracking-{seed}", partial(errors, seed)) for seed in SEEDS]
    values = np.array([list(seed.values()) for seed in found]).T
    rows = [
        [name, f"{1000 * row.mean():.1f}", f"{(row / values[0]).min():.2f}–{(row / values[0]).max():.2f}"]
        for name, row in zip(found[0], values, strict=True)
    ]
    print_table(["Controller", "RMS error, mrad", "Against the first, over seeds"], rows)


if __name__ == "__main__":
    main()
