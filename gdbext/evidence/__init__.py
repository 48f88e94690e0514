"""Where facts come from: a gdb session or a core file. Each ends in one `Crash`."""
