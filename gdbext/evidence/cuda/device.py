"""A stopped GPU to a `Crash`, whether a dump or cuda-gdb tells of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from gdbext.cuda.access import Access, access_of, unchanged_until
from gdbext.cuda.cubin import DeviceFunction
from gdbext.cuda.exceptions import exception_for
from gdbext.cuda.failure import CudaFailure, DeviceFault, Index
from gdbext.cuda.nvdisasm import disassemble
from gdbext.cuda.opcodes import architectures_with
from gdbext.cuda.sass import ARCH, OLDEST_SM, instructions_in
from gdbext.errors import SetupError
from gdbext.evidence.crash import Crash, Location
from gdbext.evidence.demangle import demangle
from gdbext.evidence.program import Extent, Function
from gdbext.evidence.target import Debugger, Origin
from gdbext.isa.instruction import Instruction

__all__ = ["Lane", "Stop", "crash_at", "decoded"]


@dataclass(frozen=True)
class Lane:
    thread: Index
    pc: int
    registers: Mapping[str, int]


@dataclass(frozen=True)
class Stop:
    sm: int | None = None
    device: str | None = None
    driver: str | None = None
    exception: int = 0
    error_pc: int | None = None
    kernel_address: int | None = None
    """Any within the kernel."""
    registers: int | None = None
    block: Index | None = None
    lanes: Sequence[Lane] = ()
    """The warp's threads that have the exception. There are none if it has exited."""
    memory: Sequence[range] = field(default=(), repr=False)
    """The global memory that is known to exist."""
    warnings: tuple[str, ...] = ()


def crash_at(
    stop: Stop,
    function_at: Callable[[int], DeviceFunction | None],
    name: str,
    origin: Origin,
    source: str,
    debugger: Debugger,
) -> Crash:
    exception = exception_for(stop.exception)
    lane = stop.lanes[0] if stop.lanes else None
    pc = stop.error_pc if stop.error_pc is not None else lane.pc if lane else None
    code = None if pc is None else function_at(pc)
    function, notes = decoded(code, stop.sm, debugger) if code else (None, [])
    # The instruction at the pc is not the one that faulted, so with no error PC none is shown.
    blamed = function.instructions if function and (stop.error_pc is not None or not exception) else ()
    instruction = next((i for i in blamed if i.address == pc), None)
    address = None
    if exception and function and instruction and (access := access_of(instruction)):
        address, more = _touched(stop, access, instruction, function)
        notes += more
    location = None if pc is None else _location(pc, code, debugger)
    kernel = None if stop.kernel_address is None else function_at(stop.kernel_address)
    kernel_name = kernel.owner if kernel else code.owner if code and code.in_kernel else None
    opcode = instruction and instruction.mnemonic
    fault = DeviceFault(
        exception.name if exception else None,
        kernel_name and _readable(kernel_name, debugger),
        stop.device,
        stop.block,
        lane.thread if lane else None,
        address,
        stop.registers or (code.registers if code and code.in_kernel else None),
        architectures_with(opcode.upper(), stop.sm) if opcode and stop.sm else None,
    )
    gpu = f"sm_{stop.sm}" if stop.sm else None
    return Crash(
        name,
        origin,
        ARCH,
        instruction=instruction,
        code_source="memory" if instruction else None,
        location=location,
        function=function if function and any(i.text for i in function.instructions) else None,
        cuda=CudaFailure(source, exception.error if exception else None, gpu=gpu, driver=stop.driver, fault=fault),
        warnings=(*stop.warnings, *(_gaps(stop, location) if exception else ()), *notes),
    )


def decoded(code: DeviceFunction, sm: int | None, debugger: Debugger) -> tuple[Function | None, list[str]]:
    """With what the user should know about it."""
    if sm is None or sm < OLDEST_SM:
        return None, [f"No instruction is shown: gdbext reads the code of sm_{OLDEST_SM} and later."]
    texts, notes = {}, []
    try:
        texts = disassemble(code.code, code.start, sm)
    except SetupError as error:
        notes.append(f"The instruction's text, and what follows from it, is not shown: {error}")
    extent = Extent(_readable(code.name, debugger), code.start, code.start + len(code.code), "symbol")
    return Function(extent, instructions_in(code.code, code.start, sm, texts)), notes


def _location(pc: int, code: DeviceFunction | None, debugger: Debugger) -> Location:
    if code is None:
        return Location(pc)
    file, line = code.source_line(pc) or (None, None)
    name = _readable(code.name, debugger)
    return Location(pc, function=name, function_offset=pc - code.start, source_file=file, source_line=line)


def _readable(name: str, debugger: Debugger) -> str:
    if not (name.startswith("_Z") and name.isascii() and name.replace("$", "").replace(".", "").isidentifier()):
        return name
    readable = demangle(name)
    return readable if readable != name else debugger.demangle(name) or name


def _gaps(stop: Stop, location: Location | None) -> Iterator[str]:
    if not stop.lanes:
        yield "The warp had exited when the GPU stopped, so its block, thread and registers are not known."
    if location and stop.error_pc is None:
        yield "The GPU recorded no error PC. The place shown is where the thread stopped, at or after the fault."
    if location and location.function is None:
        yield "No loaded code that could be read holds this address."
    elif location and location.source_line is None:
        yield "The code has no line table here: build it with `nvcc -lineinfo`, which does not change the code."


def _touched(stop: Stop, access: Access, instruction: Instruction, function: Function) -> tuple[int | None, list[str]]:
    error_pc = instruction.address or 0
    pcs = {lane.pc for lane in stop.lanes}
    intact = {pc for pc in pcs if unchanged_until(access.registers, function.instructions, error_pc, pc)}
    if not stop.lanes:
        return None, []
    if stop.lanes[0].pc not in intact:
        return None, [
            "The address is not known: the thread ran on, and may have overwritten the registers that held it."
        ]
    found = [(lane.thread, access.address(lane.registers)) for lane in stop.lanes if lane.pc in intact]
    addresses = {thread: address for thread, address in found if address is not None}
    return found[0][1], list(_other_threads(addresses, stop.memory))


def _other_threads(addresses: Mapping[Index, int], memory: Sequence[range]) -> Iterator[str]:
    if len(set(addresses.values())) < 2:
        return
    low, high = min(addresses.values()), max(addresses.values())
    yield f"The GPU blames a warp, not one thread: {len(addresses)} threads touched {low:#x} to {high:#x}."
    outside = [thread for thread, address in addresses.items() if not any(address in part for part in memory)]
    if 0 < len(outside) < len(addresses):
        yield f"Thread {outside[0]} is the first whose address, {addresses[outside[0]]:#x}, is outside the dump's memory."
