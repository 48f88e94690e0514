"""CUDA inside gdb: `catch-cuda-error`, and cuda-gdb's device focus."""
