"""A robust H∞ steering controller for a vehicle, as a policy file."""
