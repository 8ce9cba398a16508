"""Simulated data for the adhesion classifier, its training and its scores."""
