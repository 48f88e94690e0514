"""How instructions come to be in a file, which bears on what their presence shows."""

from gdbext.isa.instruction import Demand

__all__ = ["compiled", "for_the_system"]

_SYSTEM = frozenset(
    {"xsave", "xsavec", "xsaveopt", "xsaves", "rtm", "hle", "tsxldtrk", "pku", "user_shstk", "waitpkg", "mwaitx"}
    | {"rdtscp", "rdpid", "rdrand", "rdseed", "fsgsbase", "serialize", "clflushopt", "clwb", "rng", "mte", "gcs"}
    | {"sme", "poe", "dit", "ssbs", "cpuid", "zicboz", "zicbom", "zawrs", "zkr"}
)
_CRYPTOGRAPHY = frozenset(
    {"aes", "vaes", "pclmulqdq", "vpclmulqdq", "sha_ni", "sha512", "sm3", "sm4", "adx", "ace", "phe", "pmm"}
    | {"pmull", "sha1", "sha2", "crc32", "undecoded"}
)


def for_the_system(demand: Demand) -> bool:
    """It manages threads, memory or the CPU's state. Only run-time libraries do, and they are written with care."""
    return demand.needs <= _SYSTEM


def compiled(demand: Demand) -> bool:
    """A compiler writes it of its own accord, given a `-march`."""
    return demand.needs.isdisjoint(_SYSTEM | _CRYPTOGRAPHY)
