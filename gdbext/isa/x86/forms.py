"""What an instruction form needs and does, from its mnemonic and its flags. No decoder is involved."""

from functools import cache
from typing import NamedTuple

from gdbext.isa.instruction import Kind
from gdbext.isa.x86.flags import avx10_alternatives

__all__ = ["Form", "describe", "with_lock_elision"]


class Form(NamedTuple):
    """The part of an `Instruction` that does not depend on its operands."""

    mnemonic: str
    kind: Kind
    needs: frozenset[str]
    alternatives: tuple[frozenset[str], ...]
    runs_as: str | None
    remark: str | None


TRAPS = frozenset({"ud0", "ud1", "ud2"})

# The manuals list #UD for these in an ordinary process on every CPU: outside ring 0, SMM, VMX operation or SVM.
# Others that are privileged (`hlt`, `wrmsr`, `xsaves`) raise #GP, which is SIGSEGV.
KERNEL_ONLY = frozenset(
    {"clac", "stac", "monitor", "mwait", "rsm", "getsec", "encls", "enclv", "pconfig", "erets", "eretu", "lkgs"}
    | {"invept", "invvpid", "vmcall", "vmclear", "vmfunc", "vmlaunch", "vmptrld", "vmptrst", "vmread", "vmresume"}
    | {"vmwrite", "vmxoff", "vmxon", "seamcall", "seamops", "seamret", "tdcall", "pbndkb"}
    | {"clgi", "invlpga", "skinit", "stgi", "vmload", "vmmcall", "vmrun", "vmsave"}
)

# These take their encodings from the long NOPs, 0F 18 to 0F 1F.
HINTS = frozenset(
    {"bndcl", "bndcn", "bndcu", "bndldx", "bndmk", "bndmov", "bndstx", "cldemote", "endbr32", "endbr64"}
    | {"prefetchit0", "prefetchit1", "prefetchrst2", "rdsspd", "rdsspq"}
)
# An older CPU ignores their F3 prefix.
OLDER_MEANING = {"lzcnt": "bsr", "tzcnt": "bsf", "wbnoinvd": "wbinvd"}
# 0F 0D, which 64-bit CPUs without the flag run as a NOP, while 32-bit ones fault.
PREFETCH_FLAGS = frozenset({"3dnowprefetch", "prefetchwt1"})

# The integer part of SSE, which AMD's Athlon and Geode have under another flag.
MMXEXT = frozenset(
    {"maskmovq", "movntq", "pavgb", "pavgw", "pextrw", "pinsrw", "pmaxsw", "pmaxub", "pminsw", "pminub", "pmovmskb"}
    | {"pmulhuw", "prefetchnta", "prefetcht0", "prefetcht1", "prefetcht2", "psadbw", "pshufw", "sfence"}
)
# The flag that would do in place of the one named in `needs`, and the instructions for which it would.
EITHER = (
    ("rtm", "hle", frozenset({"xtest"})),
    ("svm", "skinit", frozenset({"skinit", "stgi"})),
    ("sse", "mmxext", MMXEXT),
    ("3dnowprefetch", "3dnow", frozenset({"prefetch", "prefetchw"})),
)


@cache
def describe(mnemonic: str, needs: frozenset[str], bitness: int) -> Form:
    if mnemonic in HINTS and bitness == 32:
        remark = "it runs as a long NOP without its own extension, so it faults only on a CPU that has no long NOPs"
        return Form(mnemonic, Kind.ORDINARY, frozenset({"nopl"}), (), None, remark)
    if mnemonic in {"lahf", "sahf"} and bitness == 64:
        needs |= {"lahf_lm"}
    kind = Kind.TRAP if mnemonic in TRAPS else Kind.PRIVILEGED if mnemonic in KERNEL_ONLY else Kind.ORDINARY
    either = tuple(needs - {flag} | {other} for flag, other, names in EITHER if flag in needs and mnemonic in names)
    is_hint = mnemonic in HINTS or (bitness == 64 and needs & PREFETCH_FLAGS)
    runs_as = "nop" if is_hint else OLDER_MEANING.get(mnemonic)
    return Form(mnemonic, kind, needs, avx10_alternatives(needs) + either, runs_as, None)


def with_lock_elision(form: Form, text: str) -> Form:
    """Accounts for an XACQUIRE or XRELEASE prefix in `text`, which a CPU without HLE ignores."""
    # `runs_as` would also excuse a flag that the instruction itself needs.
    if form.needs or not text.startswith(("xacquire", "xrelease")):
        return form
    return form._replace(needs=frozenset({"hle"}), runs_as=form.mnemonic)
