"""The checks for limits, anomalies and novelty."""
