"""The binaries that a path or a process stands for."""
