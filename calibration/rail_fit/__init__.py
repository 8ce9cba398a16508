"""Finds the rail in a profiler's scan."""
