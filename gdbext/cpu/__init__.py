"""What a CPU has: the catalogue of features, named CPUs, and the evidence that describes one."""
