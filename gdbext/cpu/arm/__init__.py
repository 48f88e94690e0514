"""32-bit Arm CPUs."""
