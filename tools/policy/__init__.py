"""railloop policy import, info and verify."""
