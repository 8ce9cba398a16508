"""The built-in loops. Shared code reaches them only through the registry."""
