"""Scoring maglev policies."""
