"""Reading tables, dates and YAML, and writing files whole."""
