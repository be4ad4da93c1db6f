"""Designing motion for a fitted model."""
