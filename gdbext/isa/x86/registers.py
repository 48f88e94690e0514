"""The vector, mask and tile registers of x86."""

__all__ = ["REGISTERS", "WHOLE_STATE"]

# Each family's number of registers and their width. Masks and tiles hold no vector.
FAMILIES = {"mm": (8, 64), "xmm": (32, 128), "ymm": (32, 256), "zmm": (32, 512), "k": (8, None), "tmm": (8, None)}
REGISTERS = {f"{family}{number}": bits for family, (count, bits) in FAMILIES.items() for number in range(count)}

# Mnemonics that begin so touch every register alike, which says nothing of what the code computes with.
WHOLE_STATE = ("vzero", "xsave", "xrstor", "fxsave", "fxrstor", "ldtilecfg", "tilerelease")
