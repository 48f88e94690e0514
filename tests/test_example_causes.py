"""Each row of examples/README.md, run as it is written, gives the verdict that it names."""

import os
import re
import shutil
import sys

import pytest

from tests.support import process, tools
from tests.support.paths import EXAMPLES, LOAD_PY

README = (EXAMPLES / "README.md").read_text()
SETUP = re.search(r"```sh\n(.*?)```", README, re.DOTALL)[1]


@pytest.mark.native_x86
@pytest.mark.parametrize(("verdict", "commands"), re.findall(r"^\| `([a-z-]+)` \| `(.*)` \|$", README, re.MULTILINE))
def test_the_example_gives_its_verdict(verdict, commands, tmp_path, home):
    tools.require(commands.split()[0])
    folder = shutil.copytree(EXAMPLES, tmp_path / "examples")
    (home / ".gdbinit").write_text(f"source {LOAD_PY}\n")
    as_json = re.sub(r"(gdbext \w+)", r"\1 --json", commands).replace("explain-sigill", "'explain-sigill --json'")
    script = f"echo 0x3 > /proc/self/coredump_filter\n{SETUP}{as_json} 2>&1"
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    assert process.run("bash", "-c", script, cwd=folder, env={"PATH": path}).json["verdict"] == verdict
