"""Robot inverse dynamics learned from logs, with uncertainty that holds outside the training data."""
