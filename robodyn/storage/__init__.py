"""Atomic, versioned files. Knows no robots."""
