"""How the steering loop is configured, assembled, checked and emulated."""
