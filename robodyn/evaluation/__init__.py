"""Scoring predictions, and choosing the rows to score them on."""
