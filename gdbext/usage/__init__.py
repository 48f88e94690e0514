"""What a function or a whole file uses."""
