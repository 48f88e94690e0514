"""Finds the binaries to scan: in a folder or a wheel, loaded by a process, or needed by another file."""
