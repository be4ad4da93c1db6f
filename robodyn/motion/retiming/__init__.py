"""The fastest timing of a given path."""
