"""The row for the user's own line in native code."""

import re

import pytest

from gdbext import api
from tests.support import cli, crash
from tests.support.architectures import ARCHITECTURES

SOURCE = """#include <algorithm>
#include <valarray>
int main(int argc, char **) {
  std::valarray<int> a(argc * 64), b(a);
  asm("" : : "r"(&a[0]), "r"(&b[0]) : "memory");
  STATEMENT;
  return b[argc];
}"""


@pytest.mark.parametrize(
    ("statement", "called"),
    [
        ("std::generate(begin(b), end(b), [] { return 0; }); b = a << 3", "valarray::operator="),
        ("std::replace_if(begin(b), end(b), [](int x) { return x > 3; }, argc)", "replace_if"),
    ],
)
def test_an_inlined_template_is_named_without_its_arguments(build, tmp_path, statement, called):
    source = build.source(SOURCE.replace("STATEMENT", statement), "main.cc")
    program = build.program(
        source, flags=["-O3", "-march=skylake-avx512"], compiler=ARCHITECTURES["x86_64"].tool("g++")
    )
    core = crash.under_qemu(program, tmp_path, cpu="Broadwell")
    assert api.explain(core).caller.source_line == 6
    assert re.search(rf", with (std::)?{called} inlined", cli.gdbext("explain", core).stdout)
