"""Which CPU extensions and vector registers a function or a whole file uses."""
