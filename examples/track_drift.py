"""Follow a robot that drifts. Here, the elbow's torque sensor has gained an offset of 0.5 N m."""

import numpy as np

import robodyn

model, log = robodyn.load("wam-model.h5"), robodyn.read_log("simulated-fast.h5")
offset = np.array([0, 0, 0, 0.5])
drifted = robodyn.Log(t=log.t, q=log.q, qd=log.qd, tau=log.tau + offset, joint_names=log.joint_names)

tracker = robodyn.Tracker(model)
print("The frozen model", model.evaluate(drifted), sep="\n")
print("The tracker, a second ahead", tracker.evaluate(drifted), sep="\n")
tracker.observe(drifted)
print(tracker.drift)
