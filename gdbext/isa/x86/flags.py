"""iced-x86's names of CPUID features, in Linux's spelling (arch/x86/include/asm/cpufeatures.h)."""

__all__ = ["avx10_alternatives", "linux_flags", "without_baseline"]

# Every CPU that runs Linux programs of either width has these, or no CPUID bit announces them.
UNIVERSAL = frozenset(
    {"CPUID", "FPU", "FPU287", "FPU387", "INTEL186", "INTEL286", "INTEL386", "INTEL486", "INTEL8086", "X64"}
    | {"MSR", "PAUSE", "RDPMC", "SMM"}
)
X86_64_BASELINE = frozenset({"clflush", "cmov", "cx8", "fxsr", "mmx", "nopl", "sep", "sse", "sse2", "syscall", "tsc"})

# The rest are iced's name in lower case.
SPELLING = {
    "AVX512_IFMA": "avx512ifma",
    "AVX512_VBMI": "avx512vbmi",
    "CET_IBT": "ibt",
    "CET_SS": "user_shstk",
    "CLFSH": "clflush",
    "CMPXCHG16B": "cx16",
    "D3NOW": "3dnow",
    "D3NOWEXT": "3dnowext",
    "HLE_OR_RTM": "rtm",
    "INVEPT": "ept",
    "INVVPID": "vpid",
    "KL": "keylocker",
    "LZCNT": "abm",
    "MONITORX": "mwaitx",
    "MULTIBYTENOP": "nopl",
    "OSS": "sgx",
    "PADLOCK_ACE": "ace",
    "PADLOCK_GMI": "ccs",
    "PADLOCK_PHE": "phe",
    "PADLOCK_PMM": "pmm",
    "PADLOCK_RNG": "rng",
    "PADLOCK_UNDOC": "phe",
    "PREFETCHITI": "prefetchi",
    "PREFETCHW": "3dnowprefetch",
    "SGX1": "sgx",
    "SHA": "sha_ni",
    "SKINIT_OR_SVM": "svm",
    "SSE3": "pni",
}

OUTSIDE_AVX10 = frozenset({"avx512er", "avx512pf", "avx512_4fmaps", "avx512_4vnniw", "avx512_vp2intersect"})


def linux_flags(features: list[str], bitness: int) -> frozenset[str]:
    """The flags for iced's `features`, without the baseline of code of that width."""
    flags = frozenset(SPELLING.get(name, name.lower()) for name in features if name not in UNIVERSAL)
    return without_baseline(flags, bitness)


def without_baseline(flags: frozenset[str], bitness: int) -> frozenset[str]:
    return flags - X86_64_BASELINE if bitness == 64 else flags


def avx10_alternatives(needs: frozenset[str]) -> tuple[frozenset[str], ...]:
    """`needs` with AVX10.1 in place of the parts of AVX-512, if it includes them all."""
    parts = {flag for flag in needs if flag.startswith("avx512")}
    return (needs - parts | {"avx10_1"},) if parts and not parts & OUTSIDE_AVX10 else ()
