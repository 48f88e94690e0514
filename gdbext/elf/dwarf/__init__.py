"""DWARF, read in place: units, line tables and inlined calls."""
