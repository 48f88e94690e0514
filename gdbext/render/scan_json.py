"""A scan as JSON, and back. Programs depend on these keys: add to them, never rename or remove one."""

from dataclasses import asdict, fields

from gdbext.cpu.model import Cpu
from gdbext.render.schema import SCHEMA, Object, cpu_object
from gdbext.scan.verdict.results import Extension, FileScan, GpuScan, Outcome, Place, Reason, Scan

__all__ = ["scan_from", "scan_object"]


def scan_object(scan: Scan) -> Object:
    return {
        "schema": SCHEMA,
        "input": scan.input,
        "verdict": scan.verdict.value,
        "summary": scan.summary,
        "missing": list(scan.missing),
        "unknown": list(scan.unknown),
        "cpu": scan.cpu and {**cpu_object(scan.cpu), "arch": scan.cpu.arch},
        "gpu": scan.gpu,
        "files": [_file(file) for file in scan.files],
        "advice": list(scan.advice),
        "warnings": [*(file.error for file in scan.files if file.error), *scan.warnings, *_file_warnings(scan)],
    }


def _file_warnings(scan: Scan) -> list[str]:
    return [f"{file.path}: {warning}" for file in scan.files for warning in file.warnings]


def _file(file: FileScan) -> Object:
    plain = {part.name: getattr(file, part.name) for part in fields(file)}
    return {
        **{key: list(value) if isinstance(value, tuple) else value for key, value in plain.items()},
        "verdict": file.verdict.value,
        "reason": file.reason.value,
        "extensions": {name: _extension(extension) for name, extension in file.extensions.items()},
        "way": [_place(place) for place in file.way],
        "cuda": file.cuda and {**asdict(file.cuda), "sass": list(file.cuda.sass), "ptx": list(file.cuda.ptx)},
    }


def _extension(extension: Extension) -> Object:
    return {
        "instructions": extension.instructions,
        "functions": extension.functions,
        "example": extension.example and _place(extension.example),
        "faults": extension.faults,
        "places": None if extension.places is None else [_place(place) for place in extension.places],
    }


def _place(place: Place) -> Object:
    return {"address": hex(place.address), "function": place.function, "text": place.text, "member": place.member}


def scan_from(saved: Object, cpu: Cpu | None) -> Scan:
    files = tuple(map(_file_from, saved["files"]))
    scan = Scan(saved["input"], Outcome(saved["verdict"]), saved["summary"], cpu, saved["gpu"], files)
    repeated = {*_file_warnings(scan), *(file.error for file in files)}
    own = tuple(warning for warning in saved["warnings"] if warning not in repeated)
    return Scan(scan.input, scan.verdict, scan.summary, cpu, scan.gpu, files, tuple(saved["advice"]), own)


def _file_from(saved: Object) -> FileScan:
    known = {part.name: saved[part.name] for part in fields(FileScan) if part.name in saved}
    gpu = saved["cuda"]
    values: Object = {
        **{key: tuple(value) if isinstance(value, list) else value for key, value in known.items()},
        "verdict": Outcome(saved["verdict"]),
        "reason": Reason(saved["reason"]),
        "extensions": {name: _extension_from(extension) for name, extension in saved["extensions"].items()},
        "way": tuple(map(_place_from, saved["way"])),
        "cuda": gpu and GpuScan(tuple(gpu["sass"]), tuple(gpu["ptx"]), gpu["fat_binaries"], gpu["without_code"]),
    }
    return FileScan(**values)


def _extension_from(saved: Object) -> Extension:
    example, places = saved["example"], saved["places"]
    listed = None if places is None else tuple(map(_place_from, places))
    return Extension(
        saved["instructions"], saved["functions"], example and _place_from(example), saved["faults"], listed
    )


def _place_from(saved: Object) -> Place:
    return Place(int(saved["address"], 16), saved["function"], saved["text"], saved["member"])
