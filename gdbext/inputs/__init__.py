"""What a path holds, and the `Crash` in it."""
