"""A fitted model as a physical robot: its links, its payload and the forces on it."""
