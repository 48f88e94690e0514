"""Libraries whose making is known, because the test makes them."""

import pytest

from gdbext.elf.file import ElfFile
from gdbext.usage.spread import Built, spread_of
from tests.support import crash, snippet

PLAIN = "float f{0}(float *a, int n) {{ float s = {0}; for (int i = 0; i < 64; i++) a[i] = a[i] * s + n; return s; }}\n"
KERNEL = '__attribute__((target("avx512f"))) void kernel(float *a) { for (int i = 0; i < 64; i++) a[i] *= 3; }\n'
CHOOSES = 'void run(float *a) { if (__builtin_cpu_supports("avx2")) kernel(a); }\n'
MANY = "".join(PLAIN.format(number) for number in range(80))


@pytest.mark.parametrize(
    ("source", "flags", "missing", "built"),
    [
        (MANY, ["-march=skylake-avx512", "-mprefer-vector-width=512"], "avx512f", Built.WHOLE),
        (MANY + KERNEL + CHOOSES, ["-march=haswell"], "avx", Built.WHOLE),
        (MANY + KERNEL + CHOOSES, ["-march=haswell"], "fma", Built.WHOLE),
        (MANY + KERNEL + CHOOSES, [], "avx512f", Built.DISPATCHED),
        (MANY + KERNEL, [], "avx512f", Built.UNCHECKED),
        (KERNEL, [], "avx512f", Built.UNCHECKED),
        (KERNEL + CHOOSES, [], "avx512f", Built.UNCLEAR),
        (MANY + KERNEL + CHOOSES, ["-march=haswell"], "avx512f", Built.UNCLEAR),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else str(value)[:16],
)
def test_a_whole_build_is_told_from_dispatch_without_symbols(build, source, flags, missing, built):
    library = build.library(build.source(source), flags=["-O3", "-s", "-g0", *flags])
    assert spread_of(ElfFile(str(library)), [missing]).built is built


def test_a_static_programs_c_library_is_not_taken_for_its_dispatch(build, tmp_path):
    source = build.source(PLAIN.format(2) + "int main(int n) { float a[64] = {0}; return f2(a, n) + a[n]; }")
    core = crash.under_qemu(build.program(source, flags=["-static", "-march=haswell"]), tmp_path, cpu="Nehalem")
    report = snippet.explained(core)
    assert report["built"] == "unclear"
    assert "in place of `-march=haswell`" in " ".join(report["advice"])
