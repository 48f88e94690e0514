"""`gdbext install`, `uninstall` and `doctor`."""
