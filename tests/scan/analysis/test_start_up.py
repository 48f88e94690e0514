"""Libraries whose constructor calls the code, so that loading them under qemu gives the whole truth."""

import pytest

from gdbext import api
from tests.support import tools
from tests.support.scanning import library, scanned, truth

PRELUDE = """#include <stdlib.h>
#define APART static __attribute__((noipa))
volatile int sink;
APART void fast(void) { __asm__("vpaddd %ymm0,%ymm0,%ymm0"); }
APART void plain(void) { sink++; }
APART int has(void) { __builtin_cpu_init(); return !!__builtin_cpu_supports(FEATURE); }
APART void run(void);
__attribute__((constructor)) static void start(void) { run(); }
int work(void) { return 0; }
"""
IDIOMS = {
    "in-a-heap-object": """struct job { long size; int fast; };
        APART struct job *make(void) { struct job *job = malloc(sizeof *job); job->fast = has(); return job; }
        APART void use(struct job *job) { job->fast ? fast() : plain(); }
        APART void run(void) { use(make()); }""",
    "a-probe-in-each-row": """APART int always(void) { return 1; }
        static const struct row { int (*probe)(void); void (*go)(void); } rows[] = {{has, fast}, {always, plain}};
        APART const struct row *pick(void) { const struct row *row = rows; while (!row->probe()) row++; return row; }
        APART void run(void) { pick()->go(); }""",
    "a-pointer-in-an-object": """struct job { long size; void (*go)(void); };
        APART struct job *make(void) { struct job *j = malloc(sizeof *j); j->go = has() ? fast : plain; return j; }
        APART void run(void) { make()->go(); }""",
}


def verdict_and_truth(build, source, feature):
    built = library(build, PRELUDE + source, f'-DFEATURE="{feature}"')
    return scanned(built)["verdict"], truth(build.program("calls_work.c", libraries=[built]))


@pytest.mark.parametrize(("feature", "expected"), [("avx2", "runs"), ("sse4.2", "faults")])
@pytest.mark.parametrize("idiom", IDIOMS)
def test_an_answer_is_followed_wherever_it_is_kept(build, idiom, feature, expected):
    assert verdict_and_truth(build, IDIOMS[idiom], feature) == (expected, expected)


ONLY_MAY = {
    "in-a-thread-local-variable": """static __thread int kept = -1;
        APART void ask(void) { if (kept == -1) kept = has(); }
        int use(void) { ask(); kept ? fast() : plain(); return 0; }""",
    "behind-an-accessor-and-a-mask": """static long chosen = 1; static volatile long allowed = -1;
        APART long *target(void) { return &chosen; }
        APART long supported(void) { return (has() ? 6 : 4) & allowed; }
        APART void choose(void);
        static void (*const table[])(void) = {choose, fast, plain};
        APART void choose(void) { *target() = supported(); table[__builtin_ctzl(*target())](); }
        int use(void) { table[__builtin_ctzl(*target())](); return 0; }""",
    "in-a-mask-that-limits-a-request": """APART void pick(int mask) { mask & 2 ? fast() : plain(); }
        APART int usable(void) { return has() ? 3 : 1; }
        int use(void) { pick((rand() | 2) & usable()); return sink = 0; }""",
    "asked-within-a-large-function": """#include <cpuid.h>
        static int kept; __attribute__((noipa)) void go(void) { kept ? fast() : plain(); }
        int use(void) { unsigned a, b, c, d; __asm__(".fill 3000, 8, 0x841f0f"); __cpuid(1, a, b, c, d);
            kept = !!(c & (FEATURE[0] == 'a' ? bit_AVX : bit_SSE4_2)); go(); return 0; }""",
    "beside-setenv-of-another-name": """int set(const char *value) { return setenv("OTHER", value, 1); }
        int use(void) { getenv("FAST") || has() ? fast() : plain(); return 0; }""",
    "beside-a-comparison-with-the-kernel": """__asm__(".globl is; is: .cfi_startproc; lea fast(%rip),%rdx;"
        "xor %eax,%eax; cmp %rdx,%rdi; sete %al; ret; .cfi_endproc");
        int use(void) { has() ? fast() : plain(); return 0; }""",
}


