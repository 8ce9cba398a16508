"""Tells the rail's adhesion level, in a run or from a file."""
