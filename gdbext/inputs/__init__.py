"""Opens the inputs of `gdbext explain`, detects their kind, and reads a `Crash` from each."""
