"""The hydraulic loop's laws and shipped network."""
