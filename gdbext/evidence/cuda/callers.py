"""Whose code stands above an abort or a failed call."""

import re
from collections.abc import Iterator

from gdbext.elf.symbols import symbol_tables
from gdbext.evidence.code.calls import named_calls
from gdbext.evidence.code.program import Function, Program
from gdbext.evidence.code.provenance import CUDA_CALL, is_runtime
from gdbext.evidence.targets.target import Frame, Thread, read_words
from gdbext.isa import architecture
from gdbext.isa.instruction import Flow, Instruction

__all__ = ["aborts_on_cuda_result", "below_handlers", "outside_runtimes"]

_CUDA_CALL = re.compile(CUDA_CALL)
_WAYS_TO_DIE = ("abort", "__assert_fail", "__cxa_throw")
_STACK_WORDS = 256
_TEST_WITHIN = 8
_PATH_INSTRUCTIONS = 64


def below_handlers(frames: list[Frame]) -> list[Frame]:
    """Without the frames of any handler that aborted again."""
    return frames[max((index + 1 for index, frame in enumerate(frames) if frame.signal), default=0) :]


def outside_runtimes(program: Program, frames: list[Frame]) -> Frame | None:
    """The nearest frame outside the C, C++ and CUDA run times."""
    modules = ((frame, program.modules.at(frame.pc)) for frame in frames)
    return next((frame for frame, module in modules if module and not is_runtime(module.path, frame.name)), None)


def aborts_on_cuda_result(program: Program, thread: Thread) -> bool:
    """Whether the code aborts, asserts or throws on the result of a CUDA call, or passes it to a helper that does."""
    dying: Function | None = None
    for function, site in _call_sites(program, thread) if program.decodable else ():
        calls = dict(named_calls(program, function))
        if dying is None and calls.get(site.address or 0) in _WAYS_TO_DIE:
            dying = _hot_part(program, function) or function
            if any(_branches_to(program, part, site.address) for part in (function, dying)):
                return True
        elif dying and site.target == dying.extent.start:
            index = function.instructions.index(site)
            before = [i for i in function.instructions[max(0, index - _TEST_WITHIN) : index] if i.flow is not Flow.NEXT]
            return bool(before and _CUDA_CALL.fullmatch(calls.get(before[-1].address or 0, "")))
    return False


def _call_sites(program: Program, thread: Thread) -> Iterator[tuple[Function, Instruction]]:
    """The calls in the user's code that words on the stack would return to, newest first."""
    for word in read_words(program.target, thread.sp or 0, _STACK_WORDS):
        module = program.modules.at(word)
        if module is None or is_runtime(module.path) or not program.is_code(word - 1):
            continue
        if function := program.function_at(word - 1):
            yield from ((function, i) for i in function.instructions if i.flow is Flow.CALL and i.end == word)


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
        if branch and branch.flow is Flow.BRANCH and _tests_result(program, after[: after.index(branch) + 1]):
            outcomes = [_leads_to(program, start, site) for start in (branch.target, branch.end)]
            if any(outcomes) and not all(outcomes):
                return True
    return False


def _tests_result(program: Program, instructions: tuple[Instruction, ...]) -> bool:
    """Whether the comparison among those that follow a call is of its result, or of a copy."""
    isa = architecture(program.target.machine.name)
    holders = {"%eax", "w0"}
    for text in (isa.decode(instruction.data).text or "" for instruction in instructions):
        mnemonic, _, rest = text.partition(" ")
        operands = re.findall(r"(?:\([^)]*\)|\[[^\]]*\]|[^, ])+", rest)
        if mnemonic.startswith(("test", "cmp", "cbz", "cbnz")):
            return not holders.isdisjoint(operands)
        if len(operands) == 2:
            source, destination = operands if "%" in rest or mnemonic == "str" else operands[::-1]
            (holders.add if source in holders else holders.discard)(destination)
    return False


def _leads_to(program: Program, address: int | None, site: int | None) -> bool:
    """Without a further decision on the way."""
    for _ in range(_PATH_INSTRUCTIONS):
        if address is None or address == site:
            return address is not None
        instruction, _source = program.instruction_at(address)
        if instruction is None or instruction.flow not in (Flow.NEXT, Flow.CALL, Flow.JUMP):
            return False
        address = instruction.target if instruction.flow is Flow.JUMP else instruction.end
    return False
