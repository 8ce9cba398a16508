"""Opens a config's devices, or their emulators."""
