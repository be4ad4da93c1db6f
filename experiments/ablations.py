"""The default model with one part taken out at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from tasks import Split

from robodyn import Prediction
from robodyn.bayes.arrays import seeded
from robodyn.models.block_training import Recipe
from robodyn.models.blocks import Parts
from robodyn.models.calibration import Calibration
from robodyn.models.fleet import Fleet
from robodyn.models.stages import HeldOut, set_up
from robodyn.models.survey import survey
from robodyn.models.workers import workers

DEFAULT = Recipe()


def without_residuals(parts: Parts, joint: bool, robot: bool) -> Parts:
    gone = torch.tensor([joint, robot], device=parts.residual.device)
    return parts._replace(
        residual=parts.residual.masked_fill(gone, 0), strangeness=parts.strangeness.masked_fill(gone, 1)
    )


# These hide something from the calibration, which is then fitted anew.
HIDDEN: dict[str, Callable[[Parts], Parts]] = {
    "nothing": lambda parts: parts,
    "the joints' LDGBLLs": lambda parts: without_residuals(parts, True, False),
    "the robot's LDGBLL": lambda parts: without_residuals(parts, False, True),
    "both LDGBLLs": lambda parts: without_residuals(parts, True, True),
    "their variance (no fading)": lambda parts: parts._replace(
        strangeness=torch.ones_like(parts.strangeness)
    ),
    "static friction at rest": lambda parts: parts._replace(static_friction=0 * parts.static_friction),
    "caution in new poses": lambda parts: parts._replace(overreach=0 * parts.overreach),
}
# These need a training of their own: whether there is a chain, and the recipe.
RETRAINED = {
    "the LD prior": (
        True,
        Recipe(
            joint=replace(DEFAULT.joint, derivative_prior=None),
            robot=replace(DEFAULT.robot, derivative_prior=None),
        ),
    ),
    "tempering": (True, Recipe(tempered=False)),
    "the rigid-body chain": (False, DEFAULT),
}
IN_SAMPLE, UNFITTED = "held-out regions (calibrated on training rows)", "calibration (its priors alone)"
NAMES = (*HIDDEN, *RETRAINED, IN_SAMPLE, UNFITTED)


def predictions(split: Split, seed: int, device: str) -> Iterator[tuple[str, Prediction]]:
    """For each of NAMES, the prediction of the model without it. All share one kinematic search."""
    state = [
        torch.tensor(signal, device=device).float()
        for signal in (split.test.q, split.test.qd, split.test.qdd)
    ]
    with workers(torch.device(device), 0, progress=False) as team:
        problems = {
            physics: set_up(survey(split.train, Fleet()), None, physics, torch.device(device), Fleet())
            for physics in (True, False)
        }
        problem, generator = problems[True], seeded(seed)
        table, after_search = problem.find_kinematics(generator, team), generator.get_state()

        blocks, held_out, _ = problem.train(table, DEFAULT, generator, team)
        parts = blocks(*state)
        for name, hide in HIDDEN.items():
            yield (
                name,
                problem.calibrate([HeldOut(hide(seen), tau) for seen, tau in held_out.values()])(hide(parts)),
            )
        yield IN_SAMPLE, problem.calibrate([HeldOut(blocks(*problem.rows.state), problem.measured)])(parts)
        yield UNFITTED, Calibration(problem.structure.joints).to(device)(parts)

        for name, (physics, recipe) in RETRAINED.items():
            blocks, held_out, _ = problems[physics].train(
                table, recipe, generator.set_state(after_search), team
            )
            yield name, problems[physics].calibrate(list(held_out.values()))(blocks(*state))
