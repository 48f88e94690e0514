"""A RISC-V CPU from the isa line of /proc/cpuinfo or lscpu, however it was pasted."""

import re
from dataclasses import replace
from itertools import islice

from gdbext.cpu.designs import design_named
from gdbext.cpu.features import catalogue
from gdbext.cpu.listing import Listing, kernel_of, merged_cpu
from gdbext.cpu.model import Cpu
from gdbext.cpu.riscv64.vectors import maybe_draft, with_draft

__all__ = ["from_text"]

# "hart isa" is one core's list, and "isa" what all share. Later pieces are those of a wrapped line.
_ISA = re.compile(
    r"(?<!hart )\b(?:isa|ISA)\s{0,40}:\s{0,80}rv64(?P<isa>[a-z0-9_]{1,2000}(?:[\s>]{1,80}[a-z0-9]{0,20}_\w{0,2000})*)"
    r"(?=(?P<cut>[ \t]?(?:\.\.|\u2026|>))|[\s>]{1,80}(?P<next>[a-z0-9]{1,20})|)"
)
_MOST_LISTS = 1024
_STANDS_FOR = {"g": ("i", "m", "a", "f", "d"), "b": ("zba", "zbb", "zbs")}
_FIRST_SHOWN = {"zca": (6, 11), "zaamo": (6, 15)}  # besides the catalogue's
_UARCH = re.compile(r"\buarch\s{0,40}:\s{0,40}([\w,-]{1,40})")
_DRAFT = re.compile(r"thead,c9(?:06|10)\b|cpu-vector\s{0,40}:\s{0,40}0\.7")
_T_HEAD = re.compile(r"mvendorid\s{0,40}:\s{0,40}0x5b7\b")
_LATER_T_HEAD = re.compile(r"marchid\s{0,40}:\s{0,40}0x0*[1-9a-f]")  # the C906 and C910 report 0; the C908 has V 1.0


def from_text(text: str, source: str, kernel: str | None = None) -> Cpu | None:
    found = [_listing(match) for match in islice(_ISA.finditer(text), _MOST_LISTS)]
    if not found:
        return None
    words = frozenset.intersection(*(listing.shown for listing in found))
    version = max([kernel_of(text, kernel), *(_FIRST_SHOWN[word] for word in words & _FIRST_SHOWN.keys())])
    cpu = merged_cpu("riscv64", source, text, found, version)
    if cpu.remarks:  # several machines
        return _with_vectors_judged(cpu, words, "")
    cores = set(_UARCH.findall(text))
    if len(cores) == 1:
        model = design_named("riscv64", (core := cores.pop()).removesuffix("-mc"))
        cpu = replace(cpu, name=model.title if model and model.name.startswith("sifive") else core)
    return _with_vectors_judged(cpu, words, text)


def _listing(match: re.Match[str]) -> Listing:
    known = catalogue("riscv64")
    letters, *longer = re.sub(r"[\s>]", "", match["isa"]).split("_")
    if longer and match["next"] and longer[-1] + match["next"] in known:
        longer[-1] += match["next"]
    letters, *attached = re.split(r"(?=[zx])", letters, maxsplit=1)
    words = [re.sub(r"\d+p\d+$", "", word) for word in (*re.sub(r"\d+p\d+", "", letters), *attached, *longer)]
    shown = frozenset(name for word in words for name in _STANDS_FOR.get(word, (word,)))
    reached = {name for name in known if not match["cut"] or (longer and len(name) == 1)}
    return Listing(shown, frozenset(reached - shown))


def _with_vectors_judged(cpu: Cpu, words: frozenset[str], text: str) -> Cpu:
    if "zve64d" in words:
        return cpu
    if "xtheadvector" in words or _DRAFT.search(text):
        return with_draft(cpu)
    if "v" not in words:
        return cpu
    if _T_HEAD.search(text):
        return cpu if _LATER_T_HEAD.search(text) else with_draft(cpu)
    # Every mainline kernel that has V lists longer names too, and none lists the privilege modes.
    modern = any(word.startswith("z") for word in words) and "u" not in words
    return cpu if modern else maybe_draft(cpu)
