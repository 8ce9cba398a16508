"""railloop evaluate, for policies and for each monitor."""
