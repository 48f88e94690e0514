"""GPU core dumps around nvcc's cubins, laid out as cudacoredump.h says. Nothing here comes from gdbext."""

import io
import re
import struct
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tests.support import cuda, gdb, process, tools
from tests.support.paths import PROGRAMS

SOURCE = PROGRAMS / "gpu_faults.cu"
SCALE = "_ZN4demo5scaleIfEEvPT_PKS1_iS1_"
ILLEGAL_ADDRESS, MISALIGNED = 14, 6
BLOCK = (3, 1, 0)
HEAP = 0x7F00_0000_0000

_CODE = 0x7FFF_D7A0_0000
_USER = 0x8000_0000
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_R_CUDA_64 = 2


@dataclass(frozen=True)
class Cubin:
    sm: int
    original: bytes
    relocated: bytes
    starts: dict
    listing: dict
    """By kernel, then offset: the text that nvdisasm gives for the whole cubin."""

    def find(self, kernel, opcode):
        """The address and text of the kernel's last such instruction."""
        offset, text = [item for item in self.listing[kernel].items() if re.match(opcode, item[1])][-1]
        return self.starts[kernel] + offset, text


def line_of(mark):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if line.endswith(f"// {mark}"))


def tools_on_path():
    return {"PATH": f"{process.environment()['PATH']}:{cuda.toolkit().prefix / 'bin'}"}


def cuda_gdb(dump, *commands, **options):
    program = cuda.toolkit().tool("cuda-gdb")
    return gdb.batch(f"target cudacore {dump}", *commands, gdb=program, env=tools_on_path(), **options)


def nvdisasm(data, *flags):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        return process.run(cuda.toolkit().tool("nvdisasm"), *flags, file.name).check().stdout


@cache
def cubin(sm, flags=("-lineinfo",)):
    tools.require("g++")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "faults.cubin"
        process.run(cuda.toolkit().tool("nvcc"), "-cubin", f"-arch=sm_{sm}", *flags, SOURCE, "-o", path).check()
        data = path.read_bytes()
    parts = re.split(r"^\.text\.(\w+):$", nvdisasm(data, "-c"), flags=re.MULTILINE)[1:]
    listing = {
        name: {int(at, 16): text for at, text in re.findall(r"/\*([0-9a-f]{4})\*/\s+(.*?) ?;", body)}
        for name, body in zip(parts[::2], parts[1::2], strict=True)
    }
    return Cubin(sm, data, *_relocated(data), listing)


def _relocated(original):
    """As the driver does it: code gets an address, and the debug sections follow."""
    data, elf = bytearray(original), ELFFile(io.BytesIO(original))
    sections = list(elf.iter_sections())
    bases = {n: _CODE + (n << 16) for n, section in enumerate(sections) if section.name.startswith(".text.")}
    values, table = [], elf.get_section_by_name(".symtab")
    for at in range(table["sh_offset"], table["sh_offset"] + table["sh_size"], _SYMBOL.size):
        *rest, section, value, size = _SYMBOL.unpack_from(data, at)
        values.append(value + bases.get(section, 0))
        _SYMBOL.pack_into(data, at, *rest, section, values[-1], size)
    for number, section in enumerate(sections):
        header = elf["e_shoff"] + number * _SECTION.size
        row = list(_SECTION.unpack_from(data, header))
        row[3] = bases.get(number, row[3])
        if section["sh_type"] in ("SHT_REL", "SHT_RELA") and "debug" in section.name:
            row[5] = 0
            for entry in (entry for entry in section.iter_relocations() if entry["r_info_type"] == _R_CUDA_64):
                at = sections[section["sh_info"]]["sh_offset"] + entry["r_offset"]
                addend = entry["r_addend"] if entry.is_RELA() else struct.unpack_from("<q", data, at)[0]
                struct.pack_into("<Q", data, at, values[entry["r_info_sym"]] + addend)
        _SECTION.pack_into(data, header, *row)
    return bytes(data), {sections[n].name.removeprefix(".text."): base for n, base in bases.items()}


