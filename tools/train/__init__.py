"""railloop train, with a module for each thing that it makes."""
