"""The inverse model as C: what `predict` runs on the CPU, and what is exported."""
