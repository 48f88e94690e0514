"""Results as JSON. Programs depend on these keys: add to them, never rename or remove one. See docs/json.md."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, TypeAlias

from gdbext.diagnose.report import Decoded, Report
from gdbext.evidence.code.location import Location
from gdbext.isa.instruction import Instruction
from gdbext.render.cuda import cuda_object
from gdbext.render.schema import SCHEMA, Object, cpu_object
from gdbext.usage.function import VectorUsage

if TYPE_CHECKING:  # explaining a crash in gdb does not wait for it
    from gdbext.scan.verdict.results import Scan

__all__ = ["Result", "as_json", "to_dict"]

Result: TypeAlias = "Report | Decoded | VectorUsage | Scan"


def as_json(result: Result) -> str:
    return json.dumps(to_dict(result)) + "\n"


def to_dict(result: Result) -> Object:
    """What `--json` prints for a result, as plain data."""
    if isinstance(result, VectorUsage):
        return {"schema": SCHEMA, **_usage(result), "warnings": list(result.warnings)}
    if isinstance(result, Decoded):
        judged = _support(result) if result.missing is not None else {}
        return {"schema": SCHEMA, **_instruction(result.instruction, "text"), **judged}
    if isinstance(result, Report):
        return {"schema": SCHEMA, **_report(result)}
    from gdbext.render.scan_json import scan_object

    return scan_object(result)


def _report(report: Report) -> Object:
    signal, frames, build = report.signal, report.backtrace, report.build
    return {
        "input": report.input,
        "verdict": report.verdict.value,
        "summary": report.summary,
        "arch": report.arch,
        "instruction": report.instruction and _instruction(report.instruction, report.instruction_source),
        **_support(report),
        "cpu": report.cpu and cpu_object(report.cpu),
        "location": report.location and _location(report.location),
        "vector_usage": report.vector_usage and _usage(report.vector_usage),
        "cuda": report.cuda and {**cuda_object(report.cuda), "caller": report.caller and _location(report.caller)},
        "advice": list(report.advice),
        "warnings": list(report.warnings),
        "origin": report.origin,
        "signal": signal and {"number": signal.number, "name": signal.name, "code": signal.code},
        "thread": report.thread,
        "built": report.built,
        "build": build and {"compiler": build.compiler, "language": build.language, "flags": list(build.flags)},
        "needed_file": report.needed_file and asdict(report.needed_file),
        "backtrace": frames
        and [{"address": _hex(frame.pc), "function": frame.name, "file": frame.file} for frame in frames],
        "details": dict(report.details),
    }


def _support(result: Report | Decoded) -> Object:
    parts = {"missing": result.missing, "unknown": result.unknown, "disabled": result.disabled}
    return {key: None if names is None else list(names) for key, names in parts.items()}


def _instruction(instruction: Instruction, source: str | None) -> Object:
    return {
        "address": _hex(instruction.address),
        "bytes": instruction.data.hex() or None,
        "text": instruction.text,
        "needs": sorted(instruction.needs),
        "alternatives": sorted(sorted(names) for names in instruction.alternatives),
        "exact": instruction.exact,
        "source": source,
        "mnemonic": instruction.mnemonic,
        "kind": instruction.kind.value,
        "runs_as": instruction.runs_as,
        "remark": instruction.remark,
    }


def _location(location: Location) -> Object:
    addresses = ("address", "offset", "file_address", "function_offset")
    return {key: _hex(value) if key in addresses else value for key, value in asdict(location).items()}


def _usage(usage: VectorUsage) -> Object:
    values = usage.values
    return {
        "function": usage.function,
        "start": _hex(usage.start),
        "end": _hex(usage.end),
        "bounds": usage.bounds,
        "instructions": usage.instructions,
        "widest_bits": usage.widest_bits,
        "registers": {name: access._asdict() for name, access in usage.registers.items()},
        "extensions": dict(usage.extensions),
        "missing": None if usage.missing is None else list(usage.missing),
        "unknown": list(usage.unknown),
        "disabled": list(usage.disabled),
        "faulting_instructions": usage.faulting,
        "would_fault": [
            {"address": _hex(place.address), "text": place.text, "missing": list(place.missing)}
            for place in usage.would_fault
        ],
        "undecoded_bytes": usage.undecoded_bytes,
        "on_gpu": usage.on_gpu,
        "values": None if values is None else {name: data and f"0x{data[::-1].hex()}" for name, data in values.items()},
    }


def _hex(value: int | None) -> str | None:
    return None if value is None else hex(value)
