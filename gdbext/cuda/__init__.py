"""CUDA's errors, fat binaries and GPU core dumps."""
