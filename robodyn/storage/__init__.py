"""Atomic, versioned files, and the rule for which of them may be replaced."""
