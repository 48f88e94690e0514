"""The version of a 32-bit Arm CPU, for which Linux has no flag."""

from dataclasses import replace

from gdbext.cpu.model import Cpu

__all__ = ["deduced"]

_VERSIONS = {"armv6": 6, "armv7": 7, "armv8": 8}
_WITNESSES = {7: ("neon", "vfpv3", "idiva"), 8: ("crc32", "aes", "sha2", "asimddp")}


def deduced(cpu: Cpu, stated: int | None) -> Cpu:
    """`stated` is the number in the platform's name. A 32-bit kernel says v7l on an Armv8 CPU too."""
    least = max([stated or 0, *(version for version, names in _WITNESSES.items() if cpu.present.intersection(names))])
    if stated is not None and least < 7:
        most = least
    elif least < 7 and "vfp" in cpu.present and "vfpv3" in cpu.absent:
        most = 6
    else:
        most = 7 if least < 8 and "crc32" in cpu.absent else 8  # optional in Armv8.0, but every 32-bit core has it
    return replace(
        cpu,
        present=cpu.present | {name for name, version in _VERSIONS.items() if version <= least},
        absent=cpu.absent | {name for name, version in _VERSIONS.items() if version > most},
    )
