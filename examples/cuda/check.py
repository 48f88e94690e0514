#!/usr/bin/env python3
"""On a machine with a GPU: run each kernel of faults.cu, keep its dump, and check what gdbext says.

    examples/cuda/check.py [FOLDER]

It needs nvcc, gdb and gdbext on PATH. The programs, dumps and reports stay in FOLDER, by default build/cuda.
Exit code: 0 every answer was right, 1 one was not, 2 nothing could be tried.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).with_name("faults.cu")
NO_GPU = {34, 35, 100}
NO_KERNEL_IMAGE = 209
TIMEOUT = 300

Check = tuple[str, bool, object]


def faults() -> Iterator[tuple[str, int, set[int]]]:
    """Each kernel's name, the line that faults, and the errors that it may give."""
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1):
        if marked := re.search(r"; // (\w+): ([\d ]+)$", line):
            yield marked[1], number, set(map(int, marked[2].split()))


def run(*command: object, **environment: str) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    return subprocess.run(words, env={**os.environ, **environment}, capture_output=True, text=True, timeout=TIMEOUT)


def build(program: Path, *target: str) -> Path:
    done = run("nvcc", "-lineinfo", *target, SOURCE, "-o", program)
    if done.returncode:
        print(f"nvcc failed:\n{done.stderr}", file=sys.stderr)
        sys.exit(2)
    return program


def report(path: Path, *command: object) -> dict[str, Any]:
    """What a gdbext command says, which is kept in `path`."""
    path.unlink(missing_ok=True)
    run("gdbext", command[0], "--json", "-o", path, *command[1:])
    lines = path.read_text().splitlines() if path.exists() else []
    return json.loads(lines[0]) if lines else {}


def on_host(program: Path, name: str) -> dict[str, Any]:
    return report(program.with_name(f"{program.name}-{name}.json"), "run", "--", program, name).get("cuda") or {}


def check_kernel(program: Path, name: str, line: int, codes: set[int]) -> Iterator[Check]:
    found = on_host(program, name)
    yield f"{name}: the error on the host", found.get("code") in codes and found["sticky"], found.get("code")
    dump = program.with_name(f"{name}.nvcudmp")
    dump.unlink(missing_ok=True)
    run(program, name, CUDA_ENABLE_COREDUMP_ON_EXCEPTION="1", CUDA_COREDUMP_FILE=str(dump))
    answer = report(dump.with_suffix(".json"), "explain", dump)
    kernel = (answer.get("cuda") or {}).get("kernel")
    yield f"{name}: the kernel in the dump", kernel == name, kernel or answer.get("error")
    if name != "failed_assertion":  # that one stops within NVIDIA's __assertfail
        found_line = (answer.get("location") or {}).get("source_line")
        yield f"{name}: the line in the dump", found_line == line, found_line


def check_wrong_gpu(folder: Path) -> Check:
    """SASS runs within one major version only, so at least one of these two does not fit."""
    codes = []
    for sm in (75, 90):
        program = build(folder / f"faults-sm{sm}", f"-gencode=arch=compute_{sm},code=sm_{sm}")
        codes.append(on_host(program, "trap").get("code"))
    return "a build for another GPU", NO_KERNEL_IMAGE in codes, codes


def main(folder: Path) -> int:
    if missing := [tool for tool in ("nvcc", "gdb", "gdbext") if not shutil.which(tool)]:
        print(f"Not on PATH: {', '.join(missing)}. Install them first.", file=sys.stderr)
        return 2
    folder.mkdir(parents=True, exist_ok=True)
    program = build(folder / "faults", "-arch=native")
    idle = on_host(program, "none")
    if idle.get("code") in NO_GPU:
        print(f"There is no usable GPU here: CUDA error {idle['code']} ({idle['name']}).", file=sys.stderr)
        return 2
    checks = [check for fault in faults() for check in check_kernel(program, *fault)] + [check_wrong_gpu(folder)]
    for title, right, found in checks:
        print(f"{'ok   ' if right else 'WRONG'} {title}: {found}")
    print(f"The dumps and reports are in {folder}.")
    return 0 if all(right for _, right, _ in checks) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/cuda").resolve()))
