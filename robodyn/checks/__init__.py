"""Torque risk checks: before a motion runs, after it ran, and live."""
