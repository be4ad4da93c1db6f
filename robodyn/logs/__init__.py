"""Telemetry logs: reading, preparing and storing them. Free of torch."""
