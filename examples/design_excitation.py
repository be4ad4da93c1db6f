"""Design the motion that would teach a model most. Check it for collisions before a robot runs it."""

import robodyn

design = robodyn.excite(robodyn.load("wam-model.h5"), limits="wam-limits.toml", speeds=2, seconds=4)
design.log.save("example-excitation.h5")
print(f"It teaches {design.information:.0f} nats, at a risk of {design.risk:.1%} of exceeding a limit.")
