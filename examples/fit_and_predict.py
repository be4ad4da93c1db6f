"""Fit a model on one log, score it on another, and predict the torques of one state."""

import numpy as np

import robodyn

model = robodyn.fit(robodyn.read_log("simulated-slow.h5"), urdf="wam.urdf")  # the URDF is optional
print(model.summary)
print(model.evaluate(robodyn.read_log("simulated-fast.h5")))
model.save("example-model.h5")

prediction = model.predict(q=np.array([0.0, 0.5, 0.0, 1.2]), qd=np.full(4, 0.3), qdd=np.zeros(4))
for name, low, high in zip(model.joints.names, *prediction.interval(0.95), strict=True):
    print(f"{name}: {low:.2f} to {high:.2f} N m")
