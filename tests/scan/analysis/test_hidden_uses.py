"""Ways to a kernel, and stores to an answer, that are easy to miss. Each program faults under qemu."""

import pytest

from tests.support import tools
from tests.support.scanning import scanned, truth

PRELUDE = r"""#include <stdio.h>
#include <stdlib.h>
#define APART static __attribute__((noinline))
#include <sys/auxv.h>
#ifdef __aarch64__
#define NEWER ".inst 0x4e829420" ::: "v0" /* sdot */
#define RIGHT !!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
#elif defined __arm__
#define NEWER ".inst 0xe71cfc1c" ::: "ip" /* sdiv */
#define RIGHT (getauxval(AT_HWCAP) >> 17 & 1)
#define WRONG (getauxval(AT_HWCAP) >> 6 & 1)
#else
#define NEWER "vpaddd %zmm0,%zmm0,%zmm0"
#define RIGHT (__builtin_cpu_init(), !!__builtin_cpu_supports("avx512f"))
#define WRONG (__builtin_cpu_init(), !!__builtin_cpu_supports("sse2"))
#endif
typedef void Kernel(void);
static volatile int sink;
APART void fast(void) { __asm__ volatile(NEWER); }
APART void plain(void) { sink++; }
"""
KEPT = "static int on; __attribute__((constructor)) static void start(void) { on = RIGHT; }"
TABLES = "static Kernel *const quick[] = {fast, plain}, *const slow[] = {plain, plain};"
HOOK = """static void call(Kernel *go) { go(); } static void (*volatile hook)(Kernel *) = call;
    int main(void) { hook(WRONG ? fast : plain); return sink = 0; }"""
