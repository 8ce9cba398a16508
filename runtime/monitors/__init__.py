"""Monitors watch a loop's ticks and never act on it."""
