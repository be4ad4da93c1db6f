"""Planning, tracking and the learning loop, mostly on simulated robots."""