@pytest.mark.parametrize("feature", ["avx2", "sse4.2"])
@pytest.mark.parametrize("idiom", ONLY_MAY)
def test_an_export_that_goes_by_an_answer(build, idiom, feature):
    source = PRELUDE + ONLY_MAY[idiom] + "APART void run(void) { use(); }"
    built = build.library(build.source(source), flags=["-O2", "-g0", f'-DFEATURE="{feature}"'])
    runs = scanned(built)["verdict"] == "runs", truth(build.program("calls_work.c", libraries=[built])) == "runs"
    assert runs == (feature == "avx2",) * 2


def test_a_setting_is_no_test_of_the_cpu(build):
    source = """int verbose = 1;
        APART void say(void) { if (verbose) __asm__ volatile("rdrand %%eax" ::: "eax"); }
        APART void run(void) { has() ? fast() : plain(); say(); }"""
    assert verdict_and_truth(build, source, "avx2") == ("faults", "faults")


@pytest.mark.parametrize(("feature", "expected"), [("avx2", "runs"), ("sse4.2", "faults")])
@pytest.mark.parametrize("depth", [13, 1500])
def test_a_test_counts_any_number_of_calls_above_its_kernel(build, depth, feature, expected):
    source = "APART void f0(void) { fast(); }"
    source += "".join(f"APART void f{n + 1}(void) {{ f{n}(); sink++; }}" for n in range(depth))
    source += f"APART void run(void) {{ has() ? f{depth}() : plain(); }}"
    assert verdict_and_truth(build, source, feature) == (expected, expected)


def test_the_advice_after_a_wrong_test_says_what_to_ask_for(build):
    scan = api.scan(library(build, PRELUDE + IDIOMS["in-a-heap-object"], '-DFEATURE="sse4.2"'), "nehalem")
    assert "past a test of the CPU" in scan.files[0].summary
    assert "lets through a CPU without avx2" in scan.advice[0]


@pytest.mark.parametrize(
    ("arch", "cpu", "instruction"),
    [("x86_64", "Nehalem", "vzeroupper"), ("aarch64", "cortex-a53", ".arch armv8.2-a+sve; ptrue p0.b")],
)
def test_a_constructor_that_begins_with_nops_and_has_no_unwind_table(build, arch, cpu, instruction):
    source = f"""int work(void) {{ return 0; }}
        __attribute__((constructor)) static void start(void) {{ __asm__("nop; nop; {instruction}"); }}"""
    built = library(build, source, "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", arch=arch)
    assert scanned(built, cpu)["verdict"] == truth(build.program("calls_work.c", arch, libraries=[built]), cpu)


