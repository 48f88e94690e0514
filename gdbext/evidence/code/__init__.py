"""The code at an address: its file, function and source line, and how it was built."""
