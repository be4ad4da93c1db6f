"""Rigid-body chains. Knows no statistics."""
