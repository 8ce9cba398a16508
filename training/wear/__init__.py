"""Trains and scores the wear predictor and the reprofiling advisors."""
