"""`robodyn.forward_model`: a physical robot and a learned residual, from a fitted inverse model."""
