"""ELF files and cores: segments, notes, symbols and function bounds."""
