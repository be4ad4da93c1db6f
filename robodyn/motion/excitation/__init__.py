"""Designing the motion to record next."""
