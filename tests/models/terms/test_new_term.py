"""A term that is defined in this file alone goes through everything that a model can do."""

import ctypes
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch

import robodyn
from robodyn.models.fit import recipe
from robodyn.models.rows import Rows
from robodyn.models.spec import TermSpec
from robodyn.models.terms.base import LinearTerm, VariancePart

SIGNALS = ("q", "qd", "qdd")


class DragSpec(TermSpec, tag="drag", frozen=True):
    power: int = 3


class Drag(LinearTerm, spec=DragSpec):
    size = 1
    variance_parts = (VariancePart("turbulence", 0.1),)

    def columns(self, rows, scales):
        return ((rows.qd / scales.speed) ** self.spec.power * scales.effort).T[:, None]

    def variances(self, rows, scales, noise):
        return {"turbulence": (rows.qd / scales.speed).square() * noise}


class ColdStartSpec(TermSpec, tag="cold_start", frozen=True):
    pass


class ColdStart(LinearTerm, spec=ColdStartSpec):
    """An offset that fades in the first episode's first seconds. Predictions are for the warm robot."""

    size = 1

    def columns(self, rows, scales):
        if rows.t is None:
            return torch.zeros_like(rows.q).T[:, None]
        return ((-rows.t / 5).exp().float() * (rows.episode == 0) * scales.effort[:, None])[:, None]


def fit_with(term, log):
    linear = recipe.Recipe().without("joint_residual", "robot_residual")
    return recipe.fit_recipe(replace(linear, terms=(*linear.terms, term)), log)


def test_it_is_fitted_saved_loaded_updated_and_exported(arm, tmp_path):
    def under_water(drag, **motion):
        signals = arm(**motion)
        return signals | {"tau": signals["tau"] + drag * signals["qd"] ** 5}

    test = under_water(0.1, seed=1)
    state = [test[name] for name in SIGNALS]
    fit_with(DragSpec(power=5), robodyn.Log(**under_water(0.1))).save(tmp_path / "arm.h5")
    model = robodyn.load(tmp_path / "arm.h5")
    assert model.core.spec.terms[-1] == DragSpec(power=5)
    assert model.evaluate(robodyn.Log(**test)).rmse < 0.08

    model.update(robodyn.Log(**under_water(0.3, seed=2)), half_life=50)
    drag = model.core.effort_parts(Rows(*torch.tensor(np.array(state)).float()))["drag"]
    assert (drag.numpy() * test["qd"] ** 5).sum() / (test["qd"] ** 10).sum() == pytest.approx(0.3, rel=0.05)

    robodyn.export(model, tmp_path / "arm.c")
    subprocess.run(["cc", "-shared", "-fPIC", "arm.c", "-o", "arm.so", "-lm"], cwd=tmp_path, check=True)
    fastest, result = np.abs(test["qd"]).sum(1).argmax(), np.zeros(9, "f4")
    row = [signal[fastest].astype("f4") for signal in state]
    assert ctypes.CDLL(tmp_path / "arm.so").arm_predict(*(a.ctypes for a in (*row, result))) == 0
    expected = model.double().predict(*row)
    np.testing.assert_allclose(result[:4], np.r_[expected.mean, expected.std], rtol=1e-3)


def test_it_can_see_time_and_episodes(arm):
    cold, warm = arm(), arm(seed=1)
    cold["tau"] = cold["tau"] + 3 * np.exp(-cold["t"] / 5)[:, None]
    model = fit_with(ColdStartSpec(), [robodyn.Log(**cold), robodyn.Log(**warm)])
    assert model.evaluate(robodyn.Log(**arm(seed=2))).rmse < 0.07