SPOILT = {
    "by-a-name-that-is-put-together": """#include <stdio.h>
        APART void set(const char *end) { char name[32]; sprintf(name, "MIX_%s", end); setenv(name, "1", 1); }
        APART void run(void) { set("FAST"); getenv("MIX_FAST") || has() ? fast() : plain(); }""",
    "by-a-callback": """static int ok, pair[2]; static int order(const void *a, const void *b) { return ok = 1; }
        APART void run(void) { ok = has(); qsort(pair, 2, sizeof(int), order); if (ok) fast(); }""",
    "by-a-signal-handler": """static volatile int ok; static void handle(int number) { ok = 1; }
        APART void run(void) { signal(SIGUSR1, handle); ok = has(); raise(SIGUSR1); if (ok) fast(); }""",
    "during-a-helpers-call": """static volatile int ok; static void handle(int number) { ok = 1; }
        APART void wait(void) { raise(SIGUSR1); sink++; }
        APART void run(void) { signal(SIGUSR1, handle); ok = has(); wait(); if (ok) fast(); }""",
    "by-memset": """static struct { long size; int ok; } kept; APART void use(void) { if (kept.ok) fast(); }
        APART void run(void) { kept.ok = has(); memset(&kept, 1, sizeof kept - (rand() < 0)); use(); }""",
    "at-an-unknown-index": """static int flags[4]; APART void use(void) { if (flags[2]) fast(); }
        APART void run(void) { flags[2] = has(); flags[2 + (rand() < 0) * rand()] = 1; use(); }""",
    "by-a-library": 'static int on; APART void run(void) { on = has(); sscanf("1", "%d", &on); if (on) fast(); }',
    "through-an-accessor": """static struct { int size, on; } settings;
        APART __typeof__(settings) *get(void) { return &settings; }
        APART void force(int on) { get()->on = on; }
        APART void use(void) { if (settings.on) fast(); }
        APART void run(void) { settings.on = has(); force(rand() | 1); use(); }""",
    "in-a-second-object": """struct job { int size, on; };
        APART struct job *make(int on) { struct job *job = malloc(sizeof *job); job->on = on; return job; }
        APART struct job *detected(void) { struct job *job = malloc(sizeof *job); job->on = has(); return job; }
        APART void use(struct job *job) { if (job->on) fast(); }
        APART void run(void) { use(detected()); use(make(rand() | 1)); }""",
    "by-its-own-setenv": """APART void run(void) { setenv("FAST", "1", 1); if (getenv("FAST") || has()) fast(); }""",
    "by-assigning-environ": """extern char **environ; static char *own[] = {"FAST=1", 0};
        APART void run(void) { environ = own; if (getenv("FAST") || has()) fast(); }""",
    "by-setenv-from-a-table": """static const char *volatile names[] = {"FAST"};
        APART void run(void) { setenv(names[0], "1", 1); if (getenv("FAST") || has()) fast(); }""",
    "in-a-thread-local-variable": """static __thread struct { long pad[20]; int on; } kept;
        APART void force(int on) { kept.on = on; } APART void use(void) { if (kept.on) fast(); }
        APART void run(void) { kept.on = has(); force(rand() | 1); use(); }""",
    "by-a-mask-in-a-structure": """static struct { int size, force; } options;
        APART int wanted(void) { return has() | options.force; }
        APART void run(void) { memset(&options, 1, sizeof options - (rand() < 0)); if (wanted()) fast(); }""",
    "after-pthread-once": """static int on; static pthread_once_t once; static void ask(void) { on = has(); }
        APART int *kept(void) { pthread_once(&once, ask); return &on; }
        APART void run(void) { *kept() |= 1; if (*kept()) fast(); }""",
    "by-another-routine-of-its-once": """static int on = 1; static pthread_once_t once;
        static void first(void) { sink = 0; } static void ask(void) { on = has(); }
        APART void run(void) { pthread_once(&once, first); pthread_once(&once, ask); if (on) fast(); }""",
    "by-a-routine-elsewhere": """static int on = 1; static pthread_once_t once;
        static void first(void) { sink = 0; } static void ask(void) { on = has(); }
        APART void use(void) { pthread_once(&once, ask); if (on) fast(); }
        APART void run(void) { pthread_once(&once, first); use(); }""",
    "in-a-thread-that-the-once-leaves-out": """static __thread int on = 1; static pthread_once_t once;
        static void ask(void) { on = has(); }
        APART void *use(void *none) { pthread_once(&once, ask); if (on) fast(); return none; }
        APART void run(void) { pthread_t id; use(0); pthread_create(&id, 0, use, 0); pthread_join(id, 0); }""",
    "under-another-name": """static int on; APART void ask(int *answer) { *answer = has(); on = 1; }
        APART void run(void) { int other; ask(&other); ask(&on); if (on) fast(); }""",
    "through-another-argument": """APART int ask(int *one, int *two) { *one = has(); *two = 1; return *one; }
        APART void run(void) { int on, other; sink = ask(&on, &other); if (ask(&on, &on)) fast(); }""",
    "after-longjmp": """static jmp_buf back;
        APART void run(void) { volatile int on = has(); if (!setjmp(back)) on = 1, longjmp(back, 1);
        if (on) fast(); }""",
    "before-its-constructor": """static int on = 1;
        __attribute__((constructor(200))) static void early(void) { if (on) fast(); }
        __attribute__((constructor(300))) static void late(void) { on = has(); }
        APART void run(void) {}""",
}


