"""The engine that gdb starts, and the commands that it runs."""
