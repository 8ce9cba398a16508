"""The hydraulic rig's calibration."""
