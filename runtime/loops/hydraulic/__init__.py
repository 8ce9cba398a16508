"""The loop that picks a multi-chamber cylinder's mode."""
