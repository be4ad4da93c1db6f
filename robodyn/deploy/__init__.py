"""The model outside torch: compiled for a control loop, and exported."""
