"""The loops."""

LOOPS = ("steering", "hydraulic", "maglev")
