"""Check a planned motion against the robot's limits, and find the fastest timing of its path."""

import robodyn

model = robodyn.load("wam-model.h5")
plan = robodyn.read_log("wam-plan.csv")
print(robodyn.check(model, plan, limits="wam.urdf"))

fast = robodyn.retime(model, plan, limits="wam.urdf", risk=0.01)
print(f"The plan takes {plan.t[-1]:.2f} s, and its fastest timing {fast.t[-1]:.2f} s.")

# So fast a motion is unlike the fitted log. The risk already counts the wider error bars.
result = robodyn.check(model, fast, limits="wam.urdf", max_risk=0.01, warn_only=["novelty"])
if not result.ok:
    raise SystemExit(str(result))
print(f"The risk of exceeding a torque limit is {result.risk:.1%}.")
