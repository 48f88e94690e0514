"""From a target to a `Crash`."""

import os
from dataclasses import replace
from functools import cached_property

from gdbext.cpu.model import Cpu
from gdbext.elf.dwarf import debug_file, debug_info, is_toolchain_source
from gdbext.evidence.core import CoreTarget
from gdbext.evidence.crash import Crash, Location
from gdbext.evidence.fault import Delivery, Fault, find_fault
from gdbext.evidence.image import Image
from gdbext.evidence.platforms import platform
from gdbext.evidence.program import Function, Program
from gdbext.evidence.target import Frame, Origin
from gdbext.isa.instruction import Instruction, Kind

__all__ = ["Collector"]

# The loader also runs destructors, and resolves lazy bindings long after loading.
_NOT_LOADING = ("exit", "__run_exit_handlers", "_dl_fini", "dlclose", "_dl_close", "_dl_fixup", "_dl_runtime_resolve")


class Collector:
    def __init__(self, program: Program, cpu: Cpu | None = None) -> None:
        """`cpu` takes the place of the one that ran the process."""
        self.program = program
        self.target = program.target
        self._chosen_cpu = cpu

    @cached_property
    def recorded_cpu(self) -> Cpu | None:
        if self.target.origin is Origin.FILE:
            return None
        core = self.target.core if isinstance(self.target, CoreTarget) else None
        return platform(self.target.machine.name).recorded_cpu(self.target, self.program.modules, core)

    @property
    def cpu(self) -> Cpu | None:
        return self._chosen_cpu or self.recorded_cpu

    @cached_property
    def fault(self) -> Fault | None:
        return find_fault(self.program, self._cannot_run)

    def crash(self) -> Crash:
        fault = self.fault
        if fault is None:
            return self._bare()
        crash = replace(self._bare(), delivery=fault.delivery, signal=fault.signal, thread=fault.thread.id)
        if fault.warning:
            crash = replace(crash, warnings=(*crash.warnings, fault.warning))
        if fault.pc is None:
            return crash
        if fault.delivery in (Delivery.NONE, Delivery.SENT):
            return replace(crash, location=self._location(fault.pc, None, with_source=False))
        return self._with_code(crash, fault.pc, fault.backtrace(self.target))

    def at(self, address: int) -> Crash:
        return self._with_code(replace(self._bare(), asked=True), address, None)

    def vector_registers(self, names: list[str], thread_id: int | None = None) -> dict[str, bytes]:
        """As they were at the fault, or as they are in another thread."""
        if thread_id is not None:
            return self.target.vector_registers(thread_id, names)
        fault = self.fault
        if fault and fault.frame:
            return platform(self.target.machine.name).registers_in_frame(self.target, fault.frame, names)
        return self.target.vector_registers(fault.thread.id, names) if fault else {}

    def _bare(self) -> Crash:
        target = self.target
        return Crash(
            target.name,
            target.origin,
            target.machine.name,
            pid=target.pid,
            cpu=self.cpu,
            recorded_cpu=self.recorded_cpu if self._chosen_cpu else None,
            emulator=self._emulator(),
            warnings=tuple(target.warnings),
        )

    def _with_code(self, crash: Crash, address: int, frames: list[Frame] | None) -> Crash:
        program = self.program
        image = program.image_at(address)
        function: Function | None = None
        if program.decodable:
            instruction, source = program.instruction_at(address)
            function = program.function_at(address) if instruction else None
        else:
            data, source = program.code(address, 1)
            text = self.target.debugger.disassemble(address) if data else None
            instruction = Instruction(address, b"", text, exact=False) if text else None
        return replace(
            crash,
            instruction=instruction,
            code_source=source if instruction else None,
            function=function,
            image=image,
            location=self._location(address, frames),
            frames=tuple(frames) if frames else None,
        )

    def _location(self, address: int, frames: list[Frame] | None, with_source: bool = True) -> Location:
        image = self.program.image_at(address)
        if image is None:
            known = bool(self.program.modules.all and self.target.read(address, 1))
            return Location(address, generated=known)
        extent = self.program.extent_at(address)
        source_file, source_line = (with_source and self._source(image, address)) or (None, None)
        return Location(
            address,
            image.module.path,
            image.offset(address),
            address - image.bias if image.segments else None,
            image.build_id,
            extent.name if extent else None,
            address - extent.start if extent and extent.name else None,
            source_file,
            source_line,
            loading=self._loading(frames) if frames and image.elf else None,
        )

    def _source(self, image: Image, address: int) -> tuple[str, int] | None:
        if image.elf is None:
            return None
        # gdb's line is good only if gdb opened the file that we checked.
        opened = self.target.debugger.executable if image.main else self.target.debugger.file_for(address)
        by_gdb = None
        if opened and os.path.realpath(opened) == os.path.realpath(image.elf.path):
            by_gdb = self.target.debugger.source_line(address)
            if by_gdb is None or not is_toolchain_source(by_gdb[0]):
                return by_gdb
        holder = (
            image.elf if image.elf.section(".debug_info") else debug_file(image.elf, self.program.search.sysroot or "")
        )
        found = debug_info(holder, address - image.bias) if holder else None
        return (found.file, found.line) if found and found.file and found.line else by_gdb

    def _loading(self, frames: list[Frame]) -> bool | None:
        modules = self.program.modules
        names = [(frame.name or "").removeprefix("__GI_") for frame in frames]
        if any(name.startswith(_NOT_LOADING) and not name.startswith("exit_") for name in names):
            return False
        if any((module := modules.at(frame.pc)) and modules.is_loader(module) for frame in frames[1:]):
            return True
        return False if {"main", "start_thread", "clone", "clone3"}.intersection(names) else None

    def _emulator(self) -> str | None:
        if any(os.path.basename(module.path).startswith("vgpreload_core") for module in self.program.modules.all):
            return "valgrind"
        target = self.target
        if isinstance(target, CoreTarget) and not target.core.by_gcore:
            return "qemu" if target.auxv and not target.mappings and not target.core.threads[0].siginfo else None
        return None

    def _cannot_run(self, address: int) -> bool:
        instruction = self.program.instruction_at(address)[0] if self.program.decodable else None
        if instruction is None or instruction.runs_as:
            return False
        if instruction.kind is not Kind.ORDINARY:
            return True
        cpu = self.recorded_cpu
        support = cpu and cpu.support(instruction.needs, instruction.alternatives)
        return bool(support and (support.missing or support.disabled))
