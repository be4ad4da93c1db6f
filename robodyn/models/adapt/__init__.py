"""Changing a fitted model as the robot changes."""
