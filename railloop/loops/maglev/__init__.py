"""The maglev loop."""
