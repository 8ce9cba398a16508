"""railloop run, and its display in a terminal."""
