"""The causes of CUDA errors."""
