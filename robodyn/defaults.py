"""Defaults that functions share with their commands, whose `--help` must not wait for NumPy or torch."""

MAX_GB = 2.0  # of data in one log file
INTERVAL_LEVEL = 0.95
EXCITATION_SECONDS, EXCITATION_RATE = 20.0, 100.0  # s, Hz

# The learning loop; see control/settings.py.
EPISODES, RANDOM_STEPS, MAX_STEPS = 10, 30, 1000
PLANNER, RISK, HORIZON, SAMPLES, PARTICLES = "ilqr", "mean", 20, 128, 5
