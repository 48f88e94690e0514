"""The copy of gdbext that gdb has loaded."""

package = ""
"""The folder that holds `load.py`."""
