"""The Python frames of a thread that crashed."""