@pytest.mark.parametrize("case", SPOILT)
def test_a_right_test_whose_answer_is_spoilt_is_not_said_to_run(build, case):
    headers = "".join(f"#include <{name}.h>\n" for name in ("pthread", "setjmp", "signal", "stdio", "string"))
    verdict, real = verdict_and_truth(build, headers + SPOILT[case], "avx2")
    assert (real, verdict != "runs") == ("faults", True)


@pytest.mark.parametrize(
    "source",
    [
        "APART void run(void) { if (rand() >= 0) off = 1; if (!off) fast(); }",
        "APART void use(void) { if (!off) fast(); } APART void run(void) { if (rand() >= 0) off = 1; use(); }",
        "APART void set(void) { if (rand() >= 0) off = 1; } APART void run(void) { set(); if (!off) fast(); }",
        "APART int get(void) { if (rand() >= 0) off = 1; return off; }"
        "APART void run(void) { off = 0; if (!get()) fast(); }",
    ],
)
def test_a_variable_that_only_some_paths_set_has_not_its_first_value(build, source):
    assert verdict_and_truth(build, "static volatile int off;" + source, "avx2") == ("unsure", "runs")


def test_a_routine_whose_once_may_be_used_up_is_not_sure_to_run(build):
    source = """#include <pthread.h>
        static pthread_once_t once; static void first(void) { sink = 0; }
        APART void run(void) { if (rand() >= 0) pthread_once(&once, first); pthread_once(&once, fast); }"""
    assert verdict_and_truth(build, "\n" + source, "avx2") == ("unsure", "runs")


def test_a_helper_that_may_exit_first_leaves_it_undecided(build):
    source = "APART void check(void) { if (rand() >= 0) exit(0); } APART void run(void) { check(); fast(); }"
    assert verdict_and_truth(build, source, "avx2") == ("unsure", "runs")


NO_UNWIND = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
HIDDEN_WAYS = {
    "nops-first": ("APART void run(void) { fast(); }", [*NO_UNWIND, "-fpatchable-function-entry=5"]),
    "a-computed-goto": (
        """APART void run(void) { static const int to[] = {&&a - &&a, &&b - &&a}; goto *(&&a + to[sink + 1]);
           a: plain(); return; b: fast(); }""",
        NO_UNWIND,
    ),
    "a-thread-local-pointer": ("__thread void (*go)(void) = fast; APART void run(void) { go(); }", []),
    "a-table-as-an-argument": (
        """struct row { void (*first)(int, const struct row *), (*go)(void); };
           APART void by_row(int n, const struct row *rows) { rows[1].go(); }
           static const struct row rows[] = {{by_row, plain}, {by_row, fast}};
           APART void run(void) { rows[has()].first(0, rows); }""",
        [],
    ),
    "its-own-malloc": (
        """static char heap[1 << 20]; static long used; void free(void *p) {}
           void *malloc(size_t size) { fast(); return heap + (used += size + 16 & ~15) - size; }
           char *strdup(const char *), *volatile copy; APART void run(void) { copy = strdup((char *)&sink); }""",
        [],
    ),
    "a-late-argument-on-the-stack": (
        """\n#include <stdarg.h>
           APART void each(int n, ...) { va_list all; va_start(all, n); while (n--) va_arg(all, void (*)(void))(); }
           APART void run(void) { if (has()) fast(); else each(20, """
        + "plain, " * 19
        + "fast); }",
        [],
    ),
    "an-argument-that-a-tail-call-passes-on": (
        """\n#define LONGS long a, long b, long c, long d, long e, long f, long g, long h
           APART void last(LONGS, void (*go)(void)) { go(); sink = a + b + c + d + e + f + g + h; }
           APART void wrap(LONGS, void (*go)(void)) { last(a, b, c, d, e, f, g, h, go); }
           APART void run(void) { long n = sink; if (has()) fast(); else wrap(n, n, n, n, n, n, n, n, fast); }""",
        ["-foptimize-sibling-calls"],
    ),
    "an-argument-after-a-long-double": (
        """\n#include <stdarg.h>
           APART void skip(int n, ...) { va_list all; va_start(all, n); while (n--) va_arg(all, int);
           va_arg(all, long double); va_arg(all, void (*)(void))(); }
           APART void run(void) { if (has()) fast(); else skip(14, """
        + "1, " * 14
        + "1.5L, fast); }",
        [],
    ),
    "an-index-from-one": (
        """static void (*const table[])(void) = {fast, plain, plain};
           APART void pick(long n) { table[n - 1](); } APART void run(void) { pick(rand() % 1 + sink + 1); }""",
        [],
    ),
}


