"""The calibration of a vehicle."""
