"""Fits the vehicle to logged runs. docs/own-vehicle.md describes it."""
