"""Reads back what `--json` printed. Users keep those lines, so every schema that was ever released must open here."""

import json
import re
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from gdbext.cpu.model import Cpu
from gdbext.cuda.failure import CudaFailure, DeviceFault
from gdbext.diagnose.report import Decoded, NeededFile, Report, Verdict
from gdbext.errors import InputError
from gdbext.evidence.code.build import Build
from gdbext.evidence.code.location import Location
from gdbext.evidence.targets.target import Frame, Signal
from gdbext.isa.instruction import Instruction, Kind
from gdbext.render.json import Result
from gdbext.render.scan_json import scan_from
from gdbext.render.schema import SCHEMA, Object
from gdbext.usage.function import Access, FaultingInstruction, VectorUsage

__all__ = ["from_dict", "saved_objects"]

_TAG = re.compile(r"\A[^\s{]+\t")


class _SavedCpu(Cpu):
    """Its level was worked out from more than a report keeps."""

    saved_level: str | None = None

    @property
    def level(self) -> str | None:
        return self.saved_level


def saved_objects(text: str, name: str) -> Iterator[Object | InputError]:
    """Each object, on a line of its own or spread over several by jq; an error for each line that is neither."""
    decoder = json.JSONDecoder()
    position, line = 0, 1
    while position < len(text):
        end = text.find("\n", position) + 1 or len(text)
        if text[position:end].strip():
            try:
                # A failure counts the lines before it, so a single line is decoded apart from the rest.
                spread = text[position:end].strip() == "{"
                end = text.find("\n}", position) + 2 if spread else end
                yield _checked(decoder.decode(_TAG.sub("", text[position:end], 1)), f"line {line} of {name}")
            except (ValueError, RecursionError):
                end = text.find("\n", position) + 1 or len(text)
                yield InputError(f"line {line} of {name} is not a whole JSON object", "Was it cut short?")
        line += text.count("\n", position, end)
        position = end


def _checked(found: object, where: str) -> Object | InputError:
    schema = found.get("schema") if isinstance(found, dict) else None
    if isinstance(schema, int) and schema > SCHEMA:
        return InputError(f"{where} has schema {schema}, from a newer gdbext", "Upgrade gdbext.")
    if isinstance(found, dict) and schema == SCHEMA and (isinstance(found.get("error"), str) or _is_whole(found)):
        return found
    return InputError(f"{where} is not a report of gdbext's", "Give lines that `--json` printed.")


def _is_whole(saved: Object) -> bool:
    """The file is untrusted, and any value may be of any type. Rendering it tries them all."""
    from gdbext.render.results import document_of
    from gdbext.render.text import as_text

    try:
        as_text(document_of(from_dict(saved)))
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError):
        return False
    return True


def from_dict(saved: Object) -> Result:
    """The reverse of `to_dict`."""
    if "files" in saved:
        return scan_from(saved, _cpu(saved["cpu"], saved["cpu"]["arch"]) if saved["cpu"] else None)
    if "verdict" in saved:
        return _report(saved)
    if "bounds" in saved:
        return _usage(saved)
    return Decoded("", _instruction(saved), *_support(saved))


def _report(saved: Object) -> Report:
    part = saved.get
    instruction, signal, build, cuda = part("instruction"), part("signal"), part("build"), part("cuda")
    frames = part("backtrace")
    return Report(
        str(saved["input"]),
        Verdict(saved["verdict"]),
        saved["summary"],
        part("arch"),
        part("origin"),
        instruction and _instruction(instruction),
        instruction and instruction.get("source"),
        *_support(saved),
        cpu=_cpu(saved["cpu"], part("arch")) if part("cpu") else None,
        location=_location(part("location")),
        vector_usage=_usage(saved["vector_usage"]) if part("vector_usage") else None,
        cuda=cuda and _cuda(cuda),
        caller=cuda and _location(cuda.get("caller")),
        signal=signal and Signal(signal["number"], signal["code"]),
        thread=part("thread"),
        built=part("built"),
        build=build and Build(build["compiler"], build["language"], tuple(build["flags"]), "saved"),
        needed_file=NeededFile(**saved["needed_file"]) if part("needed_file") else None,
        backtrace=frames and tuple(Frame(int(f["address"], 16), f["function"], file=f.get("file")) for f in frames),
        details=dict(part("details") or {}),
        advice=tuple(part("advice") or ()),
        warnings=tuple(part("warnings") or ()),
    )


def _support(saved: Object) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None, tuple[str, ...] | None]:
    return _names(saved.get("missing")), _names(saved.get("unknown")), _names(saved.get("disabled"))


def _instruction(saved: Object) -> Instruction:
    text = saved["text"]
    return Instruction(
        _number(saved["address"]),
        bytes.fromhex(saved["bytes"] or ""),
        text,
        saved.get("mnemonic"),
        Kind(saved.get("kind", "ordinary")),
        frozenset(saved["needs"]),
        tuple(map(frozenset, saved["alternatives"])),
        saved["exact"],
        saved.get("runs_as"),
        saved.get("remark"),
    )


def _cpu(saved: Object, arch: str | None) -> Cpu:
    cpu = _SavedCpu(arch or "", saved["source"], saved["name"], saved["virtual"], frozenset(saved["features"]))
    object.__setattr__(cpu, "saved_level", saved["level"])
    return cpu


def _location(saved: Object | None) -> Location | None:
    if saved is None:
        return None
    known: dict[str, Any] = {f.name: saved[f.name] for f in fields(Location) if f.name in saved}
    known.update({key: _number(saved.get(key)) for key in ("address", "offset", "file_address", "function_offset")})
    return Location(**known)


def _usage(saved: Object) -> VectorUsage:
    values = saved.get("values")
    return VectorUsage(
        saved["function"],
        int(saved["start"], 16),
        int(saved["end"], 16),
        saved["bounds"],
        saved["instructions"],
        saved["widest_bits"],
        {name: Access(count["reads"], count["writes"]) for name, count in saved["registers"].items()},
        dict(saved["extensions"]),
        _names(saved["missing"]),
        tuple(saved.get("unknown", ())),
        tuple(saved.get("disabled", ())),
        tuple(
            FaultingInstruction(int(p["address"], 16), p["text"], tuple(p["missing"]))
            for p in saved.get("would_fault", ())
        ),
        saved.get("faulting_instructions", 0),
        saved.get("undecoded_bytes", 0),
        values and {name: value and bytes.fromhex(value[2:])[::-1] for name, value in values.items()},
        tuple(saved.get("warnings", ())),
        on_gpu=bool(saved.get("on_gpu")),
    )


def _cuda(saved: Object) -> CudaFailure:
    from gdbext.cuda.errors import error_for

    part = saved.get
    block, thread = part("block"), part("thread")
    fault = DeviceFault(
        saved["exception"],
        saved["kernel"],
        part("device"),
        block and tuple(block),
        thread and tuple(thread),
        _number(part("address")),
        part("registers"),
        _names(part("architectures")),
        part("thread_at_fault") is not False,
    )
    return CudaFailure(
        part("source") or "",
        None if saved["code"] is None else error_for(saved["code"]),
        saved["call"],
        part("message"),
        tuple(part("others") or ()),
        tuple(part("launches") or ()),
        saved["gpu"],
        part("driver"),
        None if fault == DeviceFault() else fault,
    )


def _names(saved: list[str] | None) -> tuple[str, ...] | None:
    return None if saved is None else tuple(saved)


def _number(saved: str | None) -> int | None:
    return None if saved is None else int(saved, 16)