@pytest.mark.parametrize("case", HIDDEN_WAYS)
def test_a_way_that_is_hard_to_see_beside_a_right_test(build, case):
    source, flags = HIDDEN_WAYS[case]
    built = library(build, PRELUDE + "int asks(void) { return has(); }" + source, '-DFEATURE="avx2"', *flags)
    assert truth(build.program("calls_work.c", libraries=[built])) == "faults"
    assert scanned(built)["findings"]


def test_a_flag_that_a_catch_block_sets(build):
    source = (
        PRELUDE.replace("int work", 'extern "C" int work')
        + """APART void risky() { if (!sink) throw 1; }
        APART void run() { int on = has(); try { risky(); } catch (int) { on = 1; } if (on) fast(); }"""
    )
    flags = ["-O0", "-s", '-DFEATURE="avx2"']
    built = build.library(build.source(source, "catch.cc"), flags=flags, compiler=tools.require("x86_64-linux-gnu-g++"))
    real = truth(build.program("calls_work.c", libraries=[built]))
    assert (real, scanned(built)["verdict"] != "runs") == ("faults", True)


@pytest.mark.parametrize("base", [".", "offsets"])
def test_a_function_that_only_a_relative_pointer_names(build, base):
    source = f"""#include <sys/auxv.h>
        extern const int offsets[]; const int *volatile table = offsets; volatile int row = 1;
        __attribute__((used)) static void fast(void) {{ __asm__(".arch armv8.2-a+sve; ptrue p0.b"); }}
        __asm__(".section .rodata; .balign 4; .hidden offsets; offsets: .long 0, fast - {base}; .text");
        int asks(void) {{ return getauxval(AT_HWCAP); }}
        int work(void) {{
            ((void (*)(void))((char *)(offsets + row * {int(base == ".")}) + table[row]))(); return 0; }}"""
    built = library(build, source, arch="aarch64")
    real = truth(build.program("calls_work.c", "aarch64", libraries=[built]), "cortex-a53")
    assert (real, scanned(built, "cortex-a53")["verdict"]) == ("faults", "unsure")


def test_a_thread_starts_with_the_initial_value_of_its_variable(build):
    source = """#include <pthread.h>
        static __thread int kept = 1;
        void *use(void *unused) { kept ? fast() : plain(); return 0; }
        APART void run(void) { pthread_t t; kept = has(); pthread_create(&t, 0, use, 0); pthread_join(t, 0); }"""
    verdict, real = verdict_and_truth(build, source, "avx2")
    assert real == "faults" and verdict != "runs"


@pytest.mark.parametrize("flags", [[], ["-static", "-s"]], ids=["dynamic", "static"])
def test_a_result_that_a_catch_block_sets(build, flags):
    source = """#define APART static __attribute__((noipa))
        APART void fast() { __asm__("vpaddd %ymm0,%ymm0,%ymm0"); }
        APART void check(int count) { if (count) throw 1; }
        APART int pick(int count) {
            int answer = __builtin_cpu_supports("avx2");
            try { check(count); } catch (...) { answer = 1; }
            check(0);
            return answer;
        }
        int main(int count, char **) { if (pick(count)) fast(); }"""
    program = build.program(
        build.source(source, "catch.cc"), flags=["-O2", *flags], compiler=tools.require("x86_64-linux-gnu-g++")
    )
    assert truth(program) == "faults" and scanned(program)["verdict"] != "runs"


