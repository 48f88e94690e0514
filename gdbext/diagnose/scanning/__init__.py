"""Will it run there? The verdicts of `gdbext scan`."""
