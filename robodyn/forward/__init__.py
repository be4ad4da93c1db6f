"""Forward dynamics, for planners."""
