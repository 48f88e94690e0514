"""Following x86 code with iced-x86. Decoding is cheap and each attribute of an instruction dear, so few are read."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from typing import Any

from iced_x86 import Code, Decoder, InstructionInfoFactory, MemorySizeExt, OpAccess, OpKind, Register

from gdbext.isa.instruction import Demand, Flow, Kind
from gdbext.isa.ir import Meaning
from gdbext.isa.tracing import TERMINATORS, Look, Memory, Step, Survey, Use, Wanted, needed
from gdbext.isa.x86.architecture import X86
from gdbext.isa.x86.codes import DECODER_OPTIONS, blank, code_demand, code_form, constant_names
from gdbext.isa.x86.decoder import flow_of
from gdbext.isa.x86.encoding import LONGEST
from gdbext.isa.x86.operands import ODD, Operand, whole_register
from gdbext.isa.x86.semantics import lift
from gdbext.isa.x86.tracer import X86Tracer

__all__ = ["IcedTracer"]

# What a sweep does with an instruction, by its code: these bits, and above them an index into `_kinds`.
_ADDRESS, _BRANCH, _ENDS, _FILLS, _IMMEDIATE, _ODD_IN_MEMORY, _KIND = (1 << bit for bit in range(7))
_ACTIONS, _UNSORTED = _KIND - 1, -1
_DOUBTFUL, _ODD, _ASKS = range(1, 4)
_NEAR_CALL = re.compile(rb"\xe8(?=(..(?:[\0-\x1f]\0|[\xe0-\xff]\xff)))", re.DOTALL)  # within 2 MiB
_TO_FALL_IN_STEP = 48  # bytes
_NO_DEMANDS: dict[Demand, int] = {}
_WITH_ADDRESS = re.compile(
    r"REL\d|^LEA|MOFFS|^(?:MOV|CMOV|CMP|TEST|OR_|AND_|ANDN|BT|ADD_R\d|VEX_(?:ANDN|BEXTR)).*RM\d"
    r"|^(?:E?VEX_)?[A-Z0-9]+_(?:RM\d|M(?!M_)|[XYZKV]?M*M\d|R\d+M\d)"
    r"|^(?:E?VEX_V)?(?:MOV(?!S[SH]_|S[LH]DUP)|LDDQU|PINSR[DQ]|INSERT|P?BROADCAST(?!SS)|PUNPCK.QDQ|P?GATHER).*[M_]\w*M\d"
)
"""The names of the codes that branch, have memory first (as all do that write it), or may load a pointer or a flag."""
_WRITES = {value for value, name in constant_names(OpAccess).items() if "WRITE" in name}
_NO_ACCESS = OpAccess.NO_MEM_ACCESS
_LOWEST_FIXED_I386 = 0x8000000
_FIRST_PAGE, _TINY_FILE = 0x400, 0x10000
_LARGE_OBJECT, _NAMES = 1 << 20, (Register.NONE, Register.RIP)
_STACK_POINTERS, _PER_THREAD = (Register.RSP, Register.ESP), (Register.FS, Register.GS)
_IMMEDIATES = {value for value, name in constant_names(OpKind).items() if name.startswith("IMMEDIATE")}
_TAKES_ADDRESS = frozenset(
    {Code.MOV_R32_IMM32, Code.MOV_R64_IMM64, Code.MOV_RM32_IMM32, Code.MOV_RM64_IMM32}
    | {Code.PUSHQ_IMM32, Code.PUSHD_IMM32, Code.ADD_RM32_IMM32, Code.ADD_RM64_IMM32}
    | {Code.ADD_EAX_IMM32, Code.ADD_RAX_IMM32}
)
_RARE = ("_MOFFS", "MOFFS8_", "MOFFS32_", "SREG", "_M1632", "_M1664", "_PTR16")
_WIDEST_VECTOR = 64
_MOST_MEANINGS = 50_000
_CODES = max(constant_names(Code)) + 1


class IcedTracer(X86Tracer):
    bytes_per_task = 1 << 19

    def __init__(self, isa: X86) -> None:
        super().__init__(isa)
        self._sorts: dict[tuple[Wanted, bool], list[int]] = defaultdict(lambda: [_UNSORTED] * _CODES)
        self._kinds: list[Demand | None] = [None] * (_ASKS + 1)
        self._meanings: dict[bytes, Meaning] = {}

    def survey(self, data: bytes, address: int, wanted: Wanted) -> Survey:
        return self._sweep(data, address, wanted, split=False)[0][2]

    def operations(self, data: bytes) -> Counter[str]:
        found: Counter[str] = Counter()
        decoder: Any = Decoder(self.bitness, data, DECODER_OPTIONS)
        for code, count in Counter(map(attrgetter("code"), decoder)).items():
            if mnemonic := _operation(code, self.bitness):
                found[mnemonic] += count
        return found

    def guess_functions(self, data: bytes, address: int, wanted: Wanted) -> list[tuple[int, int, Survey]]:
        return self._sweep(data, address, wanted, split=True)

    def _sweep(self, data: bytes, address: int, wanted: Wanted, split: bool) -> list[tuple[int, int, Survey]]:
        """Nearly all of a scan's time goes here, so one pass does everything, and the commonest cases come first."""
        sorts, start, end, reach = self._sorts[wanted, split], address, address + len(data), 0
        # Small numbers are offsets in structures, but in a tiny file, and on i386, which counts from a table.
        lowest = _FIRST_PAGE if self.bitness == 64 and address > _TINY_FILE else 1
        highest = 1 << 48 if address < 1 << 47 else 1 << 64  # above it are negative offsets
        # Position-independent code names an address only from rip. A large displacement is not worth the look.
        offsets = _LARGE_OBJECT if self.bitness == 64 and wanted is Wanted.RELATIVE else 0
        calls = _NEAR_CALL.finditer(data) if split else ()
        called = {address + c.end(1) + int.from_bytes(c[1], "little", signed=True): c.start() for c in calls}
        functions = []
        noted: list[int] = []
        addresses: set[int] = set()
        decoder: Any = Decoder(self.bitness, data, DECODER_OPTIONS, address)
        for found in decoder:
            if not (sort := sorts[found.code]):
                continue
            if sort == _ADDRESS:  # iced keeps a branch's target where it keeps a displacement, and adds rip to both
                number = found.memory_displacement
                if number >= lowest and number < highest and (number > offsets or found.memory_base in _NAMES):
                    addresses.add(number)
                continue
            if sort > _ACTIONS or sort < 0:
                if sort < 0:
                    sort = sorts[found.code] = self._sort(found.code, wanted, split)
                noted.append(sort)
                if not (sort := sort & _ACTIONS):
                    continue
            if (
                sort & _ADDRESS
                and lowest <= (number := found.memory_displacement) < highest
                and (number > offsets or found.memory_base in _NAMES)
            ):
                addresses.add(number)
            if sort <= _ADDRESS:
                continue
            if sort == _BRANCH:
                addresses.add(number := found.memory_displacement)
                if reach < number < end:
                    reach = number
            elif sort & _IMMEDIATE:
                addresses.add(found.immediate(found.op_count - 1))
            elif sort & _ODD_IN_MEMORY:
                noted += [_ODD * _KIND] * (found.op0_kind == OpKind.MEMORY)
            elif sort & _FILLS and found.ip == start:
                start = found.next_ip
            elif ((number := found.next_ip) > reach and sort & _ENDS) or (
                number in called and self._is_call(data, called[number])
            ):
                functions.append((start, number, self._summary(noted, addresses, split)))
                start, reach, noted, addresses = number, 0, [], set()
        if start < end or not split:
            noted += [_DOUBTFUL * _KIND] * split  # it has no end
            functions.append((start, end, self._summary(noted, addresses, split)))
        return functions

    def _is_call(self, data: bytes, at: int) -> bool:
        """Whether an E8 begins an instruction, and calls another than the next, as i386 does to learn its address."""
        first = max(at - _TO_FALL_IN_STEP, 0)
        decoder: Any = Decoder(self.bitness, data[first : at + LONGEST], DECODER_OPTIONS, first)
        return any(found.ip == at and found.near_branch_target != found.next_ip for found in decoder)

    def _summary(self, noted: list[int], addresses: set[int], guessed: bool) -> Survey:
        if not noted:
            return Survey(_NO_DEMANDS, addresses)
        demands: dict[Demand, int] = {}
        kinds = set()
        for sort, count in Counter(noted).items():
            kinds.add(sort // _KIND)
            if demand := self._kinds[sort // _KIND]:
                demands[demand] = demands.get(demand, 0) + count
        # Within a known function, an odd instruction matters only where it casts doubt on a need.
        doubtful = _DOUBTFUL in kinds or (_ODD in kinds and bool(guessed or demands))
        return Survey(demands, addresses, _ASKS in kinds, doubtful)

    def _sort(self, code: int, wanted: Wanted, split: bool) -> int:
        flow, demand, look = _traits(code, self.bitness)
        if look is Look.INVALID or (look is Look.ODD and demand):
            return _DOUBTFUL * _KIND
        if code == Code.ADD_RM8_R8:  # as zeros decode, but compilers do add bytes in registers
            return _ODD_IN_MEMORY | _ADDRESS
        self._kinds += [demand] * (demand not in self._kinds)
        kind = _ODD if look is Look.ODD else _ASKS if code == Code.CPUID else self._kinds.index(demand)
        sort = kind * _KIND | _IMMEDIATE * (wanted is Wanted.ALL and code in _TAKES_ADDRESS)
        if split and flow is Flow.BRANCH:
            return sort | _BRANCH
        if wanted is not Wanted.NONE and look is not Look.FILLER and _WITH_ADDRESS.search(constant_names(Code)[code]):
            sort |= _ADDRESS
        return sort | _ENDS * (flow in TERMINATORS) | _FILLS * (look is Look.FILLER) if split else sort

    def references(self, data: bytes, address: int) -> Iterator[tuple[int, Use]]:
        """On i386 a small displacement from one register may count from the GOT, so it is not taken for indexed."""
        describe: Any = InstructionInfoFactory().info
        decoder: Any = Decoder(self.bitness, data, DECODER_OPTIONS, address)
        for found in decoder:
            if (code := found.code) in _TAKES_ADDRESS:
                yield found.immediate(found.op_count - 1), Use.OFFSET if self.bitness == 64 else Use.TAKE
            if not (number := found.memory_displacement) or (base := found.memory_base) in _STACK_POINTERS:
                continue
            if _traits(code, self.bitness)[0] is not Flow.NEXT and found.op0_kind != OpKind.MEMORY:
                continue  # a branch's target
            from_got = self.bitness == 32 and abs(_signed(number, 32)) < _LOWEST_FIXED_I386
            if found.memory_segment in _PER_THREAD:
                continue
            if not (base in _NAMES or from_got) or found.memory_index:
                yield number, Use.TAKE if from_got else Use.OFFSET
                continue
            for place in (n for n in range(found.op_count) if found.op_kind(n) == OpKind.MEMORY):
                access = describe(found).op_access(place)
                use = Use.WRITE if access in _WRITES else Use.READ if access != _NO_ACCESS else Use.TAKE
                size = min(MemorySizeExt.size(found.memory_size), _WIDEST_VECTOR) or 1
                yield from ((word, use) for word in range(number, number + size, 8))

    def steps(self, data: bytes, address: int) -> Iterator[Step]:
        bitness, at, new = self.bitness, 0, tuple.__new__
        decoder: Any = Decoder(bitness, data, DECODER_OPTIONS, address)
        for found in decoder:
            flow, demand, look = _traits(found.code, bitness)
            end = at + found.len
            if look is Look.INVALID:
                newer = self.isa.decode(data[at : at + LONGEST], address + at) if data[at] in b"\x62\xd5\xc4" else None
                if newer and newer.kind is Kind.GUESSED:
                    end, demand, look = at + len(newer.data), self.step_of(newer).demand, Look.ODD
                else:
                    end = at + 1
                decoder.position, decoder.ip = end, address + end
            elif look is Look.ODD and found.code == Code.ADD_RM8_R8 and found.op0_kind != OpKind.MEMORY:
                look = Look.CODE
            target = None if flow is Flow.NEXT else found.near_branch_target or None
            yield new(Step, (address + at, address + end, flow, target, demand, look, (data[at:end], found)))
            at = end

    def parts(self, step: Step) -> tuple[str, list[Operand]]:
        found = step.raw[1]
        mnemonic = code_form(found.code, self.bitness).mnemonic if found.code else "nop"
        return mnemonic, [self._operand(found, number) for number in range(found.op_count)]

    def meaning(self, step: Step) -> Meaning:
        data, found = step.raw
        meaning = self._meanings.get(data)
        if meaning is None:
            meaning = lift(*self.parts(step), self.word_size, found.has_rep_prefix)
            if not found.is_ip_rel_memory_operand and len(self._meanings) < _MOST_MEANINGS:
                self._meanings[data] = meaning
        return meaning

    def _operand(self, found: Any, number: int) -> Operand:
        kind = found.op_kind(number)
        if kind == OpKind.REGISTER:
            return _name(found.op_register(number))
        if kind != OpKind.MEMORY:
            return _signed(found.immediate(number), 64) if kind in _IMMEDIATES else 0
        per_thread = found.memory_segment in _PER_THREAD
        base = "fs:" if per_thread else None if found.is_ip_rel_memory_operand else _register(found.memory_base)
        offset = _signed(found.memory_displacement, self.bitness) if base else found.memory_displacement
        size, shift = MemorySizeExt.size(found.memory_size), found.memory_index_scale.bit_length() - 1
        return Memory(base, _register(found.memory_index), offset, size, shift)


@cache
def _traits(code: int, bitness: int) -> tuple[Flow, Demand | None, Look]:
    if not code:
        return Flow.NEXT, None, Look.INVALID
    form, name = code_form(code, bitness), constant_names(Code)[code]
    flow = flow_of(form.mnemonic, b"")
    if form.mnemonic in ("nop", "int3"):
        return flow, None, Look.FILLER
    privileged = form.kind is Kind.PRIVILEGED or (blank(code).is_privileged and flow is not Flow.STOP)
    odd = privileged or ODD.fullmatch(form.mnemonic) or code == Code.ADD_RM8_R8 or any(part in name for part in _RARE)
    return flow, needed(code_demand(code, bitness)), Look.ODD if odd else Look.CODE


@cache
def _name(register: int) -> str:
    return constant_names(Register)[register].lower()


@cache
def _register(number: int) -> str | None:
    return whole_register(_name(number)) if number else None


def _signed(value: int, bits: int) -> int:
    return value - (1 << bits) if value >> bits - 1 == 1 else value


@cache
def _operation(code: int, bitness: int) -> str | None:
    return code_form(code, bitness).mnemonic if _traits(code, bitness)[1] else None
