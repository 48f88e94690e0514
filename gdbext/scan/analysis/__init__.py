"""Whether a test of the CPU guards each instruction that would fault."""
