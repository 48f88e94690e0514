"""A program around a few lines of assembly, and gdbext's report on a core."""

import json

from tests.support import cli


def program(build, code, arch="x86_64", *, flags=(), compiler=None):
    """tests/programs/one_instruction.c, whose static function `hidden` runs `code`."""
    return build.program("one_instruction.c", arch, flags=[f"-DCODE={json.dumps(code)}", *flags], compiler=compiler)


def explained(core, *options, **run_options):
    result = cli.gdbext("explain", "--json", *options, core, **run_options)
    assert not result.stderr
    return result.json
