"""Counts each wheel's friction work, and keeps a vehicle's record of it."""
