"""The calibration of a rig."""
