"""railloop measure."""
