"""The hydraulic mode-selection loop."""
