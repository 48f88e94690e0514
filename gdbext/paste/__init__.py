"""Pasted text: what debuggers, kernels and run times print about a crash, as people really send it."""