UNGUARDED = "int main(void) { sink = RIGHT; fast(); return 0; }"
ROW = TABLES + "APART Kernel *pick(int row) { return (WRONG ? quick : slow)[row]; } int main(void) { pick(sink)(); }"
NO_UNWIND_TABLE = "-O1 -s -fno-toplevel-reorder -fno-asynchronous-unwind-tables"
CASES = {
    "an-argument-of-an-ifunc": (
        "gcc",
        """static void call(int n, Kernel *go) { if (go) go(); }
        static void *resolve(void) { return call; } void resolved(int, Kernel *) __attribute__((ifunc("resolve")));
        int main(void) { resolved(1, WRONG ? fast : plain); return sink = 0; }""",
    ),
    "a-row-that-is-compared-with-a-kernel": (
        "clang",
        TABLES
        + """APART void other(void) { __asm__ volatile(NEWER "; nop"); }
        APART Kernel *current(void) { return (WRONG ? quick : slow)[sink]; }
        int main(void) { if (current() == fast) other(); return 0; }""",
    ),
    "only-in-a-catch-block": (
        "g++",
        """static void (*volatile attempt)(void) = [] { throw 1; };
        int main() { Kernel *go = WRONG ? fast : plain; __asm__("" : "+r"(go));
            try { attempt(); } catch (...) { go(); } }""",
    ),
    "through-gccs-retpoline": ("gcc -mindirect-branch=thunk -fcf-protection=none", HOOK),
    "through-clangs-retpoline": ("clang -mretpoline", HOOK),
    "through-a-return-thunk": ("gcc -mfunction-return=thunk -fcf-protection=none", ROW),
    "in-gccs-large-code-model": ("gcc -mcmodel=large -fPIE", ROW),
    "in-clangs-large-code-model": ("clang -mcmodel=large -fPIE", ROW),
    "in-functions-that-look-like-one": (
        f"gcc {NO_UNWIND_TABLE}",
        """APART Kernel *pick(void) { return WRONG ? fast : plain; } static Kernel *(*volatile getter)(void) = pick;
        APART void die(void) { abort(); }
        APART void work(int n) { if (n > 5) die(); getter()(); if (n > 4) die(); }
        int main(void) { work(sink); return 0; }""",
    ),
    "a-setter-after-a-call-that-never-returns": (
        f"gcc {NO_UNWIND_TABLE}",
        KEPT
        + """APART void die(void) { abort(); } APART void force(void) { on = 1; } static Kernel *volatile hook = force;
        __attribute__((destructor)) static void end(void) { if (on) fast(); }
        int main(void) { if (rand() < 0) die(); hook(); return 0; }""",
    ),
    "a-wide-store-over-an-answer": (
        "gcc -mavx2",
        """typedef long Vector __attribute__((vector_size(32))); static volatile Vector ones = {1, 1, 1, 1};
        static union { Vector all; struct { int sizes[6], on; }; } kept;
        __attribute__((constructor)) static void start(void) { kept.on = RIGHT; }
        __attribute__((destructor)) static void end(void) { if (kept.on) fast(); }
        int main(void) { kept.all = ones; return 0; }""",
    ),
    "a-wide-load-of-a-table": (
        "gcc -mavx2",
        """typedef long Vector __attribute__((vector_size(32))); typedef union { Vector all; Kernel *go[4]; } Table;
        static Table table = {.go = {plain, plain, plain, fast}}, copy;
        __attribute__((destructor)) static void end(void) { copy.go[3](); }
        int main(void) { sink = RIGHT; copy.all = *(volatile Vector *)&table.all; return 0; }""",
    ),
    "the-result-of-a-recursive-call": (
        "gcc",
        """APART Kernel *pick(int depth) { if (depth) return pick(depth - 1)(), plain; return WRONG ? fast : plain; }
        int main(int count, char **words) { pick(count); return 0; }""",
    ),
    "the-result-of-a-mutual-recursion": (
        "gcc",
        """APART Kernel *again(int); APART Kernel *pick(int n) { if (n) again(n - 1)(); return WRONG ? fast : plain; }
        APART Kernel *again(int n) { return pick(n); } int main(int count, char **words) { pick(count); return 0; }""",
    ),
    "a-row-as-an-argument-on-the-stack": (
        "gcc",
        TABLES
        + """APART void call(int count, ...) { __builtin_va_list rest; __builtin_va_start(rest, count);
            while (count--) __builtin_va_arg(rest, Kernel *)(); }
        int main(void) { Kernel *p = plain; if (RIGHT) fast(); call(9, p, p, p, p, p, p, p, p, quick[sink]); }""",
    ),
    "an-argument-that-is-compared-with-a-kernel": (
        "gcc",
        """APART void other(void) { __asm__ volatile(NEWER "; nop"); }
        __attribute__((noipa)) static void check(Kernel *given) { if (given == fast) other(); }
        int main(void) { if (RIGHT) fast(); check(fast); return 0; }""",
    ),
    "a-setter-called-from-a-section-of-landing-pads": (
        "clang++ -fbasic-block-sections=all",
        KEPT
        + """static void (*volatile attempt)(void) = [] { throw 1; }; APART void force(void) { on = 1; }
        __attribute__((destructor)) static void end(void) { if (on) fast(); }
        int main() { try { attempt(); } catch (...) { force(); } }""",
    ),
    "a-setter-that-starts-with-nops": (
        "aarch64 -Os -s -fpatchable-function-entry=4,2",
        KEPT
        + """APART void force(void) { on = 1; } Kernel *volatile hook;
        int main(void) { hook = force; hook(); on ? fast() : plain(); return 0; }""",
    ),
    "main-on-i386": ("i386", UNGUARDED),
    "main-on-arm": ("arm", UNGUARDED),
    "in-a-literal-pool": (
        "arm",
        """APART Kernel *pick(void) { if (!WRONG) return sink++, plain; return fast; }
        APART void work(void) { static Kernel *volatile kept; kept = pick(); kept(); }
        int main(void) { work(); return 0; }""",
    ),
    "a-conditional-store": (
        "arm",
        KEPT
        + """__attribute__((destructor)) static void end(void) { if (on) fast(); }
        int main(int count, char **words) { if (count) on = 1; return 0; }""",
    ),
}
TARGETS = {
    "gcc": ("x86_64", "Haswell", []),
    "i386": ("i386", "Haswell", []),
    "aarch64": ("aarch64", "cortex-a53", []),
    "arm": ("arm", "cortex-a9", ["-march=armv7-a", "-marm"]),
}
"""Any other word that starts a case names a compiler of the host's."""
NAMES = [pytest.param(n, marks=[pytest.mark.native_x86] * (CASES[n][0].split()[0] not in TARGETS)) for n in CASES]


@pytest.mark.parametrize("case", NAMES)
def test_it_is_not_said_to_run(build, case):
    (how, *flags), text = CASES[case][0].split(), PRELUDE + CASES[case][1]
    arch, cpu, target = TARGETS.get(how, TARGETS["gcc"])
    compiler = None if how in TARGETS else tools.require(how)
    program = build.program(build.source(text), arch, flags=["-O2", "-g0", *flags, *target], compiler=compiler)
    assert (truth(program, cpu), scanned(program, cpu.lower())["verdict"] != "runs") == ("faults", True)
