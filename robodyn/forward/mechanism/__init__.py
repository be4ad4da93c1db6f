"""Forward dynamics of a mechanism that is found in transitions. `fitting.py` reads as the recipe."""
