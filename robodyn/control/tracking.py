"""Computed-torque tracking that stiffens where the model is unsure."""

import torch
from torch import Tensor, nn

from robodyn.bayes.arrays import as_tensor
from robodyn.bayes.prediction import Array
from robodyn.control.acceleration import per_joint, require_actuated
from robodyn.errors import InputError
from robodyn.models.adapt.tracker import Tracker
from robodyn.models.compiled_prediction import compiled_row, compiled_rows
from robodyn.models.inverse import InverseDynamics
from robodyn.models.rows import Rows


class ComputedTorque(nn.Module):
    """The model's effort along a reference, plus PD feedback.

    An effort that is wrong by σ leaves an error of about σ / stiffness. So each joint's stiffness is
    kp + σ / tolerance, with the model's standard deviation as σ: soft where the model knows the robot, and
    stiff where it does not. The damping rises with its square root, which keeps the damping ratio.

    Args:
        model: or a `Tracker`, which is used as it is at each call.
        kp, kd: the least gains, in the model's effort unit per rad or m, and per rad/s or m/s. Like
            `tolerance` and `effort_limits`, each is one positive number or one per joint.
        tolerance: in rad or m.
        max_gain: the stiffness stays under this many times kp, so choose it for stability. 1 fixes the gains.
        lead: the seconds from a measurement to the middle of the time in which its command acts: the delay
            plus half a control period. The feed-forward looks that far ahead.
        effort_limits: to clip the command to.
    """

    kp: Tensor
    kd: Tensor
    tolerance: Tensor
    effort_limits: Tensor

    def __init__(
        self,
        model: InverseDynamics | Tracker,
        kp: Array,
        kd: Array,
        *,
        tolerance: Array = 0.01,
        max_gain: float = 3.0,
        lead: float = 0.0,
        effort_limits: Array | None = None,
    ) -> None:
        super().__init__()
        require_actuated(model, "computed torque")
        if not (1 <= max_gain < torch.inf and 0 <= lead < torch.inf):
            raise InputError(f"max_gain must be at least 1 and lead at least 0, not {max_gain} and {lead}")
        limits = torch.finfo(torch.float32).max if effort_limits is None else effort_limits
        for name, values in {"kp": kp, "kd": kd, "tolerance": tolerance, "effort_limits": limits}.items():
            self.register_buffer(name, per_joint(name, values, model))
        self.model, self.max_gain, self.lead = model, max_gain, lead

    def forward(self, q: Array, qd: Array, q_ref: Array, qd_ref: Array, qdd_ref: Array) -> Array:
        """The command for a measured state and a reference, all (..., joints). It is never NaN.

        NumPy arrays must be finite, and give a NumPy array. Tensors are not checked, which would wait for
        the device: if the feed-forward or the feedback comes out as NaN or infinite, it is left out.
        """
        given = {"q": q, "qd": qd, "q_ref": q_ref, "qd_ref": qd_ref, "qdd_ref": qdd_ref}
        kp = self.kp
        if (row := compiled_row(self, ComputedTorque._command, kp, [*given.values()])) is not None:
            return row
        signals = [as_tensor(*pair, kp) for pair in given.items()]
        if signals[0].shape[-1:] != kp.shape or any(signal.shape != signals[0].shape for signal in signals):
            shapes = ", ".join(str(tuple(signal.shape)) for signal in signals)
            raise InputError(f"all five must have one shape, (..., {len(self.kp)} joints), and have {shapes}")
        (command,) = compiled_rows(self, ComputedTorque._command, signals) or self._command(*signals)
        tensors = any(isinstance(values, Tensor) for values in given.values())
        return command if tensors else command.numpy(force=True).astype(float)

    def _command(self, q: Tensor, qd: Tensor, q_ref: Tensor, qd_ref: Tensor, qdd_ref: Tensor) -> list[Tensor]:
        ahead = q_ref + self.lead * qd_ref + self.lead**2 / 2 * qdd_ref, qd_ref + self.lead * qdd_ref
        effort = self.model.core(Rows(*(signal.reshape(-1, len(self.kp)) for signal in (*ahead, qdd_ref))))
        mean, std = effort.mean.reshape(q.shape), effort.std.reshape(q.shape)
        gain = (1 + std / (self.tolerance * self.kp)).nan_to_num(self.max_gain).clamp_max(self.max_gain)
        feedback = gain * self.kp * (q_ref - q) + gain.sqrt() * self.kd * (qd_ref - qd)
        command = mean.nan_to_num(0, 0, 0) + self.model.core.scales.sign * feedback.nan_to_num(0, 0, 0)
        return [command.clamp(-self.effort_limits, self.effort_limits)]