KERNEL = """#define APART static __attribute__((noipa))
    APART void fast(void) { __asm__("vpaddd %ymm0,%ymm0,%ymm0"); }
    static inline int has(void) { unsigned a, b, c, d; __cpuid_count(7, 0, a, b, c, d); return !!(b & bit_AVX2); }
"""
PROGRAMS = {
    "a-second-result": (
        """APART void plain() {} static struct job { int on; void (*go)(); } job = {0, fast};
        struct pair { long error; struct job *job; }; APART pair open_job() { job.on = has(); return {0, &job}; }
        int main() { pair got = open_job(); if (!got.error) got.job->go(); }""",
        ["-O2"],
        "faults",
    ),
    "a-second-result-through-a-wrapper": (
        """static int on; struct pair { long error; int *on; }; APART pair ask() { on = has(); return {0, &on}; }
        APART pair wrapper() { return ask(); } APART void force(pair got) { *got.on |= 1; }
        int main() { force(wrapper()); if (on) fast(); }""",
        ["-O2"],
        "faults",
    ),
    "a-thread-writes-through-its-argument": (
        """APART void *ask(void *on) { *(int *)on = has(); return 0; }
        int main() { int on = 1; pthread_t t; pthread_create(&t, 0, ask, &on); pthread_join(t, 0); if (on) fast(); }""",
        ["-O2", "-pthread"],
        "runs",
    ),
    "a-catch-block-calls-a-setter": (
        """APART void check(int count) { if (count) throw 1; } APART void force(int *on) { *on = 1; }
        APART void pick(int *on, int count) { try { check(count); } catch (int) { force(on); } }
        int main(int count, char **) { int on = has(); pick(&on, count); if (on) fast(); }""",
        ["-O2"],
        "faults",
    ),
    "a-store-at-an-index": (
        """static int on[4]; APART void force(int n) { on[n & 3] = 1; }
        int main(int count, char **) { on[1] = has(); force(count); if (on[1]) fast(); }""",
        ["-O2"],
        "faults",
    ),
    "a-catch-block-stores-through-an-argument": (
        """APART void check(int count) { if (count) throw 1; }
        APART void pick(int *on, int count) { *on = has(); try { check(count); } catch (...) { *on = 1; } }
        int main(int count, char **) { int on; pick(&on, count); if (on) fast(); }""",
        ["-O2"],
        "faults",
    ),
    "a-constructors-answer-is-not-glibcs": (
        """static int on; __attribute__((constructor)) static void ask(void) {
            unsigned a, b, c, d; __cpuid(1, a, b, c, d); on = has() | c >> 20 & 1; }
        static __attribute__((noinline)) void force() { on |= 2; } int main() { force(); if (on & 2) fast(); }""",
        ["-O2", "-static-pie", "-fPIE"],
        "faults",
    ),
    "an-answers-address-on-the-stack": (
        """static int unused, on;
        int main() { on = has(); int *p = &unused; sscanf("1 1 1 1 1 1", "%d %d %d %d %d %d", p, p, p, p, p, &on);
            if (on) fast(); }""",
        ["-O0", "-static"],
        "faults",
    ),
    "a-handler-for-each-signal": (
        """APART void leave(int) { _Exit(0); }
        int main() { for (volatile int n = 1; n < 9; n++) signal(n, leave); fast(); }""",
        ["-O0"],
        "runs",
    ),
    "a-resolver-sets-a-flag": (
        """static int portable; APART void plain() {}
        extern "C" { static void (*choose())() { portable = !has(); return plain; } }
        void chosen() __attribute__((ifunc("choose")));
        int main() { chosen(); if (!portable) fast(); }""",
        ["-O2"],
        "runs",
    ),
}


