"""What is chosen on dev rows: calibration and thresholds."""
