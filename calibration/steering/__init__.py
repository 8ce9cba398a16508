"""The steered vehicle's calibration."""
