"""Evidence to verdict and advice. No printing, no gdb."""
