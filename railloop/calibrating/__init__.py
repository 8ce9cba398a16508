"""What the loops' calibrations share: who moves the machine, its ticking, and where the record goes."""