@pytest.mark.parametrize("case", PROGRAMS)
def test_a_program_is_not_judged_by_a_part_of_what_it_does(build, case):
    source, flags, real = PROGRAMS[case]
    headers = "".join(f"#include <{name}.h>\n" for name in ("cpuid", "pthread", "signal", "stdio", "stdlib"))
    compiler = tools.require("x86_64-linux-gnu-g++")
    program = build.program(build.source(headers + KERNEL + source, "main.cc"), flags=flags, compiler=compiler)
    assert truth(program) == real
    assert scanned(program)["verdict"] in (real, "unsure")


def test_a_thread_does_not_get_its_creators_variable(build):
    source = """#include <pthread.h>
        static __thread int wanted;
        void *use(void *unused) { wanted ? fast() : plain(); return 0; }
        APART void run(void) { pthread_t t; wanted = has(); pthread_create(&t, 0, use, 0); pthread_join(t, 0); }"""
    assert verdict_and_truth(build, source, "sse4.2") in (("runs", "runs"), ("unsure", "runs"))


def test_an_answer_that_is_changed_through_a_stored_pointer(build):
    source = """static __thread int on, *where;
        APART void bind(void) { where = &on; } APART void force(int m) { *where |= m; }
        int work(void) { on = has(); bind(); force(1); if (on) fast(); return 0; }"""
    built = library(build, "#include <cpuid.h>\n" + KERNEL + source, "-O0")
    assert truth(build.program("calls_work.c", libraries=[built])) == "faults"
    assert scanned(built)["verdict"] != "runs"


HOLDERS_OF_A_POINTER = {
    "an-object": """static struct option *made;
        APART void bind(void) { made = malloc(sizeof *made); made->value = &on; }
        APART void force(void) { *made->value = 1; }""",
    "an-object-through-a-setter": """static struct option *made;
        APART void point(struct option *option, int *value) { option->value = value; }
        APART void bind(void) { point(made = malloc(sizeof *made), &on); }
        APART void force(void) { *made->value = 1; }""",
    "an-object-by-choice": """static struct option *made;
        APART void bind(void) { made = malloc(sizeof *made); made->value = rand() >= 0 ? &on : 0; }
        APART void force(void) { *made->value = 1; }""",
    "a-local-table": """APART void bind(void) { sink = 1; }
        #define force() ({ int spare; struct option all[] = {{0, &spare}, {1, &on}}; *all[count].value = 1; })""",
    "a-table": """static struct option options[] = {{0, 0}, {1, &on}};
        APART void bind(void) { sink = 1; }
        APART void force(void) { *options[sink].value = 1; }""",
}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("holder", HOLDERS_OF_A_POINTER)
def test_an_answer_that_is_changed_through_a_pointer_in_other_data(build, holder, level):
    source = f"""#define FEATURE "avx2"\n{PRELUDE}
        static int on; struct option {{ long name; int *value; }};
        {HOLDERS_OF_A_POINTER[holder]}
        APART void ask(void) {{ on = has(); }} APART void use(void) {{ if (on) fast(); }} APART void run(void) {{}}
        int main(int count, char **words) {{ ask(); bind(); if (count < 5) force(); use(); }}"""
    built = build.program(build.source(source), flags=[level])
    assert truth(built) == "faults"
    assert scanned(built)["verdict"] != "runs"


@pytest.mark.parametrize("calls", ["sink = getauxval(AT_HWCAP); prepare(1);", "prepare(AT_HWCAP);"])
def test_what_a_small_constructor_calls_is_not_taken_for_getauxval(build, calls):
    source = f"""#include <sys/auxv.h>
        volatile long sink; int work(void) {{ return getauxval(AT_HWCAP); }}
        static __attribute__((noipa)) void fast(void) {{ __asm__(".arch armv8.2-a+sve; ptrue p0.b"); }}
        static __attribute__((noipa)) void prepare(int n) {{ while (n--) sink += sink * n; fast(); sink++; }}
        __attribute__((constructor)) static void start(void) {{ {calls} sink++; }}"""
    built = library(build, source, arch="aarch64")
    assert truth(build.program("calls_work.c", "aarch64", libraries=[built]), "cortex-a53") == "faults"
    assert scanned(built, "cortex-a53")["verdict"] != "runs"
