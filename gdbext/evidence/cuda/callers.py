"""Whose code stands above an abort or a failed call."""

import os
import re

from gdbext.elf.symbols import symbol_tables
from gdbext.evidence.calls import named_calls
from gdbext.evidence.program import Function, Program
from gdbext.evidence.target import Frame, Thread, read_words
from gdbext.isa.instruction import Flow, Instruction

__all__ = ["aborts_on_cuda_result", "users_frame"]

_NOT_THE_USERS = re.compile(
    r"(libc|libpthread|libstdc\+\+|libc\+\+(abi)?|libgcc_s|libunwind|libcuda(rt)?|ld|linux-vdso)[.-]"
)
_CUDA_CALL = re.compile(r"cu(da)?[A-Z]\w+")
# The same code, linked statically.
_RUNTIME_FUNCTION = re.compile(
    rf"{_CUDA_CALL.pattern}$|_*(lib)?cudart|_*(GI_)?_*(raise|gsignal|abort|pthread_kill|assert_fail|cxa_|cxxabiv1|gnu_cxx)"
    r"|std::terminate"
)
_STACK_WORDS = 128
_TEST_WITHIN = 5
_PATH_INSTRUCTIONS = 64


def users_frame(program: Program, frames: list[Frame]) -> Frame | None:
    """The nearest frame outside the C, C++ and CUDA run times, and below any handler that aborted again."""
    below = max((index + 1 for index, frame in enumerate(frames) if frame.signal), default=0)
    for frame in frames[below:]:
        module = program.modules.at(frame.pc)
        runtime = module is None or _NOT_THE_USERS.match(os.path.basename(module.path))
        if not runtime and not _RUNTIME_FUNCTION.match(frame.name or ""):
            return frame
    return None


def aborts_on_cuda_result(program: Program, thread: Thread) -> bool:
    """Whether the code reads `if (cuCall(...) != CUDA_SUCCESS) abort();`."""
    if not program.decodable:
        return False
    for word in read_words(program.target, thread.sp or 0, _STACK_WORDS):
        module = program.modules.at(word)
        if module is None or _NOT_THE_USERS.match(os.path.basename(module.path)) or not program.is_code(word - 1):
            continue
        function = program.function_at(word - 1)
        aborts = {at for at, name in named_calls(program, function) if name == "abort"} if function else set()
        site = next((i.address for i in function.instructions if _end(i) == word), None) if function else None
        if function and site in aborts:
            return any(_branches_to(program, part, site) for part in (function, _hot_part(program, function)) if part)
    return False


def _hot_part(program: Program, function: Function) -> Function | None:
    """gcc moves a call of abort out into `NAME.cold`."""
    image = program.image_at(function.extent.start)
    for table in symbol_tables(image.elf)[:1] if image and image.elf else ():
        assert image is not None and image.elf is not None
        start = function.extent.start - image.bias
        names = (image.elf.string_at(s.name_offset) for s in table.near(start) if s.address == start)
        hot = next((table.named(name.partition(".cold")[0]) for name in names if ".cold" in name), None)
        return program.function_at(image.bias + hot.address) if hot else None
    return None


def _branches_to(program: Program, function: Function, site: int | None) -> bool:
    calls = {at for at, name in named_calls(program, function) if _CUDA_CALL.fullmatch(name)}
    for index in (n for n, instruction in enumerate(function.instructions) if instruction.address in calls):
        after = function.instructions[index + 1 : index + 1 + _TEST_WITHIN]
        branch = next((i for i in after if i.flow is not Flow.NEXT), None)
        if branch and branch.flow is Flow.BRANCH:
            outcomes = [_leads_to(program, start, site) for start in (branch.target, _end(branch))]
            if any(outcomes) and not all(outcomes):
                return True
    return False


def _leads_to(program: Program, address: int | None, site: int | None) -> bool:
    """Without a further decision on the way."""
    for _ in range(_PATH_INSTRUCTIONS):
        if address is None or address == site:
            return address is not None
        instruction, _source = program.instruction_at(address)
        if instruction is None or instruction.flow not in (Flow.NEXT, Flow.CALL, Flow.JUMP):
            return False
        address = instruction.target if instruction.flow is Flow.JUMP else _end(instruction)
    return False


def _end(instruction: Instruction) -> int:
    return (instruction.address or 0) + len(instruction.data)
