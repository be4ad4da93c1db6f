"""One actuator of a compiled MuJoCo model: what its inputs mean, and the limits that they set."""

from typing import Any

import numpy as np

from robodyn.rigid.mjcf_linkage import import_mujoco
from robodyn.rigid.urdf_limits import FREE, Range, overlap, scaled

INPUT_BITS = {"pos": 1, "vel": 2, "ff": 4, "voltage": 8}  # of the actuators that take several inputs


class Actuator:
    """Its force is gain × input + bias[0] + bias[1] × length + bias[2] × speed, if it is `affine`.

    Attributes:
        output: its first row in MuJoCo's tables of forces, such as gears and lengths.
        controls: its entries of `ctrl`, by their meaning: "pos", "vel", "ff", "voltage", or else "ctrl".
    """

    def __init__(self, model: Any, number: int) -> None:
        mujoco, self.model, self.number = import_mujoco(), model, number
        self.name = mujoco.mj_id2name(model, mujoco.mjtObj.mjOBJ_ACTUATOR, number) or f"number {number + 1}"
        self.transmission = _kind(mujoco.mjtTrn, model.actuator_trntype[number])
        self.target = int(model.actuator_trnid[number, 0])
        self.dynamics = _kind(mujoco.mjtDyn, model.actuator_dyntype[number])
        self.law = _kind(mujoco.mjtGain, model.actuator_gaintype[number])
        self.gain = float(model.actuator_gainprm[number, 0])
        bias = _kind(mujoco.mjtBias, model.actuator_biastype[number])
        self.bias = model.actuator_biasprm[number, :3] * (bias == "affine")
        self.affine = (
            self.law == "fixed"
            and bias in ("none", "affine")
            and self.dynamics in ("none", "filter", "filterexact", "integrator")
            and model.actuator_plugin[number] < 0
        )
        # Before version 3.12, every actuator had one input and one output.
        self.output = int(model.actuator_outadr[number]) if hasattr(model, "actuator_outadr") else number
        first = int(model.actuator_ctrladr[number]) if hasattr(model, "actuator_ctrladr") else number
        meanings = ["ctrl"]
        if self.law in ("pid", "dcmotor") and hasattr(model, "actuator_ctrlspec"):
            meanings = [name for name, bit in INPUT_BITS.items() if model.actuator_ctrlspec[number] & bit]
        self.controls = {meaning: first + place for place, meaning in enumerate(meanings)}

    @classmethod
    def all_of(cls, model: Any) -> list["Actuator"]:
        return [cls(model, number) for number in range(len(model.actuator_trntype))]

    @property
    def on_joint(self) -> bool:
        """Whether its `target` is a joint."""
        return self.transmission in ("joint", "jointinparent")

    @property
    def enabled(self) -> bool:
        options, group = self.model.opt, int(self.model.actuator_group[self.number])
        if options.disableflags & int(import_mujoco().mjtDisableBit.mjDSBL_ACTUATION):
            return False
        return not (0 <= group <= 30 and options.disableactuator >> group & 1)

    @property
    def is_servo(self) -> bool:
        """Whether its input is a position or a speed, which it reaches with any force that it may use."""
        if self.affine:
            return bool(self.bias[1] < 0 or self.gain == -self.bias[2] > 0)
        return self.law == "pid" and bool(self.bias.any())

    def force_range(self) -> Range | None:
        """None if it depends on the state, as for a muscle, or a motor whose voltage is limited."""
        stated = self.stated_range("force", self.number)
        if self.is_servo or self.model.actuator_plugin[self.number] >= 0:
            return stated
        if self.law == "pid":
            return overlap(stated, self.control_range("ff"))
        if self.affine and not self.bias[1:].any():
            return overlap(stated, self._drive_range())
        inputs = [self.stated_range("act", self.number), *map(self.control_range, self.controls)]
        return stated if self.law != "muscle" and all(ends == FREE for ends in inputs) else None

    def length_range(self) -> Range:
        """The lengths that a position servo can be told to hold."""
        if self.affine and self.bias[1] < 0:
            return scaled(self._drive_range(), -1 / self.bias[1])
        return self.control_range("pos")

    def speed_range(self) -> Range:
        """The speeds that a velocity servo can be told to keep."""
        if self.affine and self.bias[1] < 0 and self.dynamics == "integrator":
            return scaled(self.control_range("ctrl"), -self.gain / self.bias[1])
        if self.affine and not self.bias[1] and self.bias[2] < 0:
            return scaled(self._drive_range(), -1 / self.bias[2])
        if self.law == "pid" and (slew := self.slew_rate):
            return -slew, slew
        return FREE if "pos" in self.controls else self.control_range("vel")

    @property
    def slew_rate(self) -> float:
        """The fastest that a PID controller moves its set-point, or zero for no limit."""
        return float(self.model.actuator_dynprm[self.number, 1]) * (self.dynamics == "pid")

    def control_range(self, meaning: str) -> Range:
        return self.stated_range("ctrl", self.controls[meaning]) if meaning in self.controls else FREE

    def stated_range(self, table: str, row: int) -> Range:
        """From the table for "force", "act" or "ctrl"."""
        low, high = getattr(self.model, f"actuator_{table}range")[row].tolist()
        return (low, high) if getattr(self.model, f"actuator_{table}limited")[row] else FREE

    def _drive_range(self) -> Range:
        """Of gain × input + bias[0]."""
        inputs = FREE if self.dynamics == "integrator" else self.control_range("ctrl")
        if self.dynamics != "none":
            inputs = overlap(inputs, self.stated_range("act", self.number))
        low, high = np.add(scaled(inputs, self.gain), self.bias[0]).tolist()
        return low, high


def _kind(enumeration: Any, value: int) -> str:
    """Such as "tendon" for mjTRN_TENDON."""
    return enumeration(value).name.partition("_")[2].lower()
