"""Read a robot's physical parameters, write them into its URDF, and weigh a payload."""

import numpy as np

import robodyn

model = robodyn.fit(robodyn.read_log("simulated-slow.h5"), urdf="wam.urdf")
print(model.mechanism.parameters.loc["elbow"])
print("Gravity torques in N m:", model.mechanism.gravity(np.array([0.0, 0.5, 0.0, 1.2])))
robodyn.export(model, "example-identified.urdf")

load = robodyn.identify_payload(model, robodyn.read_log("simulated-payload.h5"))
print(f"The payload weighs {load.mass:.2f} ± {load.mass_std:.2f} kg")
