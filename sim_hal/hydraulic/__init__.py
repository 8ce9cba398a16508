"""The simulated cylinder, its pump and its channels."""
