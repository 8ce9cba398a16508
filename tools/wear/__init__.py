"""railloop wear."""
