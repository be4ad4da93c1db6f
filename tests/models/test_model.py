import ast
from pathlib import Path

import numpy as np

import robodyn
from robodyn.models.fit import recipe


def test_other_folders_keep_to_the_models_interface():
    package = Path(robodyn.__file__).parent
    used = {
        node.attr
        for path in set(package.rglob("*.py")) - set(package.glob("models/**/*.py"))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute)
    }
    assert "core" in used and not used & {"term_sum", "calibration"}


def test_a_model_works_without_the_drive_and_calls_nothing_familiar_without_the_robots_residual(arm, quick):
    log = robodyn.Log(**arm(rows=300))
    model = recipe.fit_recipe(recipe.DEFAULT_RECIPE.without("rigid_body", "robot_residual"), log)
    assert np.all(robodyn.check(model, log).novel)
    model = recipe.fit_recipe(recipe.DEFAULT_RECIPE.without("drive", "joint_residual"), log)
    metrics = model.evaluate(robodyn.Log(**arm(seed=1)))
    assert metrics.coverage > 0.85 and metrics.rmse < 0.5
