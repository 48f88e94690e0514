"""`gdbext run`."""
