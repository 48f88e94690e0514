"""Evidence of a CUDA error, on the host and on the GPU. Each source ends in a `CudaFailure`."""
