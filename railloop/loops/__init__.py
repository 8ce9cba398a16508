"""The built-in loops. Shared code reaches them only through their entry points."""
