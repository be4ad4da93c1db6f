"""The inverse dynamics model: fitting, calibration, metrics and model files."""
