"""Finds the exception in a GPU core dump: the first by device, SM, block and warp."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from gdbext.cuda.cubin import DeviceFunction, function_in
from gdbext.cuda.dump_file import DumpFile, Row, Table
from gdbext.cuda.failure import Index
from gdbext.elf.file import ElfFile
from gdbext.errors import InputError
from gdbext.evidence.crash import Crash
from gdbext.evidence.cuda.device import Lane, Stop, crash_at
from gdbext.evidence.target import Debugger, Origin

__all__ = ["crash_in_dump"]

_MAX_CUBIN_BYTES = 64 << 20
_INCOMPLETE = "Parts of the dump are cut off, damaged or too large to read; this is what the rest holds."
_DUMP_AGAIN = "Let the program finish writing it; CUDA_COREDUMP_GENERATION_FLAGS=skip_global_memory makes it smaller."


def crash_in_dump(dump: DumpFile, path: str, debugger: Debugger) -> Crash:
    devices = list(dump.rows(Table.DEVICES))
    found = next(_faults(dump, devices), None)
    # That no exception was found in a part of a dump does not show that there was none.
    if found is None and (dump.incomplete or not devices):
        raise InputError(f"the GPU core dump {path} is cut short or damaged, and shows no exception", _DUMP_AGAIN)
    device, grid, stop = found or (devices[0], None, Stop())
    stop = replace(
        stop,
        sm=device.fields["major"] * 10 + device.fields["minor"] or None,
        device=dump.string(device.fields["name"]),
        driver=next(map(_driver, dump.rows(Table.METADATA)), None),
        kernel_address=grid.fields["entry"] if grid else None,
        registers=grid.fields["registers"] if grid else None,
        memory=dump.memory,
        warnings=(f"This is GPU {device.position} of the dump's {len(devices)}.",) if len(devices) > 1 else (),
    )
    function_at = cache(partial(_function_at, dump, device, grid))
    crash = crash_at(stop, function_at, path, Origin.CORE, "gpu-dump", debugger)
    return replace(crash, warnings=(_INCOMPLETE, *crash.warnings)) if dump.incomplete else crash


def _faults(dump: DumpFile, devices: list[Row]) -> Iterator[tuple[Row, Row | None, Stop]]:
    """Device, grid and stop. A warp that is still there says more than its SM does, so those come first."""
    for device in devices:
        for sm in dump.rows(Table.SMS, device):
            for block in dump.rows(Table.BLOCKS, sm):
                for warp in dump.rows(Table.WARPS, block):
                    if stop := _warp_fault(dump, block, warp):
                        grids = (g for g in dump.rows(Table.GRIDS, device) if g.fields["id"] == block.fields["grid"])
                        yield device, next(grids, None), stop
    for device in devices:
        for sm in dump.rows(Table.SMS, device):
            if sm.fields["exception"]:
                yield device, None, Stop(exception=sm.fields["exception"], error_pc=_error_pc(sm))


def _warp_fault(dump: DumpFile, block: Row, warp: Row) -> Stop | None:
    rows = [row for row in dump.rows(Table.LANES, warp) if row.fields["exception"]]
    if not rows:
        return None
    active = [
        row for row in rows if row.fields["number"] < 32 and warp.fields["active_lanes"] >> row.fields["number"] & 1
    ]
    rows = (active or rows)[:32]
    sections = dump.lane_sections(rows[0])
    uniform = {
        f"UR{n}": v for s in dump.sections(Table.UNIFORM_REGISTERS, warp)[:1] for n, v in enumerate(dump.words(s))
    }
    lanes = []
    for row in rows:
        values = dict(uniform)
        for table, bank in ((Table.REGISTERS, "R"), (Table.PREDICATES, "P")):
            if section := sections.get((table, row.position)):
                values.update({f"{bank}{number}": value for number, value in enumerate(dump.words(section))})
        lanes.append(Lane(_index(row), row.fields["pc"], values))
    return Stop(exception=rows[0].fields["exception"], error_pc=_error_pc(warp), block=_index(block), lanes=lanes)


def _function_at(dump: DumpFile, device: Row, grid: Row | None, address: int) -> DeviceFunction | None:
    modules = [m for context in dump.rows(Table.CONTEXTS, device) for m in dump.rows(Table.MODULES, context)]
    modules.sort(key=lambda module: not grid or module.fields["handle"] != grid.fields["module"])
    for section in (section for module in modules for section in dump.sections(Table.RELOCATED_CUBIN, module)):
        try:
            if function := function_in(ElfFile("cubin", dump.contents(section, _MAX_CUBIN_BYTES)), address):
                return function
        except InputError:
            dump.incomplete = True
    return None


def _error_pc(row: Row) -> int | None:
    return row.fields["error_pc"] if row.fields["has_error_pc"] else None


def _index(row: Row) -> Index:
    return row.fields["x"], row.fields["y"], row.fields["z"]


def _driver(row: Row) -> str | None:
    major, minor = row.fields["driver_major"], row.fields["driver_minor"]
    return f"{major}.{minor:02}" if major else None
