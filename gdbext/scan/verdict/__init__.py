"""The verdict on each file and on all of them, in words and with advice."""
