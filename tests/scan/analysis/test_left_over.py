"""Addresses that code holds without passing them on, and code that nothing runs: each beside a twin in which it counts.

The truth is what happens under qemu when a program calls `work`.
"""

import pytest

from tests.support.scanning import scanned, truth

PRELUDE = r"""#include <stdlib.h>
#define APART static __attribute__((noipa, used))
#define ASM(name, code) void name() __attribute__((visibility("hidden"))); \
    __asm__(".pushsection .text;" #name ": .cfi_startproc;" code "; .cfi_endproc; .popsection");
/* Long enough not to be followed as a helper. */
#define LONG ".rept 5000; nop; .endr;"
volatile int sink;
APART void fast(void) { __asm__("vpaddd %ymm0,%ymm0,%ymm0"); }
APART void fast2(void) { __asm__("vpsubd %ymm0,%ymm0,%ymm0"); }
APART void plain(void) { sink++; }
APART void plain2(void) { sink--; }
APART int has(void) { __builtin_cpu_init(); return !!__builtin_cpu_supports("avx2"); }
"""
CHOOSE = 'ASM(choose, "push %rbx; call has; pop %rbx; lea fast(%rip),%r9; test %eax,%eax; jz 1f; jmp *%r9; 1:" REST)'
CASES = {
    "in-an-argument-register": f"""#define REST "jmp other"
        ASM(other, LONG "jmp inner") ASM(inner, LONG EITHER("ret", "jmp *%r9"))
        {CHOOSE} int work(void) {{ choose(); return 0; }}""",
    "beside-a-choice-of-callees": f"""#define REST "lea one(%rip),%rax; lea two(%rip),%rcx; test %rsp,%rsp;" \\
            "mov sink@GOTPCREL(%rip),%rdx; cmpl $0,(%rdx); cmove %rcx,%rax; jmp *%rax"
        ASM(one, LONG "ret") ASM(two, LONG EITHER("ret", "jmp *%r9"))
        {CHOOSE} int work(void) {{ choose(); return 0; }}""",
    "handed-back-by-a-callee": f"""#define REST "push %rbx; call same; pop %rbx;" \\
            EITHER("xor %eax,%eax; ret", "jmp *%rax")
        ASM(same, LONG EITHER("", "mov %r9,%rax;") "ret")
        {CHOOSE} int work(void) {{ choose(); return 0; }}""",
    "in-the-result-register": f"""#define REST "mov %r9,%rax; ret"
        {CHOOSE} ASM(pass, LONG "jmp choose")
        ASM(outer, "push %rbx; call pass; pop %rbx;" EITHER("", "call *%rax;") "xor %eax,%eax; ret")
        int work(void) {{ outer(); return 0; }}""",
    "loaded-from-a-table": """static void (*const quick[])(void) = {fast, fast2};
        static void (*const slow[])(void) = {plain, plain2};
        int work(void) { int row = sink; void (*a)(void) = quick[row], (*b)(void) = slow[row];
            __asm__("" : "+r"(a), "+r"(b)); (has() == EITHER(1, 0) ? a : b)(); return sink = 0; }""",
    "compared-with-the-got": """
        ASM(is, "push %rbx; mov %rdi,%rbx; call has; cmp fast@GOTPCREL(%rip),%rbx; pop %rbx;"
            EITHER("je", "jne") " fast; ret")
        int work(void) { if (has()) fast(); is(getenv); return 0; }""",
    "a-setter": """static int on; __attribute__((constructor)) static void start(void) { on = has(); }
        APART void force(void) { on = 1; } APART void configure(void) { force(); sink++; }
        APART void use(void) { if (on) fast(); }
        int work(void) { EITHER(, configure()); use(); return 0; }""",
    "a-call-of-setenv": """const char *volatile name = "FAST";
        APART void set(const char *key) { setenv(key, "1", 1); } APART void configure(void) { set(name); sink++; }
        int work(void) { EITHER(, configure()); getenv("FAST") || has() ? fast() : plain(); return 0; }""",
}


def verdict_and_truth(build, source, *flags):
    built = build.library(build.source(PRELUDE + source), flags=["-O2", "-s", "-Wl,--no-relax", *flags])
    return scanned(built)["verdict"], truth(build.program("calls_work.c", libraries=[built]))


@pytest.mark.parametrize("case", CASES)
def test_what_is_not_used_does_not_count(build, case):
    assert verdict_and_truth(build, CASES[case], "-DEITHER(unused,used)=unused") == ("runs", "runs")


@pytest.mark.parametrize("case", CASES)
def test_what_is_used_counts(build, case):
    verdict, real = verdict_and_truth(build, CASES[case], "-DEITHER(unused,used)=used")
    assert (real, verdict != "runs") == ("faults", True)
