"""x86 CPUs, in 32-bit and 64-bit mode."""