@dataclass
class Dump:
    """One warp, stopped just after the kernel's last `opcode`, on the last of the devices."""

    cubin: Cubin
    kernel: str = SCALE
    opcode: str = "STG"
    exception: int = ILLEGAL_ADDRESS
    addresses: list = field(default_factory=lambda: [0x5000_0000_4000] * 32)
    """What each lane's address registers hold."""
    old_rows: bool = False
    exited: bool = False
    devices: int = 1
    memory: int = 0
    """How many bytes there are at HEAP. They are a hole in the file."""
    spare_sections: int = 0

    def write(self, path):
        self.error_pc, self.text = self.cubin.find(self.kernel, self.opcode)
        self._sections = []
        self._add(".shstrtab", 3 - _USER, b"")
        self._add(".strtab", 3 - _USER, f"\0Test GPU\0GA100\0sm_{self.cubin.sm}\0".encode())
        limits = (1, 64, 32, 255, 8, *divmod(self.cubin.sm, 10), 16, 0, 63, 8)
        rows = [struct.pack("<3Q14I", 1, 10, 16, n, n, 0, *limits) for n in range(self.devices)]
        devices = self._table("devtbl", 9, rows, 72, 88)
        if not self.old_rows:
            self._table("meta", 22, [struct.pack("<Q4I", 1, 575, 57, 12, 9)], 32, 32)
        for number in range(self.devices):
            self._device((devices, number), number == self.devices - 1)
        self._sections += [["", 0, b"", 0, 0, 0]] * self.spare_sections
        if self.memory:
            self._add(".cudbg.global.0", 2, None)
        self._save(path)
        return path

    def _add(self, name, kind, data, parent=(0, 0), step=0):
        self._sections.append([name, _USER + kind, data, *parent, step])
        return len(self._sections)

    def _table(self, name, kind, rows, old, new, parent=(0, 0)):
        size = old if self.old_rows else new
        return self._add(f".cudbg.{name}", kind, b"".join(row[:size].ljust(size, b"\0") for row in rows), parent, size)

    def _device(self, device, faulted):
        number = device[1]
        context, module = 0x5555000 + number, 0x6666000 + number
        contexts = self._table("ctxtbl", 10, [struct.pack("<4Q2I", context, 0, 0, 0, number, 1)], 40, 40, device)
        modules = self._table("modtbl", 16, [struct.pack("<Q", module)], 8, 8, (contexts, 0))
        entry = self.cubin.starts[self.kernel]
        grid = struct.pack("<7Q10I", 1, context, entry, entry, module, 0, 0, 1, 0, 2, 24, 4, 2, 1, 32, 1, 1)
        if faulted:
            self._add(".cudbg.relfimg", 7, self.cubin.relocated, (modules, 0))
            self._add(".cudbg.elfimg", 6, self.cubin.original, (modules, 0))
        self._table("gridtbl", 12, [grid] * faulted, 104, 136, device)
        exception = self.exception * faulted
        row = struct.pack("<4IQ", 0, 0, exception, bool(exception), self.error_pc)
        sms = self._table("smtbl", 11, [row], 8, 40, device)
        running = faulted and not self.exited
        blocks = self._table("ctatbl", 13, [struct.pack("<Q3I", 1, *BLOCK)] * running, 24, 56, (sms, 0))
        if running:
            self._warp((blocks, 0))

    def _warp(self, block):
        every = (1 << 32) - 1
        row = struct.pack("<Q7I", self.error_pc, 0, every, every, 0, bool(self.exception), 0, 24)
        warp = self._table("wptbl", 14, [row], 32, 64, block), 0
        self._add(".cudbg.uregs", 19, bytes(4 * 63), warp, 4)
        self._add(".cudbg.upred", 20, bytes(4 * 8), warp, 4)
        pc = self.error_pc + 16
        offset = pc - self.cubin.starts[self.kernel]
        rows = [struct.pack("<2Q5I", pc, offset, n, n, 0, 0, self.exception) for n in range(32)]
        lanes = self._table("lntbl", 15, rows, 48, 56, warp)
        first = int(re.search(r"\[R(\d+)", self.text)[1])
        for lane, address in enumerate(self.addresses):
            registers = (bytes(4 * first) + struct.pack("<Q", address)).ljust(4 * 24, b"\0")
            self._add(".cudbg.regs", 5, registers, (lanes, lane), 4)
            self._add(".cudbg.pred", 17, bytes(4 * 8), (lanes, lane), 4)

    def _save(self, path):
        names = b"\0" + b"".join(name.encode() + b"\0" for name in dict.fromkeys(s[0] for s in self._sections))
        self._sections[0][2] = names
        count = len(self._sections) + 1
        many = count >= 0xFF00
        headers = [_SECTION.pack(0, 0, 0, 0, 0, count * many, 0, 0, 0, 0)]
        with open(path, "wb") as file:
            at = 64
            for name, kind, data, link, info, step in self._sections:
                size, address = (self.memory, HEAP) if data is None else (len(data), 0)
                name_at = names.index(name.encode() + b"\0")
                headers.append(_SECTION.pack(name_at, kind, 0, address, at, size, link, info, 0, step))
                if data:
                    file.seek(at)
                    file.write(data)
                at += size + -size % 8
            file.seek(at)
            file.write(b"".join(headers))
            file.seek(0)
            file.write(b"\x7fELF\2\1\1\x33\7".ljust(16, b"\0"))
            file.write(struct.pack("<HHI3QI6H", 4, 190, 1, 0, 0, at, 0, 64, 0, 0, 64, 0 if many else count, 1))
